import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression

from optim import Adam
from scratchnet import Tensor, no_grad
from scratchnet.classic import ShallowNetwork, network
from tests.classic.tables import overlapping


def test_worked_example():
    """The hidden units are relu(x) and relu(-x), and the scores are their sum and 1."""
    model = ShallowNetwork(2, max_iter=1).fit([[0], [1]], [0, 1])
    model.parameters_ = np.array([1.0, -1, 0, 0, 1, 1, 0, 0, 0, 1])
    assert_allclose(model.predict_proba([[-3], [1]])[:, 0], [1 / (1 + np.exp(-2)), 0.5], rtol=1e-6)


@pytest.mark.usefixtures("both_modes")
def test_without_a_hidden_layer_it_is_softmax_regression():
    X, y = overlapping(200)
    ours, theirs = ShallowNetwork((), "lbfgs", 10).fit(X, y), LogisticRegression(C=0.1, tol=1e-8).fit(X, y)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=2e-3)


@no_grad()
def test_it_learns_xor_even_where_the_caller_records_no_gradients():
    X = np.random.default_rng(0).uniform(-1, 1, (600, 2))
    y = X[:, 0] * X[:, 1] > 0
    assert ShallowNetwork((10, 10), "lbfgs").fit(X[:300], y[:300]).score(X[300:], y[300:]) > 0.95


def test_adam_steps_as_the_engines_optimiser_does():
    start, rng = np.array([1.0, -2, 0.3]), np.random.default_rng(0)
    x = Tensor(start.copy(), requires_grad=True)
    optimizer = Adam([x])
    for _ in range(30):
        optimizer.zero_grad()
        (x**4).sum().backward()
        optimizer.step()
    ours, passes = network.adam(lambda p, batch: ((p**4).sum(), 4 * p**3), start, 15, 1e-9, 201, rng)
    assert passes == 15
    assert_allclose(ours, x.numpy(), atol=1e-6)


def test_adam_stops_when_nothing_is_gained():
    assert (
        network.adam(lambda p, batch: (1.0, 0 * p), np.ones(2), 99, 1e-4, 5, np.random.default_rng(0))[1]
        == 12
    )
