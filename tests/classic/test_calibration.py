import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.calibration import CalibratedClassifierCV
from sklearn.metrics import log_loss
from sklearn.svm import SVC

from scratchnet.classic import SVM, Standardized, calibration
from tests.classic.tables import overlapping


def test_coupling_recovers_consistent_probabilities():
    p = np.random.default_rng(0).dirichlet(np.ones(4), 20)
    r = p[:, :, None] / (p[:, :, None] + p[:, None]) * (1 - np.eye(4))
    assert_allclose(calibration.pairwise_coupling(r), p, atol=1e-10)


def test_the_sigmoid_meets_platts_targets_and_never_turns_round():
    y = np.repeat([1.0, -1.0], [8, 3])
    A, B = calibration.platt_scaling(y, y)
    assert_allclose(calibration.sigmoid(np.array([A + B, -A + B])), [9 / 10, 1 / 5], atol=1e-6)
    assert calibration.platt_scaling(-y, y)[0] == 0


@pytest.mark.usefixtures("both_modes")
def test_probabilities_are_sklearns_on_the_same_folds():
    X, y = overlapping(200, classes=2)
    folds = calibration.held_out_sets(1.0 - 2 * y, np.arange(200), seed=0)
    splits = [(np.flatnonzero(~fold), np.flatnonzero(fold)) for fold in folds]
    theirs = CalibratedClassifierCV(SVC(gamma=0.2), cv=splits, ensemble=False).fit(X, y)
    assert_allclose(
        SVM(gamma=0.2, probability=True).fit(X, y).predict_proba(X), theirs.predict_proba(X), atol=2e-3
    )


def test_four_classes_are_calibrated():
    X, y = overlapping(3000, classes=4)
    p = SVM(probability=True).fit(X[:600], y[:600]).predict_proba(X[600:])
    assert abs(p.max(axis=1).mean() - (p.argmax(axis=1) == y[600:]).mean()) < 0.05


def test_groups_keep_a_memorised_patient_from_looking_certain():
    """Labels are random, and each patient has ten near-equal rows."""
    rng = np.random.default_rng(0)
    patient = np.repeat(np.arange(80), 10)
    X, y = rng.normal(size=(80, 20))[patient] + rng.normal(0, 0.05, (800, 20)), patient % 2
    model = Standardized(SVM(probability=True))
    leaky = model.fit(X[:400], y[:400]).predict_proba(X[400:])
    honest = model.fit(X[:400], y[:400], groups=patient[:400]).predict_proba(X[400:])
    assert log_loss(y[400:], honest) < 0.75 < log_loss(y[400:], leaky)


def test_a_class_of_one_group_is_still_predicted():
    X, y = np.arange(12.0)[:, None], np.repeat([0, 1], 6)
    assert SVM(probability=True).fit(X, y, groups=[0] * 6 + [1, 1, 2, 2, 3, 3]).score(X, y) == 1
