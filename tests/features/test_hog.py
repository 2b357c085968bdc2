from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose
from skimage.feature import hog

from features import hog_descriptor
from scratchnet import check
from tests.oracles import texture


def noise(*shape):
    return np.random.default_rng(0).integers(0, 256, shape, np.uint8)


def votes_of_ramp(degrees, **arguments):
    """The shares of the bins in the middle block of a ramp that rises in this direction, anticlockwise."""
    y, x = np.indices((12, 12))
    ramp = x * np.cos(np.radians(degrees)) - y * np.sin(np.radians(degrees))
    return hog_descriptor(ramp * 1e9, 4, 1, norm="L1", **arguments).reshape(9, -1)[4]


def test_worked_examples():
    """Bins are 20° wide, with centres at 10°, 30°, ..."""
    one_hot = np.eye(9)
    assert_allclose(votes_of_ramp(19), 0.55 * one_hot[0] + 0.45 * one_hot[1], atol=1e-12)
    assert_allclose(votes_of_ramp(0), 0.5 * one_hot[0] + 0.5 * one_hot[8], atol=1e-12)
    assert_allclose(votes_of_ramp(19, interpolate=False), one_hot[0], atol=1e-12)
    assert_allclose(votes_of_ramp(21, interpolate=False), one_hot[1], atol=1e-12)
    assert_allclose(votes_of_ramp(210, interpolate=False), one_hot[1], atol=1e-12)
    assert_allclose(votes_of_ramp(210, interpolate=False, signed=True), one_hot[5], atol=1e-12)
    assert_allclose(votes_of_ramp(19, convention="skimage"), one_hot[8], atol=1e-12)


@pytest.mark.parametrize(
    ("shape", "settings"),
    [
        ((27, 35), {"cell": (8, 8)}),
        ((13, 141), {"cell": (6, 70)}),
        ((20, 22), {"cell": (3, 4), "block": (3, 2), "bins": 6, "signed": True}),
        ((20, 22), {"cell": (2, 2), "block": (4, 1), "bins": 1, "stride": (3, 2)}),
    ],
)
def test_equals_naive_loops(shape, settings):
    image = noise(*shape)
    assert_allclose(hog_descriptor(image, **settings), texture.matlab_hog(image, **settings), atol=1e-11)


@pytest.mark.parametrize("norm", ["L1", "L1-sqrt", "L2", "L2-Hys"])
@pytest.mark.parametrize(("cell", "block", "bins"), [((8, 8), (3, 3), 9), ((5, 7), (1, 2), 8)])
def test_equals_skimage(norm, cell, block, bins):
    image = noise(45, 150) // 16  # small gradients often lie exactly on an edge between bins
    ours = partial(hog_descriptor, cell=cell, block=block, bins=bins, norm=norm, convention="skimage")
    check.assert_agrees(lambda x: hog(x, bins, cell, block, norm), ours, inputs=[image], tolerance=1e-6)


def test_one_block_gives_the_papers_36_values():
    assert hog_descriptor(noise(33, 50), cell=(16, 25)).shape == (36,)


def test_8_bit_pixels_which_use_a_table_equal_floats():
    image = noise(40, 40)
    image[:20] = np.where(image[:20] < 128, 0, 255)  # the table's corners
    assert_allclose(hog_descriptor(image, signed=True), hog_descriptor(image * 1.0, signed=True), atol=1e-14)


def test_brightness_and_contrast_do_not_matter():
    image = noise(32, 32)
    assert_allclose(hog_descriptor(3.0 * image - 1000), hog_descriptor(image), atol=1e-6)


def test_a_blank_image_gives_zeros():
    assert not hog_descriptor(np.full((16, 16), 7, np.uint8)).any()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"cell": 9}, "one block of 18×18"),
        ({"cell": 0}, "cell must be"),
        ({"block": (2, 2, 2)}, "block must be"),
        ({"stride": 1.5}, "stride must be"),
        ({"bins": 0}, "bins must be"),
        ({"norm": "max"}, "norm must be"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(ValueError, match=message):
        hog_descriptor(noise(16, 16), **arguments)
