import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression

from scratchnet.classic import LDA, SoftmaxRegression
from tests.classic.tables import overlapping


@pytest.mark.parametrize("classes", [2, 4])
def test_lda_is_sklearns_whatever_the_units_and_idle_features(classes):
    X, y = overlapping(200, classes=classes)
    awkward = np.c_[X * np.logspace(-3, 3, 6) + 5, X[:, 0], np.full(200, 0.1)]  # a repeat and a constant
    theirs = LinearDiscriminantAnalysis(solver="lsqr").fit(X, y)
    assert_allclose(LDA().fit(awkward, y).predict_proba(awkward), theirs.predict_proba(X), atol=1e-6)


def test_lda_with_more_features_than_rows():
    X, y = np.random.default_rng(0).normal(size=(330, 80)), np.arange(30) % 3
    ours, theirs = (kind().fit(X[:30], y) for kind in (LDA, LinearDiscriminantAnalysis))
    assert_array_equal(ours.predict(X), theirs.predict(X))


@pytest.mark.parametrize("classes", [2, 4])
def test_softmax_regression_is_sklearns(classes):
    X, y = overlapping(200, classes=classes)
    ours, theirs = (kind(C=0.1, tol=1e-8).fit(X + 1, y) for kind in (SoftmaxRegression, LogisticRegression))
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-5)


def test_a_softmax_regression_that_cannot_start_says_so():
    X, y = overlapping(60)
    with pytest.raises(ValueError, match="too steep"):
        SoftmaxRegression().fit(X * 1e30, y)
