import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from scratchnet.classic import kdtree, neighbors
from tests.oracles import knn

ROWS = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "tied": lambda rng, shape: rng.integers(0, 4, shape).astype(float),
    "alike": lambda rng, shape: np.ones(shape),
    "skewed": lambda rng, shape: np.exp(rng.normal(0, 2, shape)),
}


@pytest.mark.parametrize("kind", ROWS)
@pytest.mark.parametrize(("features", "k", "p"), [(1, 1, 2.0), (3, 7, 2.0), (2, 40, 1.0), (3, 5, np.inf)])
def test_the_search_is_exact(kind, features, k, p):
    rng = np.random.default_rng(0)
    rows, queries = ROWS[kind](rng, (1700, features)), ROWS[kind](rng, (260, features))
    assert kdtree.pays(rows, queries, k)
    distances, indices = neighbors.nearest(rows, queries, k, p, "cpu")
    expected_distances, expected_indices = knn.nearest(rows, queries, k, p)
    assert_array_equal(indices, expected_indices)
    assert_allclose(distances, expected_distances)
