import numpy as np
import pytest
from scipy import ndimage
from sklearn import metrics

from scratchnet.data import Scan
from scratchnet.study.overlap import hausdorff95, overlap_scores, pixel_counts
from scratchnet.study.scoring import score_masks


def blobs(rng, shape):
    return ndimage.gaussian_filter(rng.standard_normal(shape), 1.5) > 0.03


def test_two_squares_that_half_overlap():
    truth, predicted = np.zeros((2, 10, 10), bool)
    truth[2:6, 2:6] = predicted[2:6, 4:8] = True
    scores = overlap_scores(pixel_counts(truth, predicted))
    expected = {
        "dice": 1 / 2,
        "jaccard": 1 / 3,
        "pixel_accuracy": 0.84,
        "sensitivity": 1 / 2,
        "specificity": 76 / 84,
    }
    assert scores == pytest.approx(expected)
    assert hausdorff95(truth, predicted) == 2
    assert hausdorff95(truth, predicted, spacing=(1, 3)) == 6


@pytest.mark.parametrize("seed", range(5))
def test_overlap_agrees_with_scikit_learn(seed):
    truth, predicted = blobs(np.random.default_rng(seed), (2, 30, 20))
    pair = truth.ravel(), predicted.ravel()
    peers = metrics.f1_score, metrics.jaccard_score, metrics.accuracy_score, metrics.recall_score
    expected = [*(peer(*pair) for peer in peers), metrics.recall_score(*pair, pos_label=0)]
    assert [*overlap_scores(pixel_counts(truth, predicted)).values()] == pytest.approx(expected)


@pytest.mark.parametrize("spacing", [(1, 1), (0.5, 2), (5, 1, 0.7)])
def test_hausdorff_agrees_with_a_distance_transform(spacing):
    rng, shape = np.random.default_rng(0), (9, 24, 18)[-len(spacing) :]
    a, b = blobs(rng, shape), blobs(rng, shape)
    rims = [ndimage.distance_transform_cdt(np.pad(mask, 1), "taxicab") == 1 for mask in (a, b)]
    away = [ndimage.distance_transform_edt(~rim, spacing) for rim in rims]
    expected = max(np.percentile(away[0][rims[1]], 95), np.percentile(away[1][rims[0]], 95))
    assert hausdorff95(a, b, spacing) == hausdorff95(b, a, spacing) == pytest.approx(expected)
    assert hausdorff95(a, a, spacing) == 0


def test_empty_masks_have_no_score_unless_one_is_named():
    empty = np.zeros((4, 4), bool)
    assert np.isnan(overlap_scores(pixel_counts(empty, empty))["dice"])
    assert overlap_scores(pixel_counts(empty, empty), empty=1)["dice"] == 1
    assert np.isnan(hausdorff95(empty, ~empty))
    with pytest.raises(ValueError, match=r"\(4, 4\), but the predicted one is \(4,\)"):
        pixel_counts(empty, empty[0])


def test_empty_slices_are_counted_apart_but_weigh_on_the_volume():
    truth, predicted = np.zeros((2, 4, 8, 8), bool)
    truth[:2, :4] = predicted[[0, 2], :4] = True  # found, missed, false alarm, rightly empty
    scans = [Scan("", mask, patient="a", mask_source=mask, slice=z) for z, mask in enumerate(truth)]
    scores = score_masks(scans, predicted).metrics()
    assert (scores["dice"], scores["dice_per_volume"]) == (0.5, 0.5)
    per_slice, per_volume, _ = scores["segmentation"].values()
    assert [per_slice[key] for key in ("with_tumour", "missed", "without_tumour", "false_alarms")] == [
        2,
        1,
        2,
        1,
    ]
    assert (per_slice["hausdorff95"], per_volume["hausdorff95"]) == (0, 1)
