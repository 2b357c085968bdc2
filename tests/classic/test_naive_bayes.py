import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import naive_bayes

from scratchnet.classic import GaussianNB, KernelNB
from tests.classic.tables import overlapping
from tests.oracles.classifiers import kernel_naive_bayes

X, y = overlapping(200)


def test_gaussian_is_sklearns():
    scaled = X * [1, 10, 1e3, 1e-3, 1, 1]
    ours, theirs = GaussianNB().fit(scaled, y), naive_bayes.GaussianNB().fit(scaled, y)
    assert_allclose(ours.predict_proba(scaled), theirs.predict_proba(scaled))


def test_the_bandwidth_is_matlabs():
    """The deviations from the median are 2, 1, 0, 1 and 97, so theirs is 1."""
    model = KernelNB().fit([[1], [2], [3], [4], [100]], [0] * 5)
    assert model.bandwidth_.item() == pytest.approx((4 / 15) ** 0.2 / 0.6745)


def test_kernel_densities_even_far_from_every_row():
    queries = np.r_[X[:70] + 0.1, 40 * X[:10]]
    assert_allclose(KernelNB().fit(X, y).predict_proba(queries), kernel_naive_bayes(X, y, queries), atol=1e-5)


@pytest.mark.parametrize("kind", [GaussianNB, KernelNB])
def test_a_feature_that_was_constant_has_no_say(kind):
    model = kind().fit(np.c_[X, np.full(200, 0.1)], y)
    assert_allclose(model.predict_proba(np.c_[X, np.full(200, 1e6)]), kind().fit(X, y).predict_proba(X))
