"""GLCM, LBP and HOG straight from their definitions, a pixel at a time."""

import itertools
import math

import numpy as np
from scipy import stats


def glcm(image, offsets, levels, low, high, mask=None, symmetric=False):
    mask = np.ones(image.shape, bool) if mask is None else mask
    level = np.clip(np.floor(levels * (image.astype(float) - low) / (high - low)), 0, levels - 1).astype(int)
    counts = np.zeros((len(offsets), levels, levels), int)
    for (k, (dr, dc)), (r, c) in itertools.product(enumerate(offsets), np.ndindex(image.shape)):
        if (
            0 <= r + dr < image.shape[0]
            and 0 <= c + dc < image.shape[1]
            and mask[r, c]
            and mask[r + dr, c + dc]
        ):
            counts[k, level[r, c], level[r + dr, c + dc]] += 1
            counts[k, level[r + dr, c + dc], level[r, c]] += symmetric
    return counts


def glcm_25(counts):
    """Each feature as a sum over the whole matrix, with levels from 1."""
    L, p = len(counts), counts / counts.sum()
    i, j = np.indices(p.shape) + 1
    px, py, mx, my, gap = p.sum(1), p.sum(0), (p * i).sum(), (p * j).sum(), abs(i - j)
    H = stats.entropy
    hxy, seen = H(p.ravel()), p > 0
    hxy1, hxy2 = -(p[seen] * np.log(np.outer(px, py)[seen])).sum(), H(np.outer(px, py).ravel())
    used = p[px > 0][:, py > 0]
    Q = (used / px[px > 0, None]) @ (used / py[py > 0]).T  # Haralick's matrix for his 14th feature

    def E(values):
        return (p * values).sum()

    return {
        "autocorrelation": E(i * j),
        "contrast": E(gap**2),
        "correlation": E((i - mx) * (j - my)) / math.sqrt(E((i - mx) ** 2) * E((j - my) ** 2)),
        "cluster_prominence": E((i + j - mx - my) ** 4),
        "cluster_shade": E((i + j - mx - my) ** 3),
        "dissimilarity": E(gap),
        "energy": E(p),
        "entropy": hxy,
        "homogeneity": E(1 / (1 + gap)),
        "inverse_difference_moment": E(1 / (1 + gap**2)),
        "maximum_probability": p.max(),
        "variance": E((i - mx) ** 2),
        "sum_average": E(i + j),
        "sum_variance": E((i + j - E(i + j)) ** 2),
        "sum_entropy": H([E(i + j == k) for k in range(2 * L + 1)]),
        "difference_variance": E((gap - E(gap)) ** 2),
        "difference_entropy": H([E(gap == k) for k in range(L)]),
        "information_correlation_1": (hxy - hxy1) / max(H(px), H(py)),
        "information_correlation_2": math.sqrt(1 - math.exp(-2 * (hxy2 - hxy))),
        "inverse_difference_normalized": E(1 / (1 + gap / L)),
        "inverse_difference_moment_normalized": E(1 / (1 + gap**2 / L**2)),
        "mean": mx,
        "marginal_entropy": H(px),
        "inverse_variance": (p[gap > 0] / gap[gap > 0] ** 2).sum(),
        "maximal_correlation": math.sqrt(np.sort(np.linalg.eigvals(Q).real)[-2]),
    }


def pixel_statistics(image, low, high, mask=None):
    mask = np.ones(image.shape, bool) if mask is None else mask
    image = image.astype(float)
    pixels = image[mask]
    columns = [column[inside] for column, inside in zip(image.T, mask.T, strict=True) if inside.any()]
    return {
        "mean": pixels.mean(),
        "standard_deviation": pixels.std(ddof=1),
        "entropy": stats.entropy(np.histogram(pixels, 256, (low, high))[0], base=2),
        "rms": np.mean([math.sqrt(np.mean(column**2)) for column in columns]),
        "variance": np.mean([column.var(ddof=1) if len(column) > 1 else 0 for column in columns]),
        "smoothness": 1 - 1 / (1 + pixels.sum()),
        "kurtosis": stats.kurtosis(pixels, fisher=False),
        "skewness": stats.skew(pixels),
        "idm": sum(image[r, c] / (1 + (r - c) ** 2) for r, c in np.argwhere(mask)),
    }


