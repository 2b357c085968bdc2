"""Masked values, and labels that are NaN or infinite, are refused wherever they come in."""

import numpy as np
import pytest

import optim
from scratchnet import Tensor, check, classic, gradcheck, nn, ops

X = np.random.default_rng(0).random((6, 2))
Y, GROUPS = np.arange(6) % 2, np.arange(6)


def hiding(values):
    return np.ma.masked_array(values, np.arange(np.size(values)).reshape(np.shape(values)) == 1)


def knn():
    return classic.preset("fine-knn")


LABEL_USES = [
    lambda y: knn().fit(X, y),
    lambda y: knn().fit(X, Y).score(X, y),
    lambda y: knn().fit(X, Y, groups=y),
    lambda y: optim.select_features(X, y),
    lambda y: optim.tune_classifier(classic.SVM, {"C": optim.Real(1, 2)}, X, y, GROUPS),
]
TARGET_USES = [
    lambda y: nn.Examples(X, (Y, y)),
    lambda y: nn.Examples(X, Y, groups=y),
    lambda y: nn.mse_loss(Tensor(X[:, 0]), y),
    lambda y: nn.mse_loss(Tensor(X[:, 0]), Tensor(y)),
    lambda y: nn.cross_entropy(Tensor(X.T), [0, 1], weight=y),
]


@pytest.mark.parametrize(
    "use",
    [
        Tensor,
        lambda x: Tensor([*x]),
        lambda x: Tensor(X) * x,
        lambda x: x * Tensor(X),
        lambda x: Tensor(X, requires_grad=True).backward(x),
        lambda x: Tensor(X)[x > 0.5],
        lambda x: nn.predict(nn.Identity(), x),
        lambda x: nn.Examples((X, x), Y),
        lambda x: nn.binary_cross_entropy(Tensor(X), x),
        lambda x: nn.Linear(2, 6).load_state_dict({"weight": x}, strict=False),
        lambda x: gradcheck(ops.tanh, x),
        lambda x: knn().fit(x, Y),
        lambda x: knn().fit(X, Y).predict(x),
        lambda x: classic.Standardizer().fit(x),
        lambda x: optim.select_features(x, Y),
        lambda x: check.compare(np.tanh, np.tanh, [x]),
        lambda x: check.verify(np.tanh, ops.tanh, inputs=[x]),
        lambda x: check.relative_error(x, X),
    ],
)
def test_masked_values_are_refused(use):
    with pytest.raises(ValueError, match="has masked values"):
        use(hiding(X))


@pytest.mark.parametrize("use", [*LABEL_USES, *TARGET_USES, lambda y: nn.cross_entropy(Tensor(X), y)])
def test_masked_labels_are_refused(use):
    with pytest.raises(ValueError, match="has masked values"):
        use(hiding(Y))


def test_a_masked_array_that_hides_nothing_is_a_plain_one():
    assert type(Tensor(np.ma.masked_invalid(X)).numpy()) is np.ndarray
    assert knn().fit(np.ma.array(X), np.ma.array(Y)).score(X, Y) == 1


@pytest.mark.parametrize("bad", [np.inf, -np.inf, np.nan])
@pytest.mark.parametrize("use", LABEL_USES + TARGET_USES)
def test_labels_that_are_not_finite_are_refused(use, bad):
    with pytest.raises(ValueError, match=r"holds (NaN|infinity)"):
        use(np.r_[Y[:5], bad])


@pytest.mark.parametrize("labels", [["a", "b"] * 2 + ["a", np.inf], np.array([*Y[:5], np.inf], object)])
def test_infinity_among_words_or_objects_is_refused(labels):
    with pytest.raises(ValueError, match="y holds infinity"):
        knn().fit(X, labels)
