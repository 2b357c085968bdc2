"""Medians, CLAHE, the wavelet transform and fuzzy c-means."""

import numpy as np

from features import (
    dwt2,
    equalize_clahe,
    fuzzy_cmeans,
    fuzzy_cmeans_rows,
    idwt2,
    median_filter,
    weighted_median_filter,
)
from scratchnet.kernels import to_device


def scans(large, tiny=(1, 5, 6)):
    return np.random.default_rng(0).integers(0, 256, (3, 301, 270) if large else tiny, np.uint8)


def case_toolbox_median_networks(device, large):
    images = scans(large)
    return [
        median_filter(to_device(images, device), 3),
        median_filter(images - 99.5, 9 if large else 3, device=device),
    ]


def case_toolbox_median_counting(device, large):
    images = scans(large, (1, 1, 3))
    return [median_filter(images, 11, device=device), weighted_median_filter(images / 3, device=device)]


def case_toolbox_clahe(device, large):
    """CUDA fuses a·b + c, which can tip a half the other way. So results are compared to within one level."""
    images, settings = scans(large, (1, 7, 6)), {"tiles": 8 if large else 2, "bins": 256 if large else 8}
    results = [
        equalize_clahe(images, device=device, **settings),
        equalize_clahe(images * np.uint16(257), mask=images > 60, device=device, **settings),
    ]
    return [np.append(result.astype(np.float32), np.float32(1 << 14)) for result in results]


def case_toolbox_dwt(device, large):
    images = scans(large)
    plain = dwt2(images, "db2", "zero", device=device)
    wrapped = dwt2(images.astype(np.float32), "db4" if large else "db2", "periodization", device=device)
    return [*plain, *wrapped, idwt2(plain, device=device), idwt2(wrapped, device=device)]


def case_toolbox_fcm(device, large):
    image, rounds = scans(large)[0], {"tolerance": 0, "max_iterations": 20 if large else 2, "device": device}
    of_image = fuzzy_cmeans(image / 3, 2, **rounds)
    rows = image.reshape(-1, 3) + 400.0 * (np.arange(image.size // 3) % 3)[:, None]
    of_rows = fuzzy_cmeans_rows(rows, 3, m=1.5, start=rows[:3], **rounds)
    return [of_image.centers, of_image.memberships, of_rows.centers, of_rows.memberships, of_rows.labels]
