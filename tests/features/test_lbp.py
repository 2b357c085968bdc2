import itertools
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from skimage.feature import local_binary_pattern

from features import lbp_codes, lbp_histogram
from scratchnet import check

pytestmark = pytest.mark.usefixtures("both_modes")

METHODS = {
    "default": {"uniform": False, "rotation_invariant": False},
    "ror": {"uniform": False, "rotation_invariant": True},
    "nri_uniform": {"uniform": True, "rotation_invariant": False},
    "uniform": {"uniform": True, "rotation_invariant": True},
}


def test_worked_example():
    """Only the neighbours above and to the upper left, 2 and 3, are brighter than the centre."""
    image = np.array([[90, 60, 0], [40, 50, 0], [0, 0, 0]], np.uint8)
    labels = [lbp_codes(image, **method)[1, 1] for method in METHODS.values()]
    assert labels == [0b1100, 0b11, 1 + 8 + 2, 2]
    assert_array_equal(lbp_histogram(image), np.eye(59)[11])


def test_uniform_labels_count_the_ones_and_then_where_they_begin():
    rows, columns = np.array([(1, 2), (0, 2), (0, 1), (0, 0), (1, 0), (2, 0), (2, 1), (2, 2)]).T
    for ones, first in itertools.product(range(1, 8), range(8)):
        image = np.full((3, 3), 100, np.uint8)
        bits = np.roll(np.arange(8) < ones, first)
        image[rows, columns] = np.where(bits, 101, 99) + np.where(bits, 50, -50) * (np.arange(8) % 2)
        assert lbp_codes(image, uniform=True)[1, 1] == 1 + 8 * (ones - 1) + first


def test_a_neighbour_that_is_interpolated_to_a_tie_sets_its_bit():
    """On this ramp, neighbours 1 and 5 lie on the centre's contour, between brighter and darker pixels."""
    ramp = (200 + np.add.outer(range(3), range(3))).astype(np.uint8)
    assert lbp_codes(ramp)[1, 1] == 0b11100011


@pytest.mark.filterwarnings("ignore:Applying `local_binary_pattern` to floating")
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("P", "R"), [(8, 1), (6, 2.5)])
def test_equals_skimage_where_there_are_no_ties(method, P, R):
    image = np.random.default_rng(0).random((50, 60))
    theirs = local_binary_pattern(image, P, R, method).astype(int)
    ours = partial(lbp_codes, neighbors=P, radius=R, convention="skimage", **METHODS[method])
    check.assert_agrees(lambda _: theirs, ours, inputs=[image])
    counts = lbp_histogram(image, P, R, convention="skimage", normalize=False, **METHODS[method])
    assert_array_equal(counts[counts > 0], np.unique(theirs, return_counts=True)[1])


def test_matlabs_histogram_skips_the_border_and_favours_the_centre():
    flat, mask = np.zeros((5, 6), np.uint8), np.zeros((5, 6), bool)
    mask[0] = mask[1, 1] = mask[2, 3] = True
    expected = np.eye(59)[57] * (4 / 5 * 4.5 / 6 + 1 * 5.5 / 6)  # all the bits of a flat image are set
    assert_allclose(lbp_histogram(flat, mask=mask, normalize=False), expected)
    assert_allclose(lbp_histogram(flat, mask=mask), np.eye(59)[57])


def test_skimage_histogram_is_the_share_of_each_code_in_the_mask():
    rng = np.random.default_rng(0)
    image, mask = rng.integers(0, 256, (20, 30), np.uint8), rng.random((20, 30)) < 0.3
    codes = lbp_codes(image, uniform=True, convention="skimage")[mask]
    expected = np.bincount(codes, minlength=59) / len(codes)
    assert_allclose(lbp_histogram(image, mask=mask, convention="skimage"), expected)


@pytest.mark.parametrize(("uniform", "bins"), [(True, 10), (False, 36)])
def test_rotation_invariant_histograms_ignore_a_quarter_turn(uniform, bins):
    image = np.random.default_rng(0).integers(0, 6, (30, 40), np.uint8)
    upright, turned = (
        lbp_histogram(x, uniform=uniform, rotation_invariant=True) for x in (image, np.rot90(image))
    )
    assert upright.shape == (bins,)
    assert_allclose(upright, turned, rtol=1e-13)


def test_the_corner_of_a_flat_image_sees_its_edge_repeated_or_zeros():
    flat = np.full((3, 3), 220, np.uint8)
    assert (lbp_codes(flat) == 255).all()
    assert lbp_codes(flat, convention="skimage")[0, 0] == 0b11000001  # right, lower right and below


def test_a_float_copy_has_the_same_codes():
    image = np.random.default_rng(0).integers(215, 223, (60, 60), np.uint8)
    assert_array_equal(lbp_codes(image / 255), lbp_codes(image))
    assert (lbp_codes(np.full((5, 5), 0.1)) == 255).all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"radius": 0}, "radius must be"),
        ({"radius": 3}, "at least 7×7"),
        ({"neighbors": 33}, "neighbors must be"),
        ({"neighbors": 24, "uniform": False}, "from 1 to 16"),
        ({"mask": np.eye(6, k=5)}, "mask leaves no pixel"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(ValueError, match=message):
        lbp_histogram(np.zeros((6, 6), np.uint8), **arguments)
