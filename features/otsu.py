"""Otsu's threshold: the grey level that best splits a histogram into a dark and a bright class.

A threshold t puts the levels up to t into class 0, and the others into class 1. With w the classes' shares of
the pixels and μ their mean levels, Otsu's t maximises the variance between the classes:

    σ²_B(t) = w₀ w₁ (μ₀ - μ₁)²

The total variance is fixed, so this also minimises the variance within the classes.

Source: N. Otsu, "A threshold selection method from gray-level histograms", IEEE Transactions on Systems, Man,
and Cybernetics 9(1), 1979.
"""

import numpy as np

from features.batch import Image, one_at_a_time
from features.histogram import exact_levels, histogram
from features.levels import quantize
from scratchnet.dispatch import definition
from scratchnet.kernels import jit


@definition  # lets `scratchnet.use` swap in your own version
@jit  # compiled by Numba, so plain loops are fast
def otsu(h: np.ndarray) -> int:
    """The best level t for the histogram `h`. Of equally good ones, the darkest that has any pixel."""
    n, total = 0.0, 0.0  # the number of pixels, and the sum of their levels
    for l in range(len(h)):
        n, total = n + h[l], total + l * h[l]
    best, largest, n0, total0 = 0, -1.0, 0.0, 0.0  # n0 and total0 are the same two sums for class 0
    for t in range(len(h)):
        if h[t] > 0:
            n0, total0 = n0 + h[t], total0 + t * h[t]  # level t joins class 0
            n1, total1 = n - n0, total - total0
            between = n0 * n1 * (total0 / n0 - total1 / n1) ** 2 if n1 > 0 else 0.0  # n² w₀ w₁ (μ₀ - μ₁)²
            if between > largest:
                best, largest = t, between
    return best


@definition
def otsu_threshold(image: Image, mask: Image | None = None) -> float | np.ndarray:
    """The t for which ``image > t`` best splits the pixels into a dark and a bright class.

    Integers are tried one by one, and floats at the centres of 256 bins, as in scikit-image.

    Parameters
    ----------
    image : array of shape (H, W) or (N, H, W)
    mask : array of shape (H, W) or (N, H, W), optional
        Only the pixels where it is true are counted.

    Returns
    -------
    float, or an array (N,) for a batch
        A constant image gives its value.

    References
    ----------
    N. Otsu, "A threshold selection method from gray-level histograms", IEEE Transactions on Systems, Man, and
    Cybernetics 9(1), 1979.

    Examples
    --------
    >>> import numpy as np
    >>> from features import otsu_threshold
    >>> image = np.array([[0, 1, 5, 7]], np.uint8)
    >>> (image > otsu_threshold(image)).tolist()
    [[False, False, True, True]]
    """
    thresholds = one_at_a_time(_threshold, image, mask)
    return np.array(thresholds) if type(thresholds) is list else thresholds


def _threshold(image: np.ndarray, mask: np.ndarray | None) -> float:
    pixels = image.ravel() if mask is None else image[mask]
    if not pixels.size:
        raise ValueError("the mask leaves no pixel to threshold")
    if exact := exact_levels(pixels):  # integers: each value is a level, and values[levels] = pixels
        values, levels = exact
    else:  # floats, or integers that span more than 16 bits: 256 bins
        low, high = float(pixels.min()), float(pixels.max())
        values = low + (np.arange(256) + 0.5) * (high - low) / 256
        levels = quantize(pixels[None, None], None, 256, None)
    return values[otsu(histogram(levels.ravel(), len(values)))]
