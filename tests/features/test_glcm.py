import numpy as np
import pytest
from numpy.testing import assert_array_equal
from skimage.feature import graycomatrix

from features import glcm_matrix, glcm_offsets
from features.glcm import count_pairs

pytestmark = pytest.mark.usefixtures("both_modes")

HARALICKS_EXAMPLE = np.array([[0, 0, 1, 1], [0, 0, 1, 1], [0, 2, 2, 2], [2, 2, 3, 3]], np.uint8)


def test_worked_example():
    right, down = glcm_matrix(HARALICKS_EXAMPLE, [(0, 1), (1, 0)], 4, convention="skimage")
    assert right.tolist() == [[2, 2, 1, 0], [0, 2, 0, 0], [0, 0, 3, 1], [0, 0, 0, 1]]
    assert down.tolist() == [[3, 0, 2, 0], [0, 2, 2, 0], [0, 0, 1, 2], [0, 0, 0, 0]]


def test_uint8_is_binned_over_its_whole_range():
    ramp = np.arange(256, dtype=np.uint8)[None]
    assert_array_equal(glcm_matrix(ramp)[0], 31 * np.eye(8) + np.eye(8, k=1))


def test_pixels_beyond_the_range_take_the_first_and_last_level():
    image = np.array([[0, 40, 119, 120, 200, 255]], np.uint8)
    assert glcm_matrix(image, levels=2, value_range=(40, 200)).tolist() == [[[2, 1], [0, 2]]]


def test_the_definition_counts_in_volumes_too():
    """In an image whose rows are whole slices, the next slice is the next row."""
    volume = np.random.default_rng(0).integers(0, 4, (1, 5, 6, 7), np.uint8)
    through, within = count_pairs(volume, None, np.array([(1, 0, 0), (0, -1, 2)]), 4, False)[0]
    assert_array_equal(through, glcm_matrix(volume.reshape(5, 42), [(1, 0)], 4, convention="skimage")[0])
    assert_array_equal(within, glcm_matrix(volume[0], [(-1, 2)], 4, convention="skimage").sum(axis=(0, 1)))


@pytest.mark.parametrize("symmetric", [False, True])
@pytest.mark.parametrize("levels", [16, 256])
def test_equals_skimage(levels, symmetric):
    image = np.random.default_rng(0).integers(0, levels, (150, 130), np.uint8)
    angles = [0, 45, 90, 135]
    theirs = graycomatrix(image, [1, 3], np.radians(angles), levels, symmetric).reshape(levels, levels, 8)
    options = {"offsets": glcm_offsets([1, 3], angles, "skimage"), "levels": levels, "convention": "skimage"}
    assert_array_equal(glcm_matrix(image, symmetric=symmetric, **options), theirs.transpose(2, 0, 1))


def test_45_degrees_points_up_in_matlab_and_down_in_skimage():
    image = np.array([[0, 1], [2, 3]], np.uint8)
    for convention, pair in (("matlab", [2, 1]), ("skimage", [0, 3])):
        (counts,) = glcm_matrix(image, glcm_offsets(1, 45, convention), 4, convention="skimage")
        assert np.argwhere(counts).tolist() == [pair]


def test_a_pair_counts_only_if_both_its_pixels_are_in_the_mask():
    image = np.array([[0, 0, 1, 1, 1, 0]], np.uint8)
    assert glcm_matrix(image, levels=2, mask=image, convention="skimage").tolist() == [[[0, 0], [0, 2]]]


@pytest.mark.filterwarnings("error")
def test_floats_on_0_to_1_and_12_bit_pixels_fill_the_levels():
    for ramp in (np.linspace(0, 1, 8), np.arange(8, dtype=np.uint16) * 585):
        assert_array_equal(glcm_matrix(ramp[None])[0], np.eye(8, k=1))


def test_offsets_by_convention():
    assert glcm_offsets([2]) == [(0, 2), (-2, 2), (-2, 0), (-2, -2)]
    assert glcm_offsets(convention="skimage") == [(0, 1), (1, 1), (1, 0), (1, -1)]
    with pytest.warns(UserWarning, match="same offset"):
        glcm_offsets([1, 2], [45], "skimage")


def test_other_dtypes_are_binned_over_the_region_itself():
    rng = np.random.default_rng(0)
    image, mask = rng.normal(-500, 100, (20, 20)), rng.random((20, 20)) < 0.5
    expected = glcm_matrix(image, mask=mask, value_range=(image[mask].min(), image[mask].max()))
    assert_array_equal(glcm_matrix(np.where(mask, image, 1e6), mask=mask), expected)


def test_booleans_take_the_lowest_and_highest_level():
    assert glcm_matrix(np.array([[False, True, True]]), levels=2).tolist() == [[[0, 1], [0, 1]]]


def test_binning_that_flattens_an_image_warns():
    with pytest.warns(UserWarning, match="one level"):
        glcm_matrix(HARALICKS_EXAMPLE, levels=4)


@pytest.mark.filterwarnings("error")
def test_a_blank_image_does_not_warn():
    assert glcm_matrix(np.zeros((4, 4), np.uint8))[0, 0, 0] == 12


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"offsets": [(0, 4)]}, "no pair at the offset"),
        ({"offsets": [(0.5, 1)]}, "offsets must be"),
        ({"offsets": []}, "offsets must be"),
        ({"offsets": [(0, 1), (1,)]}, "offsets must be"),
        ({"levels": 1}, "levels must be"),
        ({"levels": 65536}, "levels must be"),
        ({"value_range": (5, 5)}, "value_range must be"),
        ({"mask": np.eye(4)}, "mask leaves no pair"),
        ({"convention": "opencv"}, "convention must be"),
        ({"convention": "skimage", "levels": 3}, "from 0 to 3"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(ValueError, match=message):
        glcm_matrix(HARALICKS_EXAMPLE, **arguments)


def test_one_distance_and_one_angle_need_no_list():
    assert glcm_offsets(2, 45) == [(-2, 2)]


@pytest.mark.parametrize("angles", [np.pi / 2, [0, np.pi / 4]])
def test_radians_are_refused(angles):
    with pytest.raises(ValueError, match="radians"):
        glcm_offsets(1, angles, "skimage")
