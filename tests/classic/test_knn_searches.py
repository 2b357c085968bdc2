"""Each fast search finds the rows that the definition finds."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from scratchnet.classic import KNN, knn
from scratchnet.classic._fast import knn as fast

by_definition = knn.nearest.__wrapped__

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
    monkeypatch.setitem(fast.TILE, "cpu", (100, 320))
    points = HARD_FOR_FLOAT32[kind](np.random.default_rng(k).standard_normal((count + 150, features)))
    rows, queries = points[:count], points[count:]
    distances, indices = fast.nearest(rows, queries, k, 2.0)
    expected = by_definition(rows, queries, k, 2)
    assert_allclose(distances, expected[0], rtol=1e-11)
    if kind != "one huge feature":  # there, distances differ by less than the width of a tie
        assert_array_equal(indices, expected[1])


@pytest.mark.parametrize("p", [0.5, 1.0, 2.5, 3.0, 4.0, np.inf])
def test_minkowski_search_is_exact(p):
    rows, queries = np.random.default_rng(0).standard_normal((2, 60, 11))
    distances, indices = fast.nearest(rows, queries, 4, p)
    expected = by_definition(rows, queries, 4, p)
    assert_allclose(distances, expected[0], rtol=1e-12)
    assert_array_equal(indices, expected[1])


ROWS = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "tied": lambda rng, shape: rng.integers(0, 4, shape).astype(float),
    "alike": lambda rng, shape: np.ones(shape),
    "skewed": lambda rng, shape: np.exp(rng.normal(0, 2, shape)),
}


@pytest.mark.parametrize("kind", ROWS)
@pytest.mark.parametrize(("features", "k", "p"), [(1, 1, 2.0), (3, 7, 2.0), (2, 40, 1.0), (3, 5, np.inf)])
def test_the_kd_tree_is_exact(kind, features, k, p):
    rng = np.random.default_rng(0)
    rows, queries = ROWS[kind](rng, (1700, features)), ROWS[kind](rng, (260, features))
    assert fast.suits_kd_tree(rows, queries, k)
    distances, indices = fast.nearest(rows, queries, k, p)
    expected = by_definition(rows, queries, k, p)
    assert_allclose(distances, expected[0])
    assert_array_equal(indices, expected[1])


@pytest.mark.usefixtures("both_modes")
@pytest.mark.filterwarnings("error")
def test_overflow_is_an_error():
    with pytest.raises(ValueError, match="overflow"):
        KNN(1, "minkowski", 3).fit([[1e140], [2e140]], [0, 1]).predict([[0]])


@pytest.mark.usefixtures("both_modes")
def test_distances_that_underflow_are_refused_but_true_zeros_are_not():
    model = KNN(1, "minkowski", 200).fit([[2e-3], [1e-3], [1.0]], [0, 1, 2])
    with pytest.raises(ValueError, match="underflow"):
        model.predict([[0]])
    assert model.predict([[1]]).tolist() == [2]
