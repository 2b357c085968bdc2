from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose
from skimage.feature import hog

from features import hog_descriptor
from scratchnet import check

pytestmark = pytest.mark.usefixtures("both_modes")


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


def test_a_vote_is_shared_among_cells_under_a_gaussian():
    """A bright pixel gives its four neighbours a gradient of 1. Cells of 4×4 have centres at 2 and 6."""
    image = np.zeros((8, 8), np.uint8)
    image[2, 4] = 1
    centres = np.arange(8) + 0.5
    gaussian = np.exp(-((centres - 4) ** 2) / (2 * 4**2))
    weights = np.array([[5, 7, 7, 5, 3, 1, 0, 0], [0, 0, 1, 3, 5, 7, 7, 5]]) / 8 * gaussian / gaussian.sum()
    expected = np.zeros((2, 2, 4))  # MATLAB's order: the cell's column, its row, the bin
    for (y, x), bins in {(2, 3): [3, 0], (3, 4): [0, 1], (2, 5): [1, 2], (1, 4): [2, 3]}.items():
        expected[..., bins] += np.outer(weights[:, x], weights[:, y])[..., None] / 2
    assert_allclose(hog_descriptor(image, 4, bins=4, signed=True, norm=None), expected.ravel(), atol=1e-14)


def test_matlabs_blocks_run_down_the_columns_and_its_border_is_one_sided():
    image = np.zeros((8, 12), np.uint8)
    image[7] = 9
    image[:, 11] += 4
    blocks = hog_descriptor(image, 4, 1, 1, norm=None, interpolate=False)
    corner = (4 * 9 + 4 * 4 + 4 * np.hypot(9, 4)) / 16  # two rows and two columns of a cell see a step
    assert_allclose(blocks, [0, 9 / 2, 0, 9 / 2, 4 / 2, corner])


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
