import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from features import clahe, equalize, equalize_clahe, equalize_histogram, equalize_subhistograms
from scratchnet import check, use
from scratchnet.data import make_phantoms, scale_to_bytes

ALL = [equalize_histogram, equalize_subhistograms, equalize_clahe]
PHANTOM = make_phantoms(patients=1, slices=1, size=96)
SCAN, BRAIN = PHANTOM.images[0], PHANTOM.brains[0]
NOISE = np.random.default_rng(0).normal(100, 10, (96, 96))


def test_worked_examples():
    image = np.array([[10, 10, 20, 30, 30, 200]], np.uint8)
    assert equalize_histogram(image).tolist() == [[0, 0, 64, 191, 191, 255]]
    # The mean is 50, so the pieces are 0 to 50, with five pixels, and 51 to 255.
    assert equalize_subhistograms(image, 2, weighting="pdf").tolist() == [[20, 20, 30, 50, 50, 255]]
    # Σ l C(l) / Σ C(l) = 174,790 / 1236 = 141.4
    assert equalize_subhistograms(image, 2).tolist() == [[56, 56, 85, 141, 141, 255]]


def test_global_equals_opencv():
    check.assert_agrees(cv2.equalizeHist, equalize_histogram, inputs=[SCAN])


@pytest.mark.parametrize("pieces", [1, 3, 4, 256])
@pytest.mark.parametrize("weighting", ["cdf", "pdf"])
def test_subhistograms_keep_the_order_of_levels(pieces, weighting):
    out = equalize_subhistograms(SCAN, pieces, weighting=weighting)
    assert (np.diff(out.ravel()[SCAN.ravel().argsort()].astype(int)) >= 0).all()


def test_no_level_leaves_its_piece():
    cut = int(SCAN.mean())
    assert_array_equal(equalize_subhistograms(SCAN, 2, weighting="pdf") <= cut, cut >= SCAN)


@pytest.mark.usefixtures("both_modes")
@pytest.mark.parametrize("shape", [(96, 96), (94, 96), (77, 91), (5, 3), (255, 130)])
@pytest.mark.parametrize(("clip", "tiles"), [(2.0, (8, 8)), (40, (3, 5)), (None, (1, 1)), (0.01, (2, 2))])
def test_clahe_equals_opencv(shape, clip, tiles):
    image = cv2.resize(SCAN, shape[::-1])
    expected = cv2.createCLAHE(clip or 0, tiles[::-1]).apply(image)
    assert_allclose(equalize_clahe(image, clip, tiles), expected, atol=1)  # some builds of it fuse a·b + c
    assert np.mean(equalize_clahe(image, clip, tiles) != expected) < 0.02


@pytest.mark.usefixtures("both_modes")
def test_tiles_that_do_not_divide_the_image_leave_no_stripes():
    """Every row of the ramp is the same, and so must every row of the result be."""
    ramp = np.tile(np.arange(0, 256, 2, dtype=np.uint8), (126, 1))
    assert np.ptp(equalize_clahe(ramp), axis=0).max() == 0
    assert np.ptp(equalize_clahe(ramp.T), axis=1).max() == 0


@pytest.mark.usefixtures("both_modes")
@pytest.mark.parametrize("clip", [8, 64])
def test_the_clip_limit_is_a_multiple_of_a_bins_mean_count(clip):
    """Levels 100 and 101 share 1024 pixels. Each keeps 4 · clip, and all 256 bins get a share of the rest."""
    image = np.tile(np.uint8([100, 101]), (32, 16))
    darker, brighter = equalize_clahe(image, clip, tiles=1)[0, :2].astype(int)
    assert brighter - darker == pytest.approx(255 * (4 * clip + (1024 - 8 * clip) / 256) / 1024, abs=1)


@pytest.mark.usefixtures("both_modes")
def test_clahe_equals_opencv_in_16_bits_with_its_bins():
    image = (300 * NOISE).astype(np.uint16)
    ours = equalize_clahe(image, 90, 2, bins=65536, value_range=(0, 65535))
    assert_allclose(ours, cv2.createCLAHE(90, (2, 2)).apply(image), atol=1)


@pytest.mark.parametrize("function", ALL)
def test_a_deep_scan_looks_like_its_8_bit_copy(function):
    deep = 9 * SCAN.astype(np.uint16) + (NOISE % 9).astype(np.uint16)
    expected = function(scale_to_bytes(deep))
    for out in (function(deep) / 257, function(deep / 700 - 2) * 255):
        assert abs(out - expected).mean() < 4


@pytest.mark.parametrize("dtype", ["i1", "i2", ">u2", "u8", "i8", "?"])
def test_integers_span_their_dtype(dtype):
    out = equalize_histogram(np.array([[0, 1]], dtype))
    assert out.dtype == dtype
    assert out.tolist() == [[False, True] if dtype == "?" else [np.iinfo(dtype).min, np.iinfo(dtype).max]]


@pytest.mark.parametrize("function", ALL)
def test_a_blank_slice_stays_blank(function):
    images = np.stack([0 * SCAN, SCAN, 0 * SCAN + 9])
    assert_array_equal(function(images), [images[0], function(SCAN), images[2]])
    assert_array_equal(function(np.full((9, 9), -3.5)), -3.5)


@pytest.mark.parametrize("function", ALL)
def test_a_mask_shuts_out_the_rest(function):
    out, other = function(SCAN, mask=BRAIN), function(np.where(BRAIN, SCAN, 255 - SCAN), mask=BRAIN)
    assert_array_equal(out[BRAIN], other[BRAIN])
    assert_array_equal(out[~BRAIN], SCAN[~BRAIN])
    assert out[BRAIN].std() > SCAN[BRAIN].std()
    assert_array_equal(function(SCAN, mask=np.ones_like(SCAN)), function(SCAN))


@pytest.mark.usefixtures("both_modes")
def test_clahe_of_one_masked_tile_is_the_cdf_of_its_pixels():
    cdf = np.bincount(SCAN[BRAIN], minlength=256).cumsum() / BRAIN.sum()
    assert_allclose(equalize_clahe(SCAN, None, 1, BRAIN)[BRAIN], 255 * cdf[SCAN[BRAIN]], atol=0.51)


def test_your_own_core_runs_inside_the_public_function():
    with use(equalize.equalizing_curve, lambda h: np.linspace(1, 0, len(h))):
        assert_array_equal(equalize_histogram(SCAN), 255 - SCAN)
    with use(clahe.clahe, lambda levels, masks, bins, white, tiles, clip: white - levels):
        assert_array_equal(equalize_clahe(SCAN), 255 - SCAN)


@pytest.mark.parametrize(
    ("function", "arguments", "message"),
    [
        (equalize_clahe, {"clip_limit": 0}, "clip_limit"),
        (equalize_clahe, {"tiles": (8, 0)}, "tiles"),
        (equalize_clahe, {"tiles": (2, 2, 2)}, "a pair"),
        (equalize_clahe, {"tiles": 1000}, "counters"),
        (equalize_histogram, {"bins": 1}, "bins"),
        (equalize_histogram, {"value_range": (5, 5)}, "value_range"),
        (equalize_subhistograms, {"pieces": 0}, "pieces"),
    ],
)
def test_bad_arguments(function, arguments, message):
    with pytest.raises(ValueError, match=message):
        function(SCAN, **arguments)
