import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from skimage.filters import threshold_otsu
from skimage.segmentation import flood

from features import (
    brain_mask,
    crop_to_head,
    find_tumour,
    grow_region,
    head_box,
    median_filter,
    otsu_threshold,
)
from features.skull import best_contour
from scratchnet import use
from scratchnet.data import make_phantoms

PHANTOMS = make_phantoms(patients=8, slices=1, size=128, seed=5)
SCAN, BRAIN = PHANTOMS.images[0], PHANTOMS.brains[0]


def dice(found, truth):
    return 2 * (found & truth).sum((-2, -1)) / (found.sum((-2, -1)) + truth.sum((-2, -1)))


def test_otsu_worked_example():
    """w₀ w₁ (μ₀ - μ₁)² is 3 (13/3)² = 56 after 0, 4 · 5.5² = 121 after 1, and 3 · 5² = 75 after 5."""
    assert otsu_threshold(np.array([[0, 1, 5, 7]], np.uint8)) == 1
    assert otsu_threshold(np.full((3, 3), -2.5)) == -2.5


@pytest.mark.parametrize(
    "image", [SCAN, SCAN.astype(np.int16) * 200 - 30000, (SCAN - 128).view("i1"), np.sqrt(SCAN / 1)]
)
def test_otsu_equals_scikit_image(image):
    assert_allclose(otsu_threshold(image), threshold_otsu(image))
    assert_allclose(otsu_threshold(image, BRAIN), threshold_otsu(image[BRAIN]))


def opencv_box(image):
    bright = cv2.threshold(cv2.GaussianBlur(image, (5, 5), 0), 45, 255, cv2.THRESH_BINARY)[1]
    opened = cv2.dilate(cv2.erode(bright, None, iterations=2), None, iterations=2)
    outlines, _ = cv2.findContours(opened, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    x, y = max(outlines, key=cv2.contourArea)[:, 0].T
    return slice(y.min(), y.max()), slice(x.min(), x.max())


def test_the_crop_equals_the_opencv_recipe():
    for image in [*PHANTOMS.images, SCAN[20:, 30:].copy()]:
        image = image.copy()
        image[-9:, -9:] = 255  # a label in the corner
        assert head_box(image) == head_box(image / 255, value_range=(0, 1)) == opencv_box(image)
        assert_array_equal(crop_to_head(image), image[opencv_box(image)])


def test_a_mask_can_be_cropped_too():
    assert head_box(BRAIN) == opencv_box(BRAIN * np.uint8(255))


def test_a_scan_with_no_head_is_not_cropped():
    images = np.stack([SCAN // 8, SCAN])
    assert head_box(images) == [None, head_box(SCAN)]
    assert_array_equal(crop_to_head(images)[0], images[0])


@pytest.mark.parametrize("neighbors", [4, 8])
def test_growth_equals_scikit_image(neighbors):
    for seed in [(0, 0), (80, 50), (64, 64)]:
        expected = flood(SCAN / 1, seed, tolerance=4, connectivity=neighbors // 4)
        assert_array_equal(grow_region(SCAN, seed, 4, neighbors=neighbors), expected)


def test_growth_stops_at_the_mask():
    image, mask = np.array([[5, 6, 5, 5, 9]], np.uint8), np.array([[1, 1, 0, 1, 1]])
    assert grow_region(image, (0, 0), 1).tolist() == [[1, 1, 1, 1, 0]]
    assert grow_region(image, (0, 0), 1, mask).tolist() == [[1, 1, 0, 0, 0]]
    for seed, message in [((0, 2), "outside the mask"), ((0, 5), "seed's column"), (3, "row, column")]:
        with pytest.raises(ValueError, match=message):
            grow_region(image, seed, 1, mask)


@pytest.mark.parametrize("size", [64, 128, 401])
def test_the_brain_of_phantoms_with_its_tumours(size):
    phantoms = make_phantoms(patients=4, slices=1, size=size, seed=5)
    found = brain_mask(phantoms.images)
    assert dice(found, phantoms.brains).min() > 0.97
    assert found[phantoms.masks].mean() > 0.99


def test_the_contour_ignores_a_lone_outlier_unless_it_may_bend():
    scores = np.zeros((12, 9))
    scores[:, 3], scores[5, 7] = 1, 4
    assert best_contour(scores, 1.0).tolist() == [3] * 12
    assert best_contour(scores, 0.1).tolist() == [3] * 5 + [7] + [3] * 6


def test_the_brain_in_any_unit_place_and_background():
    head = np.hypot(*np.ogrid[-1.03:1.03:128j, -1.2:1.2:128j]) < 1
    assert dice(brain_mask(SCAN / 50 - 3), brain_mask(SCAN)) > 0.999
    assert dice(brain_mask(np.pad(SCAN, [(90, 0), (5, 40)])), np.pad(BRAIN, [(90, 0), (5, 40)])) > 0.97
    assert dice(brain_mask(SCAN * head), BRAIN) > 0.97
    assert dice(brain_mask(np.pad(SCAN, 1, constant_values=255)), np.pad(BRAIN, 1)) > 0.97


def test_a_stripped_scan_is_left_as_it_is():
    lobes = BRAIN & (abs(np.arange(128) - 75) > 4)
    for brain in (BRAIN, lobes):
        assert_array_equal(brain_mask(SCAN * brain), brain)
        assert_array_equal(brain_mask((SCAN - 120.5) * brain), brain)  # z-scored, so the background is grey
    assert_array_equal(brain_mask(PHANTOMS.images * brain_mask(PHANTOMS.images)), brain_mask(PHANTOMS.images))
    noise = np.random.default_rng(0).integers(0, 4, SCAN.shape, np.uint8)
    assert dice(brain_mask(SCAN * BRAIN + noise), BRAIN) > 0.97


def test_the_tumour_finder_on_phantoms():
    with_tumour = PHANTOMS.masks.any(axis=(1, 2))
    findings = find_tumour(median_filter(PHANTOMS.images[with_tumour]))
    for found, truth in zip(findings, PHANTOMS.masks[with_tumour], strict=True):
        assert truth[found.seed]
        assert found.mask[found.seed]
        assert (found.labels[0, 0], found.labels[found.seed]) == (-1, 3)
    assert dice(np.array([found.mask for found in findings]), PHANTOMS.masks[with_tumour]).mean() > 0.8


def test_the_circle_with_more_edges_wins():
    r, c = np.ogrid[:128, :128]
    image = 100 + np.random.default_rng(0).normal(0, 2, (128, 128))
    image[(np.hypot(r - 64, c - 35) < 12) | (np.hypot(r - 64, c - 95) < 10)] += 100
    image[(abs(np.hypot(r - 64, c - 95) - 16) < 2)] -= 90  # a dark ring around the smaller one
    found = find_tumour(image, np.ones_like(image), clusters=3)
    assert_allclose(found.circle[:2], (64, 95), atol=1)
    assert dice(found.mask, np.hypot(r - 64, c - 95) < 10) > 0.95


def test_the_tumour_finder_runs_your_own_steps():
    with use(brain_mask, lambda image: np.zeros(image.shape, bool)):
        assert find_tumour(SCAN).seed is None
    with use(grow_region, lambda image, seed, tolerance, mask: mask):
        assert_array_equal(find_tumour(SCAN, BRAIN).mask, BRAIN)


def test_nothing_is_found_in_a_blank_slice_or_an_empty_brain():
    assert not brain_mask(0 * SCAN + 7).any()
    for found in (find_tumour(0 * SCAN), find_tumour(SCAN, 0 * BRAIN)):
        assert (found.mask.any(), found.circle, found.seed) == (False, None, None)
