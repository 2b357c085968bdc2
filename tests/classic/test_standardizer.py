import numpy as np
from numpy.testing import assert_allclose
from sklearn.preprocessing import StandardScaler

from scratchnet.classic import Standardizer


def test_worked_example():
    standardizer = Standardizer().fit([[1, 5], [5, 5]])
    assert standardizer.transform([[7, 6]]).tolist() == [[2, 1]]
    assert standardizer.inverse_transform([[2, 1]]).tolist() == [[7, 6]]


def test_equals_sklearn():
    rng = np.random.default_rng(0)
    X, new = rng.normal([0, 1e4, -3], [1, 50, 1e-3], (2, 100, 3))
    assert_allclose(Standardizer().fit(X).transform(new), StandardScaler().fit(X).transform(new), atol=1e-9)


def test_rounding_is_constant_but_a_small_spread_is_not():
    X = np.array([[0.1 + 0.2, 1 - 1e-9], [0.3, 1 + 1e-9]] * 50)
    assert_allclose(Standardizer().fit_transform(X)[:2], [[0, -1], [0, 1]], atol=1e-6)


def test_mean_and_scale_are_the_whole_state():
    restored = Standardizer()
    restored.mean_, restored.scale_ = np.array([1.0]), np.array([2.0])
    assert restored.transform([[5]]).tolist() == [[2]]
