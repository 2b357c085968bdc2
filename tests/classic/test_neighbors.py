import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from scratchnet.classic import neighbors
from tests.oracles import knn

HARD_FOR_FLOAT32 = {
    "ordinary": lambda x: x,
    "ties": np.round,
    "all equal": np.ones_like,
    "far from the origin": lambda x: x + 1e7,
    "two tight clusters": lambda x: x * 1e-5 + np.sign(x[:, :1]) * 100,
    "one huge feature": lambda x: x * np.r_[1e6, np.ones(x.shape[1] - 1)],
    "tiny": lambda x: x * 1e-25,
    "huge": lambda x: x * 1e60,
}


@pytest.mark.parametrize("kind", HARD_FOR_FLOAT32)
@pytest.mark.parametrize(("count", "features", "k"), [(1, 1, 1), (40, 3, 40), (700, 20, 1), (333, 7, 70)])
def test_euclidean_search_is_exact(kind, count, features, k, monkeypatch):
    monkeypatch.setitem(neighbors.TILE, "cpu", (100, 320))
    points = HARD_FOR_FLOAT32[kind](np.random.default_rng(k).standard_normal((count + 150, features)))
    rows, queries = points[:count], points[count:]
    distances, indices = neighbors.nearest(rows, queries, k, 2.0, "cpu")
    expected = knn.nearest(rows, queries, k, 2)
    assert_allclose(distances, expected[0], rtol=1e-11)
    if kind != "one huge feature":  # there, distances differ by less than the width of a tie
        assert_array_equal(indices, expected[1])


@pytest.mark.parametrize("p", [0.5, 1.0, 2.5, 3.0, 4.0, np.inf])
def test_minkowski_search_is_exact(p):
    rows, queries = np.random.default_rng(0).standard_normal((2, 60, 11))
    distances, indices = neighbors.nearest(rows, queries, 4, p, "cpu")
    expected = knn.nearest(rows, queries, 4, p)
    assert_allclose(distances, expected[0], rtol=1e-12)
    assert_array_equal(indices, expected[1])


@pytest.mark.parametrize("p", [2.0, 3.0])
def test_overflow_is_an_error(p):
    with pytest.raises(ValueError, match="overflow"):
        neighbors.nearest(np.array([[1e200], [2e200]]), np.zeros((1, 1)), 1, p, "cpu")


def test_distances_that_underflow_are_refused_but_true_zeros_are_not():
    rows = np.array([[2e-3], [1e-3], [1.0]])
    with pytest.raises(ValueError, match="underflow"):
        neighbors.nearest(rows, np.zeros((1, 1)), 1, 200.0, "cpu")
    assert neighbors.nearest(rows, rows[2:], 1, 200.0, "cpu")[1].tolist() == [[2]]