def lbp_bits(image, P, R, border):
    """(H, W, P) comparisons. `border` is a mode of numpy.pad."""
    frame = math.ceil(R) + 1
    padded, bits = np.pad(image.astype(float), frame, border), np.zeros((*image.shape, P), int)
    for r, c, p in np.ndindex(bits.shape):
        y, x = r + frame - R * math.sin(2 * math.pi * p / P), c + frame + R * math.cos(2 * math.pi * p / P)
        top, left = math.floor(y), math.floor(x)
        square = padded[top : top + 2, left : left + 2]
        sample = np.array([top + 1 - y, y - top]) @ square @ np.array([left + 1 - x, x - left])
        bits[r, c, p] = sample >= image[r, c] - 1e-9
    return bits


def lbp_label(bits, uniform, rotation_invariant):
    """MATLAB's label of one pattern."""
    bits = [int(bit) for bit in bits]
    P, ones = len(bits), sum(bits)
    turns = [sum(bit << p for p, bit in enumerate(bits[k:] + bits[:k])) for k in range(P)]
    if not uniform:
        return min(turns) if rotation_invariant else turns[0]
    if sum(bits[p] != bits[p - 1] for p in range(P)) > 2:
        return P + 1 if rotation_invariant else P * (P - 1) + 2
    if rotation_invariant or ones == 0:
        return ones
    return 1 + P * (ones - 1) + turns.index(min(turns))


def matlab_lbp_histogram(image, P=8, R=1, mask=None):
    (H, W), bits, frame = image.shape, lbp_bits(image, P, R, "edge"), math.ceil(R)
    histogram = np.zeros(P * (P - 1) + 3)
    for r, c in itertools.product(range(frame, H - frame), range(frame, W - frame)):
        if mask is None or mask[r, c]:
            weight = (1 - abs(r + 0.5 - H / 2) / H) * (1 - abs(c + 0.5 - W / 2) / W)
            histogram[lbp_label(bits[r, c], True, False)] += weight
    return histogram


def _two_nearest(position):
    """The two centres, at k + ½, around a position, and the share of each."""
    lower = math.floor(position - 0.5)
    return [(lower, 1 - (position - 0.5 - lower)), (lower + 1, position - 0.5 - lower)]


def matlab_hog(image, cell, block=(2, 2), bins=9, stride=(1, 1), signed=False):
    padded = np.pad(image.astype(float), 1, "edge")
    gx, gy = padded[1:-1, 2:] - padded[1:-1, :-2], padded[2:, 1:-1] - padded[:-2, 1:-1]
    magnitude, position = np.hypot(gx, gy), np.degrees(np.arctan2(-gy, gx)) * bins / (360 if signed else 180)
    height, width = np.multiply(cell, block)
    y, x = np.indices((height, width))
    gaussian = np.exp(-((y - (height - 1) / 2) ** 2 + (x - (width - 1) / 2) ** 2) / (2 * (height / 2) ** 2))
    gaussian /= gaussian.sum()
    blocks = []
    for left in range(0, image.shape[1] - width + 1, cell[1] * stride[1]):
        for top in range(0, image.shape[0] - height + 1, cell[0] * stride[0]):
            h = np.zeros((block[1], block[0], bins))
            for y, x in np.ndindex(height, width):
                at = top + y, left + x
                around = map(_two_nearest, [(y + 0.5) / cell[0], (x + 0.5) / cell[1], position[at]])
                for (i, wy), (j, wx), (k, share) in itertools.product(*around):
                    if 0 <= i < block[0] and 0 <= j < block[1]:
                        h[j, i, k % bins] += magnitude[at] * gaussian[y, x] * wy * wx * share
            h = np.minimum(h / (np.linalg.norm(h) + 2.0**-23), 0.2)
            blocks.append(h / (np.linalg.norm(h) + 2.0**-23))
    return np.ravel(blocks)
