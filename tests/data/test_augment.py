import numpy as np
import pytest
from scipy import ndimage

from scratchnet.data import Augment

OFF = {"flip": False, "rotate": 0, "scale": 0, "shift": 0, "intensity": 0}


def rng(seed=0):
    return np.random.default_rng(seed)


def test_image_and_mask_move_together_and_labels_stay():
    masks = np.zeros((20, 31, 45), np.uint8)
    masks[:, 8:16, 10:22] = 4
    augment = Augment(rotate=40, scale=0.2, shift=0.1, intensity=0, flip_vertical=True)
    (images,), (moved, labels) = augment((masks[:, None] / 4,), (masks, np.arange(20)), rng())
    assert (moved.dtype, set(moved.flat), labels.tolist()) == (np.uint8, {0, 4}, [*range(20)])
    assert images[:, 0][moved == 4].min() >= 0.25  # the nearest of four pixels has at least a quarter's say
    assert images[:, 0][moved == 0].max() <= 0.75
    assert len({mask.tobytes() for mask in moved}) == 20


def test_the_warp_is_scipys():
    images, augment = rng().random((5, 14, 9)), Augment(rotate=180, scale=0.3, shift=0.2, intensity=0)
    for order, moved in zip((1, 0), augment(images, images, rng()), strict=True):
        for image, matrix, result in zip(images, augment._draw_maps(5, (14, 9), rng()), moved, strict=True):
            np.testing.assert_allclose(
                result, ndimage.affine_transform(image, matrix, order=order, mode="nearest")
            )


def test_each_amount_has_its_stated_unit():
    rows, columns = np.mgrid[-20:21, -30:31].astype(float)
    places = np.broadcast_to([rows, columns], (200, 2, 41, 61))

    def sources(**amount):
        """Where the centre, and the pixel 10 to its right, were taken from."""
        moved = Augment(**OFF | amount)(places, generator=rng())
        return moved[:, :, 20, 30], moved[:, :, 20, 40]

    np.testing.assert_allclose(np.abs(sources(shift=0.1)[0]).max(axis=0), (4.1, 6.1), rtol=0.03)
    centre, right = sources(rotate=30)
    np.testing.assert_allclose(centre, 0, atol=1e-9)
    np.testing.assert_allclose(np.hypot(*right.T), 10)
    assert np.degrees(np.abs(np.arctan2(*right.T))).max() == pytest.approx(30, rel=0.03)
    assert np.abs(10 / sources(scale=0.2)[1][:, 1] - 1).max() == pytest.approx(0.2, rel=0.03)
    assert (sources(flip=True)[1][:, 1] == -10).mean() == pytest.approx(0.5, abs=0.1)


def test_nothing_changes_when_all_is_off_and_intensity_spares_the_mask():
    image = rng().integers(0, 4096, (5, 7)).astype(">u2")
    np.testing.assert_array_equal(Augment(**OFF)(image), image.astype(np.float32), strict=True)
    brighter, mask = Augment(**OFF | {"intensity": 0.2})(image, image > 2000, rng())
    np.testing.assert_array_equal(mask, image > 2000, strict=True)
    assert 0 < np.abs(brighter - image).max() < 0.4 * 4096
    assert np.corrcoef(brighter.flat, image.flat)[0, 1] == pytest.approx(1)


def test_bad_input_is_named():
    with pytest.raises(ValueError, match=r"\(2, 4, 5\) cannot move .* \(2, 4, 4\)"):
        Augment()(np.zeros((2, 4, 4)), np.zeros((2, 4, 5)))
    with pytest.raises(ValueError, match=r"not \(4,\)"):
        Augment()(np.zeros(4))
    with pytest.raises(ValueError, match="scale"):
        Augment(scale=1.1)
