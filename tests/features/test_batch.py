import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from features import batch, glcm_features, glcm_matrix, hog_descriptor, lbp_codes, lbp_histogram
from features.batch import pad

FUNCTIONS = [glcm_matrix, glcm_features, lbp_codes, lbp_histogram, hog_descriptor]
IMAGES = np.random.default_rng(0).integers(0, 256, (5, 40, 24), np.uint8)


@pytest.mark.parametrize("function", FUNCTIONS)
def test_a_batch_in_parts_equals_its_images_and_is_not_changed(function, monkeypatch):
    monkeypatch.setitem(batch.PART_BYTES, "cpu", 11 * IMAGES[0].size)
    images = IMAGES.copy()
    assert_allclose(function(images), [function(image) for image in images], rtol=1e-13)
    assert_array_equal(images, IMAGES)


@pytest.mark.parametrize("function", [glcm_matrix, glcm_features, lbp_histogram])
def test_masks_go_with_their_images_or_are_shared(function):
    masks = IMAGES[::-1] // 128 * 255
    assert_allclose(function(IMAGES, mask=masks)[3], function(IMAGES[3], mask=masks[3] > 0), rtol=1e-13)
    assert_allclose(function(IMAGES, mask=masks[0])[3], function(IMAGES[3], mask=masks[0]), rtol=1e-13)


@pytest.mark.parametrize("function", FUNCTIONS)
def test_memory_order_and_byte_order_do_not_matter(function):
    image = IMAGES[0] - 100.0
    for copy in (np.asfortranarray(image), image.astype(">f8"), image.astype(np.longdouble), image.tolist()):
        assert_array_equal(function(copy), function(image))


@pytest.mark.parametrize("dtype", [np.int16, np.float16])
def test_dtype_does_not_matter(dtype):
    image = IMAGES[0] - 100.0
    assert_array_equal(glcm_matrix(image.astype(dtype)), glcm_matrix(image))
    assert_array_equal(lbp_codes(image.astype(dtype)), lbp_codes(image))


def test_an_image_large_enough_for_threads():
    image = np.tile(IMAGES[0], (batch.LARGE // IMAGES[0].size + 1, 1))
    level = image // 32
    expected = np.bincount((8 * level[:, :-1] + level[:, 1:]).ravel())
    assert_array_equal(glcm_matrix(image).ravel(), expected)
    assert_array_equal(lbp_codes(image)[-79:-41], lbp_codes(IMAGES[0])[1:-1])


@pytest.mark.parametrize("border", ["constant", "edge", "reflect"])
def test_pad_equals_numpy(border):
    assert_array_equal(pad(IMAGES, 3, border), np.pad(IMAGES, [(0, 0), (3, 3), (3, 3)], border))


@pytest.mark.parametrize("function", FUNCTIONS)
@pytest.mark.parametrize(
    ("image", "message"),
    [
        (np.zeros(30), "must have the shape"),
        (np.zeros((0, 30)), "some pixels"),
        (np.zeros((30, 30, 3)), "colour"),
        (np.zeros((30, 30), complex), "real numbers"),
        ("scan.png", "real numbers"),
        ([np.zeros((30, 30)), np.zeros((20, 20))], "one size"),
        (np.where(np.eye(30), np.nan, 1), "image holds NaN"),
        (np.stack([np.eye(30), np.full((30, 30), -np.inf)]), "image 1 holds NaN or infinite"),
        (np.full((30, 30), 1e200), "beyond"),
        (np.broadcast_to(np.uint8(0), (1 << 15, 1 << 15)), "fewer than"),
    ],
)
def test_bad_images(function, image, message):
    with pytest.raises(ValueError, match=message):
        function(image)


@pytest.mark.parametrize("function", [glcm_matrix, glcm_features, lbp_histogram])
@pytest.mark.parametrize(
    ("mask", "message"),
    [
        (np.ones((24, 40)), "mask has the shape"),
        (np.zeros((40, 24)), "mask leaves no"),
        (IMAGES * np.nan, "NaN"),
    ],
)
def test_bad_masks(function, mask, message):
    with pytest.raises(ValueError, match=message):
        function(IMAGES, mask=mask)


def test_an_unknown_device_is_refused():
    with pytest.raises(ValueError, match="device must be"):
        lbp_histogram(IMAGES, device="gpu")
