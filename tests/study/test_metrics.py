import numpy as np
import pytest
from scipy.stats import binom, binomtest
from sklearn import metrics as sk

from scratchnet.study.metrics import accuracy_interval, class_scores, roc_curve, summarise


def test_worked_example():
    scores = {name: values[0] for name, values in class_scores(np.array([[6, 2], [1, 3]])).items()}
    assert scores == pytest.approx(
        {
            "precision": 6 / 7,
            "sensitivity": 6 / 8,
            "specificity": 3 / 4,
            "npv": 3 / 5,
            "false_negative_rate": 2 / 8,
            "false_discovery_rate": 1 / 7,
            "f1": 12 / 15,
            "jaccard": 6 / 9,
            "mcc": 16 / np.sqrt(7 * 8 * 4 * 5),
        }
    )


@pytest.mark.parametrize("classes", [2, 3, 5])
@pytest.mark.parametrize("digits", [0, 1, 9])  # few digits make ties
def test_every_score_matches_scikit_learn(classes, digits):
    rng = np.random.default_rng(classes)
    labels = rng.integers(classes, size=200)
    votes = (rng.random((200, classes)) + 0.4 * np.eye(classes)[labels]).round(digits)
    predicted = votes.argmax(axis=1)
    ours = summarise(labels, votes, np.arange(200), list("abcde"[:classes]))
    assert ours["confusion_matrix"] == sk.confusion_matrix(labels, predicted).tolist()
    assert ours["accuracy"] == pytest.approx(sk.accuracy_score(labels, predicted))
    assert ours["balanced_accuracy"] == pytest.approx(sk.balanced_accuracy_score(labels, predicted))
    assert ours["mcc"] == pytest.approx(sk.matthews_corrcoef(labels, predicted))
    assert ours["f1"] == pytest.approx(sk.f1_score(labels, predicted, average="macro"))
    assert ours["auc"] == pytest.approx(sk.roc_auc_score(np.eye(classes)[labels], votes))
    for k, scores in enumerate(ours["per_class"].values()):
        true, called = labels == k, predicted == k
        assert scores == pytest.approx(
            {
                "scans": true.sum(),
                "precision": sk.precision_score(true, called),
                "sensitivity": sk.recall_score(true, called),
                "specificity": sk.recall_score(~true, ~called),
                "npv": sk.precision_score(~true, ~called),
                "false_negative_rate": 1 - sk.recall_score(true, called),
                "false_discovery_rate": 1 - sk.precision_score(true, called),
                "f1": sk.f1_score(true, called),
                "jaccard": sk.jaccard_score(true, called),
                "mcc": sk.matthews_corrcoef(true, called),
                "auc": sk.roc_auc_score(true, votes[:, k]),
            }
        )
        expected = sk.roc_curve(true, votes[:, k], drop_intermediate=False)[:2]
        np.testing.assert_allclose(roc_curve(true, votes[:, k]), expected)


@pytest.mark.filterwarnings("error")
def test_an_untested_class_has_undefined_scores_and_stays_out_of_means():
    ours = summarise(np.array([0, 0, 1]), np.eye(3)[[0, 2, 1]], np.arange(3), list("abc"))
    assert np.isnan([ours["per_class"]["c"][name] for name in ("sensitivity", "auc")]).all()
    assert ours["balanced_accuracy"] == 0.75


@pytest.mark.parametrize("slices", [1, 20])
def test_the_interval_is_that_of_the_patients_however_many_slices_repeat_them(slices):
    groups = np.repeat(np.arange(100), slices)
    expected = binom.ppf([0.025, 0.975], 100, 0.8) / 100
    np.testing.assert_allclose(accuracy_interval(groups < 80, groups), expected, atol=0.011)


def test_a_perfect_score_on_few_patients_is_not_certain():
    correct, groups = np.ones(12, bool), np.arange(12) // 3
    exact = binomtest(4, 4).proportion_ci()
    assert accuracy_interval(correct, groups) == pytest.approx(exact)
    assert accuracy_interval(~correct, groups) == pytest.approx((0, 1 - exact.low))
