import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

from scratchnet.data import make_phantoms, resize, scale_to_bytes
from scratchnet.data.framing import Frame, find_head, prepare_scan, robust_range

HEADS = make_phantoms(patients=4, slices=1, size=160).images


def seen(image, spacing=None):
    return prepare_scan(image, spacing).framed(64).astype(float)


def with_hot_pixels(image, count, level):
    deep = image.astype(np.int32)
    deep.flat[np.random.default_rng(0).choice(image.size, count, replace=False)] = level
    return deep


def with_a_label(image):
    labelled = np.pad(image, 30)
    labelled[4:10, 4:24] = 255
    return labelled


def test_a_worked_example():
    image = np.zeros((20, 30), np.uint8)
    image[4:16, 10:18] = 50
    image[[4, 4, 15, 15], [10, 17, 10, 17]] = 0  # rounded corners
    assert find_head(image) == (slice(4, 16), slice(10, 18))
    assert prepare_scan(image).frame == Frame(top=4, left=8, height=12, width=12, shape=(20, 30))
    assert prepare_scan(image, spacing=(2, 0.5)).frame == Frame(4, -10, 12, 48, (20, 30))  # 24 mm each way


@pytest.mark.parametrize(
    "change",
    [
        lambda x: with_hot_pixels(x, 1, 65535),
        lambda x: with_hot_pixels(x, 20, 4095),
        lambda x: with_hot_pixels(x, 1, -30000),
        lambda x: np.pad(x, ((0, 0), (70, 70))),
        lambda x: np.pad(x, ((90, 0), (0, 20))),
        lambda x: np.pad(x, 3, constant_values=255),
        lambda x: np.pad(np.pad(x, 20), 5, constant_values=128),
        lambda x: np.pad((x - x.mean()) / x.std(), ((0, 0), (40, 40))),
        lambda x: np.pad(x.astype(np.int16), 150, constant_values=-2000),
        with_a_label,
        lambda x: x / 1e6 - 3,
        lambda x: x.astype(">u2") * 200,
        lambda x: np.asarray(Image.fromarray(x).resize((400, 400))),
    ],
)
def test_a_head_looks_the_same_however_it_was_saved(change):
    for head in HEADS:
        assert np.abs(seen(change(head)) - seen(head)).mean() < 8
    assert np.abs(seen(HEADS[0]) - seen(np.roll(HEADS[0], 40))).mean() > 30


def test_oblong_pixels_are_made_square():
    for head in HEADS:
        stretched = head.repeat(2, axis=1)
        assert np.abs(seen(stretched, (1.4, 0.7)) - seen(head, (1.4, 1.4))).mean() < 6
        assert np.abs(seen(stretched) - seen(head)).mean() > 30


def test_the_range_is_numpy_s_percentiles():
    pixels = np.random.default_rng(0).normal(size=(100, 100))
    assert robust_range(pixels) == tuple(np.percentile(pixels, [1, 99.9], method="nearest"))


def test_the_crown_of_a_head_is_not_blown_up():
    crown = np.uint8(90) * (np.hypot(*np.ogrid[-128:128, -128:128]) < 25)
    assert prepare_scan(crown).frame.height == 64
    assert prepare_scan(crown + np.random.default_rng(0).integers(0, 2, crown.shape)).frame.height == 128
    assert prepare_scan(crown, (2, 2)).frame.height == 60


@pytest.mark.parametrize("shape", [(1, 1), (1, 500), (2, 2), (9, 300)])
@pytest.mark.parametrize("dtype", [bool, np.uint8, np.float16])
def test_blank_and_tiny_images(shape, dtype):
    assert not prepare_scan(np.ones(shape, dtype)).framed(8).any()
    noise = np.random.default_rng(0).integers(0, 2, shape).astype(dtype)
    assert prepare_scan(noise).framed(8).shape == (8, 8)


def test_pasting_undoes_cutting_also_beyond_the_edge():
    image, frame = np.arange(1, 21).reshape(4, 5), Frame(-1, 3, 3, 4, (4, 5))
    assert frame.cut(image).tolist() == [[0, 0, 0, 0], [4, 5, 0, 0], [9, 10, 0, 0]]
    assert_array_equal(frame.paste(frame.cut(image)), image * np.isin(image, [4, 5, 9, 10]))


def test_the_papers_preparation_is_the_whole_image_from_minimum_to_maximum():
    image = with_hot_pixels(HEADS[0], 1, 999)
    assert_array_equal(prepare_scan(image, (1, 2), "whole").framed(48), resize(scale_to_bytes(image), 48))
