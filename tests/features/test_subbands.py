import numpy as np
import pytest
import pywt
from numpy.testing import assert_allclose

from features import dwt_features, glcm_dwt_feature_names, glcm_dwt_features, glcm_features

IMAGES = np.random.default_rng(0).integers(0, 256, (2, 40, 36), np.uint8)
MASK = np.hypot(*np.ogrid[-20:20, -15:21]) < 11


def test_the_77_by_name():
    values = dict(zip(glcm_dwt_feature_names(), glcm_dwt_features(IMAGES[0]), strict=True))
    ll, (lh, hl, hh) = pywt.dwt2(IMAGES[0] / 1, "db4")
    assert len(values) == 77
    assert_allclose(list(values.values())[:25], glcm_features(IMAGES[0], convention="extended"))
    assert_allclose(list(values.values())[25:], glcm_features(np.stack([ll, lh, hl, hh])).ravel(), rtol=1e-8)
    assert_allclose([values["ll_mean"], values["hl_standard_deviation"]], [ll.mean(), hl.std(ddof=1)])


def test_pixels_outside_the_mask_leave_no_trace():
    both = glcm_dwt_features(np.stack([IMAGES[0], np.where(MASK, *IMAGES)]), mask=MASK)
    assert_allclose(both[0], both[1])


@pytest.mark.parametrize("wavelet", ["haar", "db4", "sym8"])
def test_the_coefficients_that_count_lie_on_the_mask(wavelet):
    """White noise has one deviation in every band. Coefficients off the mask would be flat, and lower it."""
    noise, mask = np.random.default_rng(1).normal(size=(60, 40, 36)), MASK
    deviations = dwt_features(noise, wavelet, mask).mean(axis=0).reshape(4, 13)[:, 5]
    assert_allclose(deviations, 0.88, atol=0.06)


def test_blank_images_and_the_smallest_masks_give_finite_values():
    assert np.isfinite(glcm_dwt_features(np.zeros((2, 2), np.uint8))).all()
    for r, c in [(0, 0), (39, 34), (7, 8), (8, 9)]:
        pair = np.zeros_like(MASK)
        pair[r, c : c + 2] = True
        assert np.isfinite(glcm_dwt_features(IMAGES[0], mask=pair)).all()
