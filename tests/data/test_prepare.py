import numpy as np
import pytest

from scratchnet.data import InputError, resize, scale_to_bytes, thumbnail


def test_worked_example():
    assert scale_to_bytes(np.array([[-10, 0], [10, 30]])).tolist() == [[0, 64], [128, 255]]


def test_a_constant_scan_is_black():
    assert not scale_to_bytes(np.full((3, 3), 7.5)).any()


def test_every_range_of_8_bit_values_scales_like_its_deeper_copies():
    for top in range(1, 256):
        image = np.arange(top + 1, dtype=np.uint8)[None]
        expected = (510 * image.astype(int) + top) // (2 * top)  # exact, with halves rounded up
        wide = image.astype(np.uint16)
        exact = (image, wide * 16, wide * 257, (wide * 16).astype(">u2"), image / np.float32(255) - 1)
        for copy in exact:
            np.testing.assert_array_equal(scale_to_bytes(copy), expected)


@pytest.mark.parametrize("values", [range(4096), [0, 100, 130, 1000], [-32768, 5, 32767], [0, 16, 33]])
def test_a_deep_scan_follows_the_formula(values):
    image = np.array([values], np.int16)
    np.testing.assert_array_equal(scale_to_bytes(image), scale_to_bytes(image.astype(float)))


def test_memory_order_does_not_matter():
    image = np.random.default_rng(0).integers(0, 200, (5, 7), np.uint8)
    np.testing.assert_array_equal(scale_to_bytes(image.T[::-1]), scale_to_bytes(image).T[::-1])


@pytest.mark.parametrize(
    "image", [np.array([[0, np.nan]]), np.array([[0, np.inf]]), np.zeros((0, 3)), np.ones((2, 2), complex)]
)
def test_refusals(image):
    with pytest.raises(InputError):
        scale_to_bytes(image)


def test_resize_averages_blocks_and_stretches():
    image = np.random.default_rng(0).integers(0, 256, (8, 12), np.uint8)
    assert np.abs(resize(image, 4) - image.reshape(4, 2, 4, 3).mean(axis=(1, 3))).max() <= 0.5
    assert resize(np.array([[0, 200]], np.uint8), 4).tolist() == [[0, 50, 150, 200]] * 4
    for dtype in (np.uint16, np.int64, np.float16, ">i2"):
        assert resize(np.array([[0, 2]], dtype), 4).tolist() == [[0, 0.5, 1.5, 2]] * 4
    with pytest.raises(ValueError, match="one scan"):
        resize(np.zeros((2, 5, 3), np.uint8), 4)


@pytest.mark.parametrize("shape", [(64, 96), (45, 201), (1, 7)])
def test_a_thumbnail_averages_equal_areas(shape):
    image = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    enlarged = scale_to_bytes(image).repeat(32, 0).repeat(32, 1)
    expected = enlarged.reshape(32, shape[0], 32, shape[1]).mean(axis=(1, 3))
    assert np.abs(thumbnail(image) - expected).max() <= 0.5


def test_thumbnails_of_deeper_copies_are_the_same():
    image = np.random.default_rng(0).integers(0, 256, (64, 64), np.uint8)
    for copy in (image.astype(np.uint16) * 16, image / 255):
        np.testing.assert_array_equal(thumbnail(copy), thumbnail(image))
    for wrong in (image[:0], image[None]):
        with pytest.raises(ValueError, match="2-D"):
            thumbnail(wrong)


@pytest.mark.parametrize("hot", [4095, 65535])
def test_a_hot_pixel_does_not_darken_the_thumbnail(hot):
    image = np.random.default_rng(0).integers(0, 256, (32, 32)).repeat(4, 0).repeat(4, 1).astype(np.uint16)
    spoilt = image.copy()
    spoilt[0, 0] = hot
    assert np.abs(thumbnail(spoilt).astype(int) - thumbnail(image)).ravel()[1:].max() == 0


@pytest.mark.parametrize("function", [scale_to_bytes, thumbnail, lambda image: resize(image, 4)])
def test_masked_pixels_are_refused(function):
    with pytest.raises(ValueError, match="masked"):
        function(np.ma.masked_equal(np.eye(8, dtype=np.uint8), 1))
