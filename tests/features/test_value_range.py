"""uint8 spans 0 to 255, and any other image its own range, unless `value_range` is given."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import features
from scratchnet.data import make_phantoms

SCAN = make_phantoms(patients=1, slices=1, size=64).images[0]
DIM = SCAN // 2 + 3  # far from filling 8 bits
EQUALISERS = [features.equalize_histogram, features.equalize_subhistograms, features.equalize_clahe]


def box_corners(image, **arguments):
    rows, columns = features.head_box(image, **arguments)
    return rows.start, rows.stop, columns.start, columns.stop


def crop_shape(image, **arguments):
    return features.crop_to_head(image, **arguments).shape


def texture(image, **arguments):
    """The features that have no unit: the matrix's four, entropy, kurtosis and skewness."""
    return features.glcm_features(image, **arguments)[[0, 1, 2, 3, 6, 10, 11]]


WITH_RANGE = [*EQUALISERS, features.glcm_matrix, texture, box_corners, crop_shape]
WITHOUT_UNIT = {function.__name__: function for function in WITH_RANGE} | {
    "hog": features.hog_descriptor,
    "hog L1": lambda image: features.hog_descriptor(image, norm="L1"),
    "lbp": features.lbp_histogram,
    "otsu": lambda image: image > features.otsu_threshold(image),
    "fcm": lambda image: features.fuzzy_cmeans(image).labels,
    "switched": lambda image: features.switched_median_filter(image) == image,
    "brain": features.brain_mask,
    "tumour": lambda image: features.find_tumour(image).mask,
}


@pytest.mark.parametrize("name", WITHOUT_UNIT)
def test_the_unit_of_a_float_image_does_not_matter(name):
    """Powers of two and whole offsets add no rounding, so the results must be the same."""
    function, image = WITHOUT_UNIT[name], DIM.astype(float)
    expected = np.asarray(function(image), float)
    for copy in (image / 256, image * 2.0**-150, image * 2.0**150, image - 1000):
        assert_allclose(np.asarray(function(copy), float), expected, atol=1e-9)


@pytest.mark.parametrize("function", WITH_RANGE)
@pytest.mark.parametrize("image", [DIM / 255, DIM / 1, DIM * np.uint16(257), DIM * np.uint16(16)])
def test_a_widened_copy_of_8_bits_spans_its_own_range(function, image):
    assert_array_equal(function(image), function(image, value_range=(image.min(), image.max())))


@pytest.mark.parametrize("function", WITH_RANGE)
def test_uint8_spans_0_to_255_and_a_given_range_overrides_any(function):
    white = 255 if function in EQUALISERS else 1  # floats come out from 0 to 1
    assert_array_equal(function(DIM), function(DIM, value_range=(0, 255)))
    of_floats = np.multiply(function(DIM / 256, value_range=(0, 255 / 256)), white)
    assert_allclose(of_floats, function(DIM), atol=1.01 if function in EQUALISERS else 1e-9)


@pytest.mark.parametrize("function", [*EQUALISERS, features.glcm_matrix, features.hog_descriptor])
def test_each_image_of_a_batch_has_its_own_range(function):
    small, large = function(np.stack([SCAN * 2.0**-40, SCAN * 4.0 - 9]))
    assert_allclose(small, large, atol=1e-12)
    assert len(np.unique(small)) > 8


@pytest.mark.parametrize("function", [*WITH_RANGE, features.median_filter])
def test_booleans_span_0_to_1_in_a_list_too(function):
    mask = SCAN > 60
    from_list = np.asarray(function(mask.tolist()))
    assert_array_equal(from_list, function(mask), strict=True)
    if function in (features.glcm_matrix, box_corners, crop_shape):
        assert_array_equal(from_list, function(mask * np.uint8(255)))


@pytest.mark.parametrize("function", [features.glcm_features, features.hog_descriptor, features.fuzzy_cmeans])
def test_differences_whose_squares_underflow_are_refused(function):
    with pytest.raises(ValueError, match="rescale"):
        function(SCAN * 1e-200)


IMAGE_FUNCTIONS = [
    getattr(features, name)
    for name in features.__all__
    if name.islower() and getattr(features, name).__annotations__.keys() & {"image", "rows"}
    if name != "grow_region"
]


@pytest.mark.parametrize("function", IMAGE_FUNCTIONS)
def test_hidden_pixels_are_never_taken_for_data(function):
    masked = np.ma.masked_greater(SCAN, 100)
    for image in (masked, [masked, masked]):
        with pytest.raises(ValueError, match="masked"):
            function(image)


def test_other_masked_arguments_are_refused_too():
    bands = features.dwt2(SCAN)
    for call in [
        lambda: features.grow_region(np.ma.masked_greater(SCAN, 100), (0, 0), 9),
        lambda: features.otsu_threshold(SCAN, np.ma.masked_greater(SCAN, 100)),
        lambda: features.idwt2(replace(bands, hh=np.ma.masked_less(bands.hh, 0))),
        lambda: features.fuzzy_cmeans(SCAN, 2, start=np.ma.masked_equal([0, 9], 0)),
        lambda: features.weighted_median_filter(SCAN, np.ma.masked_equal([[1, 2, 1]], 2)),
    ]:
        with pytest.raises(ValueError, match="masked"):
            call()


def test_a_masked_array_that_hides_nothing_is_an_image():
    assert_array_equal(features.equalize_clahe(np.ma.array(SCAN)), features.equalize_clahe(SCAN), strict=True)
