"""GLCM, LBP and HOG."""

import numpy as np

from features import glcm_features, glcm_matrix, hog_descriptor, lbp_codes, lbp_histogram
from scratchnet.kernels import to_device


def scans(large, shape=(40, 250, 301)):
    """Noise in a few grey values on black, so that ties and crowded bins abound."""
    images = np.random.default_rng(0).integers(0, 6, shape if large else (2, 6, 7), np.uint8) * 51
    images[:, :, : images.shape[2] // 3] = 0
    return images


def case_texture_of_one_upload(device, large):
    images = to_device(scans(large), device)
    half = images.shape[1] // 2, images.shape[2] // 2
    features = glcm_features(images)
    return [*features.T, lbp_histogram(images), hog_descriptor(images, half)]


def case_texture_in_masks(device, large):
    images = scans(large) / 7 - 3
    masks = np.random.default_rng(1).random(images.shape) < 0.8
    features = glcm_features(images, mask=masks, device=device)
    return [*features.T, lbp_histogram(images, mask=masks, convention="skimage", device=device)]


def case_glcm_of_many_levels(device, large):
    image = scans(large, (1, 1000, 700))[0]
    return [glcm_matrix(image, [(-1, 1), (2, 0)], levels, device=device) for levels in (5, 256)]


def case_lbp_codes(device, large):
    images = scans(large)
    return [
        lbp_codes(images, device=device),
        lbp_codes(images / 255, device=device),
        lbp_codes(images, 12, 1.5, rotation_invariant=True, device=device),
    ]


def case_hog_of_small_cells(device, large):
    images, cell = scans(large), 8 if large else 2
    return [
        hog_descriptor(images, cell, device=device),
        hog_descriptor(images, cell, bins=8, signed=True, convention="skimage", device=device),
    ]
