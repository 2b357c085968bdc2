import numpy as np
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression

from scratchnet import no_grad
from scratchnet.classic import ShallowNetwork
from tests.classic.tables import overlapping


def test_worked_example():
    """The hidden units are relu(x) and relu(-x), and the scores are their sum and 1."""
    model = ShallowNetwork(2, max_iter=1).fit([[0], [1]], [0, 1])
    model.parameters_ = np.array([1.0, -1, 0, 0, 1, 1, 0, 0, 0, 1])
    assert_allclose(model.predict_proba([[-3], [1]])[:, 0], [1 / (1 + np.exp(-2)), 0.5], rtol=1e-6)


def test_without_a_hidden_layer_it_is_softmax_regression():
    X, y = overlapping(200)
    ours, theirs = ShallowNetwork((), alpha=10).fit(X, y), LogisticRegression(C=0.1, tol=1e-8).fit(X, y)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=2e-3)


@no_grad()
def test_it_learns_xor_even_where_the_caller_records_no_gradients():
    X = np.random.default_rng(0).uniform(-1, 1, (600, 2))
    y = X[:, 0] * X[:, 1] > 0
    assert ShallowNetwork((10, 10)).fit(X[:300], y[:300]).score(X[300:], y[300:]) > 0.95
