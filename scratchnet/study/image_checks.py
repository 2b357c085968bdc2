"""Images that are no slice of a head, for a model that has no network to tell (out_of_distribution.py).

Six measures say how far a picture is from a slice of a head. Each has a limit that nearly all brain MRI
meets, from whatever scanner. Where a model's own training scans come near a limit or pass it, as crops or
colour-coded scans would, that model's limit is wider. docs/trust.md has the rates.
"""

import contextlib
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from PIL import Image

from scratchnet.data import Scan
from scratchnet.data.formats.images import FORMATS
from scratchnet.data.framing import prepare_scan
from scratchnet.study.out_of_distribution import BLANK
from scratchnet.study.reading import GLIMPSE, glimpse
from scratchnet.study.stacks import stack_of

LIMITS = {"colour": 0.1, "surround": 0.2, "grain": 0.55, "strokes": 0.6, "smoothness": 10.0, "scatter": 0.95}
REASONS = {
    "colour": "in colour",
    "surround": "no dark air about a head",
    "grain": "noise or a fine pattern",
    "strokes": "text or lines",
    "smoothness": "no fine structure",
    "scatter": "no head in the middle",
}
SAMPLE = 48  # training scans that set a model's limits
CELLS = GLIMPSE // 2  # a side of the coarser picture that most measures read

Y, X = np.meshgrid(*[(np.arange(CELLS) + 0.5) * 2 / CELLS - 1] * 2, indexing="ij")  # from -1 to 1
RADIUS = np.hypot(X, Y)
CORNER = (RADIUS > 1.25) & (X < 0) & (Y < 0)
CORNER_IN_FRAME = (RADIUS > 1.15) & (X < 0) & (Y < 0) & (np.minimum(X, Y) > -0.95)
DISCS = np.array([(radius > RADIUS).ravel() for radius in (0.3, 0.55, 0.8, 1.05)])


def fit_limits(scans: Sequence[Scan], preparation: str) -> dict[str, float]:
    """Each limit, or 1.5 times the upper quartile of a sample of the training `scans` if that is more.

    Not their maximum: among real training slices are some from beyond the head, which hold only noise.
    """
    sample = [scans[row] for row in np.sort(np.random.default_rng(0).permutation(len(scans))[:SAMPLE])]
    measured = [
        _measure(scan, glimpse(prepare_scan(scan.image(), scan.spacing, preparation))) for scan in sample
    ]
    usual = {name: np.quantile([m[name] for m in measured if m] or [0], 0.75) for name in LIMITS}
    return {name: max(LIMITS[name], 1.5 * float(usual[name])) for name in LIMITS}


def check_images(scans: Sequence[Scan], glimpses: np.ndarray, limits: dict[str, float]) -> list[str]:
    """For each scan, why it is unlike the training scans; mostly "".

    The first and last slices of a head look like little. So a stack passes as a whole if most of it does.
    """
    reasons, stacks = [BLANK] * len(scans), defaultdict(list)
    for row, scan in enumerate(scans):
        if measures := _measure(scan, glimpses[row]):
            reasons[row] = next((REASONS[name] for name in LIMITS if measures[name] > limits[name]), "")
            if stack := stack_of(scan):
                stacks[stack].append(row)
    for rows in stacks.values():
        if 2 * sum(not reasons[row] for row in rows) > len(rows):
            for row in rows:
                reasons[row] = ""
    return reasons


def _measure(scan: Scan, glimpse: np.ndarray) -> dict[str, float]:
    """Nothing for a blank. Stored models hold limits by these names, so each keeps its meaning for good."""
    x = glimpse.reshape(CELLS, 2, CELLS, 2).mean(axis=(1, 3))
    if not np.ptp(x):
        return {}
    above_black = np.maximum(x - np.quantile(x, 0.02), 0)
    return {
        "colour": colour(scan),
        "surround": surround(above_black),
        "grain": grain(x),
        "strokes": strokes(glimpse),
        "smoothness": smoothness(above_black),
        "scatter": scatter(x),
    }


def colour(scan: Scan) -> float:
    """The share of a picture file's pixels that lie over 20 of 255 off its main tint. Grey is a tint too."""
    if isinstance(scan.source, str):
        with contextlib.suppress(OSError, ValueError), Image.open(scan.source, formats=FORMATS) as picture:
            if Image.getmodebase(picture.mode) != "L":
                picture.draft("RGB", (CELLS, CELLS))
                small = picture.resize((CELLS, CELLS), Image.Resampling.NEAREST).convert("RGBA")
                pixels = np.asarray(small, np.float32).reshape(-1, 4)
                rgb = pixels[:, :3] * pixels[:, 3:] / 255
                other_tints = np.linalg.eigh(rgb.T @ rgb).eigenvectors[:, :2]
                return float(np.mean(np.linalg.norm(rgb @ other_tints, axis=1) > 20))
    return 0.0


def surround(x: np.ndarray) -> float:
    """The brightness of the darkest two neighbouring corners, over the middle's. A neck may fill the rest."""
    turned = np.array([np.rot90(x, turns) for turns in range(4)])
    levels = np.minimum(*(np.quantile(turned[:, cells], 0.75, axis=1) for cells in (CORNER, CORNER_IN_FRAME)))
    return float(np.maximum(levels, np.roll(levels, 1)).min() / (x[RADIUS < 0.7].mean() + 1))


def grain(x: np.ndarray) -> float:
    """1 - the correlation of neighbouring cells: about 1 for noise."""
    return float((np.mean(np.diff(x, axis=0) ** 2) + np.mean(np.diff(x, axis=1) ** 2)) / (4 * x.var()))


def strokes(glimpse: np.ndarray) -> float:
    """Standard deviation over mean, in the brighter blocks of 4 x 4 pixels. Tissue is solid; ink is not."""
    blocks = glimpse.reshape(GLIMPSE // 4, 4, GLIMPSE // 4, 4)
    mean, deviation = blocks.mean(axis=(1, 3)), blocks.std(axis=(1, 3))
    brighter = mean >= mean.mean()
    return float(deviation[brighter].sum() / mean[brighter].sum())


def smoothness(x: np.ndarray) -> float:
    """1 / median(|Laplacian| / brightness) over the brighter cells: large for a gradient or a flat shape."""
    inner = x[1:-1, 1:-1]
    laplacian = x[2:, 1:-1] + x[:-2, 1:-1] + x[1:-1, 2:] + x[1:-1, :-2] - 4 * inner
    detail = (np.abs(laplacian) / (inner + 1))[inner >= min(inner.mean(), inner.max())]
    return float(1 / max(np.median(detail), 1e-3))


def scatter(x: np.ndarray) -> float:
    """1 - the best correlation with a bright disc in the middle, of any of four sizes."""
    return float(1 - np.corrcoef(x.ravel(), DISCS)[0, 1:].max())
