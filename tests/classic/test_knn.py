import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.neighbors import KNeighborsClassifier

from scratchnet.classic import KNN


@pytest.mark.parametrize(
    ("weights", "share_of_a"), [("uniform", 1 / 3), ("distance", 4 / 7), ("squared_distance", 16 / 21)]
)
@pytest.mark.usefixtures("both_modes")
def test_worked_example(weights, share_of_a):
    """The three nearest rows are an a at distance 1, and two b at 2 and 4."""
    model = KNN(3, weights=weights).fit([[4], [-2], [9], [1]], ["b", "b", "a", "a"])
    distances, indices = model.kneighbors([[0]])
    assert (distances.tolist(), indices.tolist()) == ([[1, 2, 4]], [[3, 1, 0]])
    assert_allclose(model.predict_proba([[0]]), [[share_of_a, 1 - share_of_a]])
    assert model.predict([[0]]).tolist() == ["a" if share_of_a > 0.5 else "b"]


@pytest.mark.parametrize("weights", ["uniform", "distance"])
@pytest.mark.parametrize(
    ("metric", "p"), [("euclidean", 2), ("cosine", 2), ("minkowski", 1), ("minkowski", 3)]
)
@pytest.mark.usefixtures("both_modes")
def test_equals_sklearn(metric, p, weights):
    rng = np.random.default_rng(0)
    X, y, queries = rng.standard_normal((300, 20)), rng.integers(3, 7, 300), rng.standard_normal((90, 20))
    ours = KNN(metric=metric, p=p, weights=weights).fit(X, y)
    theirs = KNeighborsClassifier(metric=metric, p=p, weights=weights).fit(X, y)
    assert_allclose(ours.kneighbors(queries), theirs.kneighbors(queries), rtol=1e-10)
    assert_allclose(ours.predict_proba(queries), theirs.predict_proba(queries), rtol=1e-10)
    assert_array_equal(ours.predict(queries), theirs.predict(queries))


@pytest.mark.parametrize("k", [1, 2])
@pytest.mark.usefixtures("both_modes")
def test_ties_go_to_the_first_class(k):
    """0.3 - 0.2 and 0.2 - 0.1 differ in floating point, and still tie."""
    for X in ([[0.1], [0.3]], [[0.3], [0.1]]):
        for y in (["a", "b"], ["b", "a"]):
            assert KNN(k).fit(X, y).predict([[0.2]]).tolist() == ["a"]


@pytest.mark.parametrize("settings", [{}, {"metric": "minkowski", "p": 1}, {"weights": "distance"}])
@pytest.mark.usefixtures("both_modes")
def test_the_order_of_training_rows_does_not_matter(settings):
    rng = np.random.default_rng(0)
    X, y, order = rng.integers(0, 6, (200, 3)) / 10, rng.integers(0, 3, 200), rng.permutation(200)
    queries = rng.integers(0, 6, (200, 3)) / 10
    first, second = KNN(4, **settings).fit(X, y), KNN(4, **settings).fit(X[order], y[order])
    assert_array_equal(first.predict(queries), second.predict(queries))


def test_exact_matches_take_all_weighted_votes():
    model = KNN(3, weights="distance").fit([[0], [0], [1]], [0, 1, 1])
    assert model.predict_proba([[0]]).tolist() == [[0.5, 0.5]]


@pytest.mark.usefixtures("both_modes")
def test_zeros_are_at_cosine_distance_one_from_everything():
    distances, _ = KNN(2, "cosine").fit([[0, 0], [3, 4]], [0, 1]).kneighbors([[0, 0], [6, 8]])
    assert_allclose(distances, [[1, 1], [0, 1]], atol=1e-15)


def test_fit_keeps_its_own_copy():
    X = np.array([[0.0], [10.0]])
    model = KNN(1).fit(X, [0, 1])
    X[0] = 20
    assert model.predict([[1]]).tolist() == [0]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"k": 0}, "k must be"),
        ({"k": 7}, "only 6 training rows"),
        ({"metric": "hamming"}, "metric must be"),
        ({"metric": "minkowski", "p": -1}, "p must be"),
        ({"p": 1}, "needs metric='minkowski'"),
        ({"weights": "equal"}, "weights must be"),
        ({"device": "gpu"}, "device must be"),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises(ValueError, match=message):
        KNN(**settings).fit(np.eye(6), np.arange(6))
