import statistics

import cv2
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import ndimage

from features import (
    adaptive_median_filter,
    median,
    median_filter,
    switched_median_filter,
    weighted_median_filter,
)
from features._fast.median import ROWS, median_network
from features._fast.median_simd import window_function
from scratchnet import check, use

RNG = np.random.default_rng(0)
BYTES = RNG.integers(0, 256, (2, 21, 150), np.uint8)
SMALL = BYTES[0, :9, :11].copy()


@pytest.mark.usefixtures("both_modes")
def test_worked_example():
    image = np.array([[1, 2, 3], [4, 99, 6], [7, 8, 9]], np.uint8)
    assert median_filter(image).tolist() == [[2, 3, 3], [4, 6, 6], [7, 8, 9]]
    assert switched_median_filter(image).tolist() == [[1, 2, 3], [4, 6, 6], [7, 8, 9]]
    assert weighted_median_filter(image)[1, 1] == 7  # of 1 2 3 4 6 7 8 9 99 99 99


@pytest.mark.usefixtures("both_modes")
@pytest.mark.parametrize("size", [1, 3, 5, 7, 9, 11, 31])
def test_bytes_equal_opencv(size):
    for images in (BYTES, BYTES // 128 * 255):  # in the second the median leaps
        assert_array_equal(median_filter(images, size), [cv2.medianBlur(image, size) for image in images])


def test_the_largest_window():
    assert_array_equal(median_filter(BYTES[0], 255), cv2.medianBlur(BYTES[0], 255))


@pytest.mark.parametrize("size", [3, 13])
def test_an_image_large_enough_for_threads_and_tiles(size):
    image = RNG.integers(0, 256, (601, 333), np.uint8)
    assert_array_equal(median_filter(image, size), cv2.medianBlur(image, size))


@pytest.mark.usefixtures("both_modes")
@pytest.mark.parametrize(
    ("dtype", "size"),
    [("i2", 3), ("u2", 7), ("f4", 5), ("f8", 3), ("f8", 5), ("u8", 3), ("i2", 11), ("f8", 11)],
)
def test_other_dtypes_equal_scipy(dtype, size):
    image = RNG.normal(0, 9000, (14, 40)).astype(np.int64).astype(dtype) // 2048 * 2048
    assert_array_equal(
        median_filter(image, size), ndimage.median_filter(image, size, mode="nearest"), strict=True
    )


@pytest.mark.parametrize("window", [(3, 1), (1, 65)])  # in tiles, and with more ranks than 16 bits hold
def test_a_large_image_of_distinct_values(window):
    image = RNG.random((260, 270))
    assert_array_equal(
        weighted_median_filter(image, np.ones(window)), ndimage.median_filter(image, window, mode="nearest")
    )


@pytest.mark.parametrize(("dtype", "size"), [("u1", 9), ("f8", 5)])
def test_every_way_for_vectors_to_meet_the_edges(dtype, size):
    for width in [*range(1, 24), *range(62, 72), *range(127, 135)]:
        image = BYTES[0, : 1 + width % 7, :width].astype(dtype)
        assert_array_equal(median_filter(image, size), ndimage.median_filter(image, size, mode="nearest"))


def test_the_network_means_what_its_python_body_says():
    apply, out = window_function(median_network(5), 11), np.empty((1, ROWS, 11), np.uint8)
    getattr(apply, "py_func", apply)(SMALL[None], 0, 0, 0, out)
    assert_array_equal(out[0], median_filter(SMALL, 5)[:ROWS])


@pytest.mark.parametrize(
    ("border", "mode"), [("symmetric", "reflect"), ("reflect", "mirror"), ("constant", "constant")]
)
def test_borders(border, mode):
    check.assert_agrees(
        lambda x: ndimage.median_filter(x, 5, mode=mode), median_filter, size=5, border=border
    )


@pytest.mark.parametrize("dtype", [bool, np.float16, ">i2"])
def test_the_dtype_is_kept(dtype):
    image = (SMALL // 100).astype(dtype)
    assert_array_equal(median_filter(image), median_filter(SMALL // 100).astype(dtype), strict=True)


@pytest.mark.usefixtures("both_modes")
@pytest.mark.parametrize("shape", [(3, 3), (1, 5), (5, 3)])
@pytest.mark.parametrize(("border", "mode"), [("edge", "nearest"), ("reflect", "mirror")])
def test_weighted(shape, border, mode):
    weights = np.random.default_rng(shape).integers(0, 4, shape)
    expected = ndimage.generic_filter(
        SMALL, lambda window: statistics.median_high(window.repeat(weights.ravel())), shape, mode=mode
    )
    assert_array_equal(weighted_median_filter(SMALL, weights, border=border), expected)


def test_switched_replaces_only_outliers_whatever_the_unit():
    medians = median_filter(SMALL, 5)
    outlier = abs(SMALL - medians.astype(int)) > 0.3 * np.ptp(SMALL)
    assert 0 < outlier.mean() < 1
    assert_array_equal(switched_median_filter(SMALL, 5, 0.3), np.where(outlier, medians, SMALL))
    assert_array_equal(
        switched_median_filter(SMALL / 8 - 5, 5, 0.3), np.where(outlier, medians, SMALL) / 8 - 5
    )
    assert_array_equal(switched_median_filter(SMALL, 5, 0), medians)


@pytest.mark.parametrize("max_size", [3, 7])
def test_adaptive(max_size):
    def levels_a_and_b(samples):
        largest, middle = samples.reshape(max_size, max_size), max_size // 2
        for reach in range(1, middle + 1):
            window = largest[middle - reach : middle + reach + 1, middle - reach : middle + reach + 1]
            if window.min() < np.median(window) < window.max():
                z = largest[middle, middle]
                return z if window.min() < z < window.max() else np.median(window)
        return np.median(largest)

    noisy = np.where(BYTES[1, :9, :11] < 170, SMALL // 128 * 255, SMALL)
    assert_array_equal(
        adaptive_median_filter(noisy, max_size), ndimage.generic_filter(noisy, levels_a_and_b, max_size)
    )


def test_your_own_median_runs_in_the_filters_that_are_built_on_it():
    with use(median_filter, lambda image, size, **options: 0 * image):
        assert not switched_median_filter(SMALL, threshold=0).any()
        assert not adaptive_median_filter(SMALL).any()
    with use(median.median, lambda images, size: images // size):
        assert_array_equal(median_filter(SMALL, 5, border="reflect"), SMALL // 5)


@pytest.mark.parametrize(
    ("function", "arguments", "message"),
    [
        (median_filter, {"size": 4}, "must be odd"),
        (median_filter, {"size": 257}, "from 1 to 255"),
        (median_filter, {"size": 3.0}, "whole number"),
        (median_filter, {"border": "nearest"}, "border must be one of"),
        (median_filter, {"device": "gpu"}, "device must be"),
        (adaptive_median_filter, {"max_size": 1}, "max_size"),
        (switched_median_filter, {"threshold": 40}, "share of the image's range"),
        (weighted_median_filter, {"weights": np.ones((2, 3))}, "odd sides"),
        (weighted_median_filter, {"weights": [[0.5]]}, "whole numbers"),
        (weighted_median_filter, {"weights": [[1, -1, 1]]}, "whole numbers"),
        (weighted_median_filter, {"weights": [[0]]}, "sum of the weights"),
    ],
)
def test_bad_arguments(function, arguments, message):
    with pytest.raises(ValueError, match=message):
        function(SMALL, **arguments)
