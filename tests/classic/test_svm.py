import tracemalloc

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC

from scratchnet.classic import SVM
from scratchnet.classic._fast.kernel_cache import CachedMatrix
from scratchnet.classic._fast.svm import _argmax
from scratchnet.classic.svm import Kernel
from tests.classic.tables import overlapping

SETTINGS = [
    {},
    {"C": 20, "gamma": 0.5},
    {"kernel": "linear"},
    {"kernel": "poly"},
    {"kernel": "poly", "degree": 1, "coef0": 2, "gamma": 0.1},
    {"kernel": "poly", "degree": 2, "coef0": 1, "gamma": "auto"},
    {"class_weight": "balanced"},
]


@pytest.mark.usefixtures("both_modes")
def test_worked_example():
    """The nearest rows are 1 and 3, so the margin is f(x) = x - 2, and each has α = ½."""
    model = SVM(kernel="linear").fit([[0], [1], [3], [5]], ["a", "a", "b", "b"])
    assert model.support_vectors_.tolist() == [[1], [3]]
    assert_allclose(model.dual_coef_, [[0, 0.5], [0.5, 0]])
    assert_allclose(model.decision_function([[0], [2.5]]), [-2, 0.5])
    assert model.predict([[1.9], [2], [2.1]]).tolist() == ["a", "a", "b"]


@pytest.mark.parametrize("settings", SETTINGS, ids=str)
@pytest.mark.parametrize(("rows", "classes"), [(60, 2), (700, 4)])
@pytest.mark.usefixtures("both_modes")
def test_margins_and_predictions_are_libsvms(settings, rows, classes):
    X, y = overlapping(rows + 100, classes=classes)
    X, y, queries = X[100:], y[100:], X[:100]
    ours = SVM(tol=1e-5, **settings).fit(X, y)
    theirs = SVC(tol=1e-5, break_ties=True, **settings).fit(X, y)
    assert_array_equal(ours.predict(queries), theirs.predict(queries))
    assert_allclose(ours.decision_function(queries), theirs.decision_function(queries), atol=2e-3)


def test_the_smallest_cache_gives_the_same_machine():
    X, y = overlapping(2500, classes=2)
    small, large = SVM(cache_size=0.001).fit(X, y), SVM().fit(X, y)
    assert_allclose(small.decision_function(X), large.decision_function(X), atol=1e-2)
    assert_allclose(small.decision_function(X), SVC().fit(X, y).decision_function(X), atol=1e-2)


def test_the_cache_is_bounded_and_right_after_evictions():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1024, 3))
    K, exact = (
        CachedMatrix(Kernel(True, 0.5, 0.0, 3), X, 0.125, 8),
        rbf_kernel(X, gamma=0.5),
    )
    assert K.cache.nbytes == 2**17
    for _ in range(30):
        rows, v, block = rng.permutation(50)[:20], rng.normal(size=20), np.empty((20, 20), np.float32)
        K.block(rows, block)
        assert_allclose(block, exact[np.ix_(rows, rows)], atol=1e-6)
        assert_allclose(K.times(rows, v), exact[:, rows] @ v, atol=1e-5)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.usefixtures("both_modes")
def test_rows_far_from_the_origin_lose_nothing(kernel):
    X, y = overlapping(200, classes=2)
    near, far = (SVM(kernel=kernel, gamma=0.2).fit(X + s, y).decision_function(X + s) for s in (0, 1e8))
    assert_allclose(far, near, atol=1e-2)


def test_hinge_decoding():
    X, y = overlapping(200, classes=4)
    f = SVC(decision_function_shape="ovo", tol=1e-5).fit(X, y).decision_function(X)
    code = np.subtract(*np.eye(4)[np.array(np.triu_indices(4, 1))])  # (pairs, classes): +1, -1 or 0
    loss = (np.abs(code) * np.maximum(0, 1 - f[:, :, None] * code)).sum(axis=1)
    assert_allclose(SVM(decoding="hinge", tol=1e-5).fit(X, y).decision_function(X), -loss, atol=1e-3)


def test_argmax_takes_the_first_of_the_largest():
    rng = np.random.default_rng(0)
    for _ in range(100):
        values = rng.choice(
            [-np.inf, -7.5, -1e-9, 0, 1e-9, 3, 1e30][: rng.integers(1, 8)], rng.integers(1, 257)
        )
        assert _argmax(values) == values.argmax()


@pytest.mark.usefixtures("both_modes")
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_trouble_is_named():
    X, y = overlapping(100)
    with pytest.warns(UserWarning, match="did not converge"):
        SVM(max_iter=3).fit(X, y)
    with pytest.raises(ValueError, match="kernel overflows"):
        SVM(kernel="poly", gamma=1e120).fit(X, y)
    with pytest.raises(ValueError, match="501 classes"):
        SVM().fit(np.zeros((501, 1)), range(501))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.usefixtures("both_modes")
def test_an_infinite_gamma_ends_in_an_error_and_not_in_a_hang():
    X, y = overlapping(60)
    with pytest.raises(ValueError, match="kernel overflows"):
        SVM().fit(1e-149 + X * 1e-160, y)


def test_predicting_many_classes_never_holds_the_margins_of_all_rows():
    model, rows = SVM().fit(np.arange(16.0)[:, None], range(16)), np.zeros((6400, 1))
    model.predict(rows[:1])
    threads = numba.get_num_threads()
    numba.set_num_threads(1)
    tracemalloc.start()
    try:
        assert not model.predict(rows).any()
        assert tracemalloc.get_traced_memory()[1] < 6400 * 16 * 16 * 8 / 2
    finally:
        tracemalloc.stop()
        numba.set_num_threads(threads)


def test_a_kernel_beyond_float32_is_refused_by_the_cache():
    with pytest.raises(ValueError, match="kernel overflows"):
        SVM(kernel="poly", gamma=1e20).fit(*overlapping(100))
