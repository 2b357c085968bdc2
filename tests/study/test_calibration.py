import itertools

import numpy as np
import pytest
from scipy.special import softmax
from sklearn.calibration import calibration_curve

from scratchnet.study import fit_temperature
from scratchnet.study.calibration import accuracy_by_share, calibration_error, reliability


def drawn(rows, seed=0):
    """Logits, and labels that follow their probabilities exactly."""
    rng = np.random.default_rng(seed)
    logits = 2 * rng.normal(size=(rows, 3))
    return logits, (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)


@pytest.mark.parametrize("T", [0.4, 1, 3])
def test_the_temperature_undoes_a_known_one(T):
    logits, labels = drawn(20_000)
    assert fit_temperature(T * logits, labels) == pytest.approx(T, rel=0.03)


def test_a_worked_temperature():
    """Three of four are right, so the gap of 5 should shrink to log 3."""
    logits, labels = np.tile([5.0, 0], (40_000, 1)), np.tile([0, 0, 0, 1], 10_000)
    assert fit_temperature(logits, labels) == pytest.approx(5 / np.log(3), rel=1e-3)


@pytest.mark.parametrize("patients", [1, 3, 20])
def test_a_few_patients_who_are_all_right_do_not_make_it_certain(patients):
    logits, labels = np.tile([3.0, 0, 0], (300, 1)), np.zeros(300, int)
    T = fit_temperature(logits, labels, np.arange(300) % patients)
    assert 0.6 < T < 1
    assert softmax(logits[0] / T)[0] < 0.99


def test_no_rows_and_bad_rows():
    assert fit_temperature(np.empty((0, 3)), np.empty(0, int)) == 1
    for logits in ([[np.nan, 0]], [1.0], [[1, 0], [0, 1]]):
        with pytest.raises(ValueError, match="finite logits"):
            fit_temperature(logits, [0])
    for label in (-1, 2, 0.5, "glioma"):
        with pytest.raises(ValueError, match="whole numbers from 0 to 1"):
            fit_temperature([[1, 0]], [label])
    with pytest.raises(ValueError, match="a group for each of 1 rows"):
        fit_temperature([[1, 0]], [0], groups=[1, 2])


def test_a_worked_calibration_error():
    confidence, correct = np.array([0.4, 0.5, 0.7, 0.9, 1.0]), np.array([1, 1, 0, 1, 0], bool)
    # The bins (0, 0.5] and (0.5, 1] hold 2 - 0.9 hits too many, and 2.6 - 1 too few.
    assert calibration_error(confidence, correct, bins=2) == pytest.approx((1.1 + 1.6) / 5)


def test_the_bins_are_scikit_learn_s_and_tell_a_calibrated_model_from_one_that_is_too_sure():
    logits, labels = drawn(20_000)
    correct = logits.argmax(axis=1) == labels
    honest, boastful = (softmax(logits * k, axis=1).max(axis=1) for k in (1, 3))
    ours = [[b[key] for b in reliability(boastful, correct)] for key in ("accuracy", "confidence")]
    np.testing.assert_allclose(ours, calibration_curve(correct, boastful, n_bins=15))
    assert calibration_error(honest, correct) < 0.015
    assert calibration_error(boastful, correct) == pytest.approx(boastful.mean() - correct.mean(), abs=1e-3)


def test_accuracy_by_share_is_the_mean_over_every_order_of_ties():
    confidence, correct = np.array([0.6, 1, 0.6, 0.9, 0.6, 1]), np.array([1, 1, 0, 1, 0, 0], bool)
    orders = [list(o) for o in itertools.permutations(range(6)) if np.all(np.diff(confidence[list(o)]) <= 0)]
    expected = np.mean([correct[order].cumsum() / np.arange(1, 7) for order in orders], axis=0)
    np.testing.assert_allclose(accuracy_by_share(confidence, correct), expected)
