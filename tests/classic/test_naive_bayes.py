import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import logsumexp, softmax
from scipy.stats import median_abs_deviation, norm
from sklearn import naive_bayes

from scratchnet.classic import GaussianNB, KernelNB
from tests.classic.tables import overlapping

X, y = overlapping(200)


def test_gaussian_is_sklearns():
    scaled = X * [1, 10, 1e3, 1e-3, 1, 1]
    ours, theirs = GaussianNB().fit(scaled, y), naive_bayes.GaussianNB().fit(scaled, y)
    assert_allclose(ours.predict_proba(scaled), theirs.predict_proba(scaled))


def test_the_bandwidth_is_matlabs():
    """The deviations from the median are 2, 1, 0, 1 and 97, so theirs is 1."""
    model = KernelNB().fit([[1], [2], [3], [4], [100]], [0] * 5)
    assert model.bandwidth_.item() == pytest.approx((4 / 15) ** 0.2 / 0.6745)


@pytest.mark.usefixtures("both_modes")
def test_kernel_densities_are_scipys_even_far_from_every_row():
    queries = np.r_[X[:70] + 0.1, 40 * X[:10]]
    scores = []
    for own in (X[y == k] for k in range(3)):
        h = median_abs_deviation(own) / 0.6745 * (4 / (3 * len(own))) ** 0.2
        densities = logsumexp(norm.logpdf(queries[:, None], own, h), axis=1) - np.log(len(own))
        scores.append(np.log(len(own)) + densities.sum(axis=1))
    assert_allclose(KernelNB().fit(X, y).predict_proba(queries), softmax(scores, axis=0).T, atol=1e-5)


@pytest.mark.parametrize("kind", [GaussianNB, KernelNB])
@pytest.mark.usefixtures("both_modes")
def test_a_feature_that_was_constant_has_no_say(kind):
    model = kind().fit(np.c_[X, np.full(200, 0.1)], y)
    assert_allclose(model.predict_proba(np.c_[X, np.full(200, 1e6)]), kind().fit(X, y).predict_proba(X))
