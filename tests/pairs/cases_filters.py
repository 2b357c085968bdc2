"""Median filters, CLAHE and fuzzy c-means."""

import numpy as np

from features import (
    adaptive_median_filter,
    equalize_clahe,
    fcm,
    fuzzy_cmeans,
    fuzzy_cmeans_rows,
    median_filter,
    weighted_median_filter,
)


def images_of_bytes(rng, widest=150):
    return rng.integers(0, 256, (2, rng.integers(1, 30), rng.integers(5, widest)), np.uint8)


def case_median_by_sorting_network(rng):
    images = images_of_bytes(rng)
    return [
        *(median_filter(images, size) for size in (1, 3, 5)),
        median_filter(images // 64 - 1.5, 5, border="reflect"),
        median_filter(images[0, :2, :3], 3),
        adaptive_median_filter(np.where(images < 170, images % 2 * 255, images), 5),
    ]


def case_median_by_sliding_histograms(rng):
    images = images_of_bytes(rng)
    return [median_filter(images, 11), median_filter(images // 128 * 255, 31, border="constant")]


def case_median_by_binary_search(rng):
    images = images_of_bytes(rng, 40)
    return [
        median_filter(rng.normal(size=images.shape), 11),
        weighted_median_filter(images, rng.integers(0, 4, (3, 5))),
        weighted_median_filter(images.astype(np.int16) * 250 - 30000, [[1, 2, 1]], border="symmetric"),
    ]


def case_clahe(rng):
    images = images_of_bytes(rng) // 3
    mask = rng.random(images.shape) < np.linspace(-1, 2, images.shape[2])  # empty, partial and full tiles
    return [
        equalize_clahe(images),
        equalize_clahe(images, None, 1),
        equalize_clahe(images, 3, (2, 5), mask, bins=100),
        equalize_clahe(images + rng.random(images.shape), 1.5, (3, 2), mask),
    ]


def case_fcm_of_an_image(rng):
    image = images_of_bytes(rng)[0]
    of_bytes = fuzzy_cmeans(image, 3, mask=image > 9, tolerance=0, max_iterations=9)
    of_floats = fuzzy_cmeans(image + rng.random(image.shape), 4, 1.5, tolerance=1e-3)
    return [*vars(of_bytes).values(), *vars(of_floats).values()]


def case_fcm_of_rows(rng):
    """The larger has enough points for threads. k-means++ starts each centre on a point."""
    settings = {"tolerance": 0, "max_iterations": 3}
    few = fuzzy_cmeans_rows(rng.normal(size=(41, 2)), 3, 1.001, **settings)
    many = fuzzy_cmeans_rows(rng.normal(size=(3001, 3)), 4, **settings)
    return [*vars(few).values(), *vars(many).values()]


def case_fcm_with_a_centre_that_no_point_belongs_to(rng):
    x = rng.normal(size=(50, 1))
    return fcm.update(x, rng.random(50), np.array([[-1.0], [1.0], [1e6]]), 1.001)
