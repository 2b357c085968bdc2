"""The definitions of the filters and of fuzzy c-means, in the plainest loops."""

import numpy as np


def window_at(image, r, c, shape, border):
    down, across = shape[0] // 2, shape[1] // 2
    return np.pad(image, [(down, down), (across, across)], border)[r : r + shape[0], c : c + shape[1]]


def weighted_median(image, weights, border="edge"):
    out = np.empty_like(image)
    for r, c in np.ndindex(image.shape):
        samples = np.sort(window_at(image, r, c, weights.shape, border).ravel().repeat(weights.ravel()))
        out[r, c] = samples[len(samples) // 2]
    return out


def adaptive_median(image, max_size):
    out = np.empty_like(image)
    for r, c in np.ndindex(image.shape):
        for size in range(3, max_size + 1, 2):
            window = window_at(image, r, c, (size, size), "symmetric")
            out[r, c] = median = np.median(window)
            if window.min() < median < window.max():
                if window.min() < image[r, c] < window.max():
                    out[r, c] = image[r, c]
                break
    return out


def fuzzy_cmeans(rows, centres, m, rounds):
    """The centres after `rounds`, and the memberships (rows, clusters) that go with them."""

    def memberships():
        d = np.linalg.norm(rows[:, None] - centres, axis=2)
        return 1 / ((d[:, :, None] / d[:, None, :]) ** (2 / (m - 1))).sum(axis=2)

    for _ in range(rounds):
        weights = memberships().T ** m
        centres = weights @ rows / weights.sum(axis=1, keepdims=True)
    return centres, memberships()
