"""Pictures that are unlike the training scans. A classifier would name a tumour in them all the same.

Five measures say how far a picture is from a slice of a head. Each has a limit that nearly all brain MRI
meets, from whatever scanner. Where a model's own training scans come near a limit or pass it, as crops or
colour-coded scans would, that model's limit is wider. docs/trust.md has the rates.
"""

import contextlib
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from PIL import Image

from scratchnet.data import Scan
from scratchnet.data.pictures import FORMATS
from scratchnet.data.prepare import THUMBNAIL
from scratchnet.study.verdicts import stack_of

UNLIKE = "unlike the training scans"
LIMITS = {"colour": 0.1, "surround": 0.3, "grain": 0.55, "smoothness": 10.0, "scatter": 0.85}
REASONS = {
    "colour": "in colour",
    "surround": "no dark air about a head",
    "grain": "noise or a fine pattern",
    "smoothness": "no fine structure",
    "scatter": "no head in the middle",
}
BLANK = "blank"
SAMPLE = 64  # training scans that set a model's limits

Y, X = np.meshgrid(*[(np.arange(THUMBNAIL) + 0.5) * 2 / THUMBNAIL - 1] * 2, indexing="ij")  # from -1 to 1
RADIUS = np.hypot(X, Y)


def fit_limits(scans: Sequence[Scan], thumbnails: np.ndarray, rows: np.ndarray) -> dict[str, float]:
    """Each limit, or twice the upper quartile of the scans `rows` if that is more.

    Not their maximum: among real training slices are some from beyond the head, which hold only noise.
    """
    rows = rows[~is_blank(thumbnails)[rows]]
    rows = rows[:: len(rows) // SAMPLE + 1]
    usual = np.quantile([_measure(scans[row], thumbnails[row]) for row in rows] or [[0] * 5], 0.75, axis=0)
    return {name: max(LIMITS[name], 2 * value) for name, value in zip(LIMITS, usual.tolist(), strict=True)}


def find_strangers(scans: Sequence[Scan], thumbnails: np.ndarray, limits: dict[str, float]) -> list[str]:
    """For each scan, why it is unlike the training scans; mostly "".

    The first and last slices of a head look like little. So a stack passes as a whole if most of it does.
    """
    reasons, stacks = [BLANK] * len(scans), defaultdict(list)
    for row in np.flatnonzero(~is_blank(thumbnails)):
        measures = zip(LIMITS, _measure(scans[row], thumbnails[row]), strict=True)
        reasons[row] = next((REASONS[name] for name, value in measures if value > limits[name]), "")
        if stack := stack_of(scans[row]):
            stacks[stack].append(row)
    for rows in stacks.values():
        if 2 * sum(not reasons[row] for row in rows) > len(rows):
            for row in rows:
                reasons[row] = ""
    return reasons


def is_blank(thumbnails: np.ndarray) -> np.ndarray:
    return thumbnails.max(axis=(1, 2)) == thumbnails.min(axis=(1, 2))


def _measure(scan: Scan, thumbnail: np.ndarray) -> list[float]:
    """In the order of LIMITS. Stored models hold limits for these, so each keeps its meaning for good."""
    x = thumbnail.astype(np.float32)
    above_black = np.maximum(x - np.quantile(x, 0.02), 0)
    return [colour(scan), surround(above_black), grain(x), smoothness(above_black), scatter(x)]


def colour(scan: Scan) -> float:
    """The share of a picture file's pixels that lie over 20 of 255 off its main tint. Grey is a tint too."""
    if isinstance(scan.source, str):
        with contextlib.suppress(OSError, ValueError), Image.open(scan.source, formats=FORMATS) as picture:
            if Image.getmodebase(picture.mode) != "L":
                picture.draft("RGB", (THUMBNAIL, THUMBNAIL))
                small = picture.resize((THUMBNAIL, THUMBNAIL), Image.Resampling.NEAREST).convert("RGBA")
                pixels = np.asarray(small, np.float32).reshape(-1, 4)
                rgb = pixels[:, :3] * pixels[:, 3:] / 255
                other_tints = np.linalg.eigh(rgb.T @ rgb).eigenvectors[:, :2]
                return float(np.mean(np.linalg.norm(rgb @ other_tints, axis=1) > 20))
    return 0.0


def surround(x: np.ndarray) -> float:
    """The brightness of the darkest two neighbouring corners, over the middle's. A neck may fill the rest."""
    corner = (RADIUS > 1.15) & (X < 0) & (Y < 0)
    levels = np.quantile([np.rot90(x, turns)[corner] for turns in range(4)], 0.75, axis=1)
    return float(np.maximum(levels, np.roll(levels, 1)).min() / (x[RADIUS < 0.7].mean() + 1))


def grain(x: np.ndarray) -> float:
    """1 - the correlation of neighbouring cells: about 1 for noise."""
    return float((np.mean(np.diff(x, axis=0) ** 2) + np.mean(np.diff(x, axis=1) ** 2)) / (4 * x.var()))


def smoothness(x: np.ndarray) -> float:
    """1 / median(|Laplacian| / brightness) over the brighter cells: large for a gradient or a flat shape."""
    inner = x[1:-1, 1:-1]
    laplacian = x[2:, 1:-1] + x[:-2, 1:-1] + x[1:-1, 2:] + x[1:-1, :-2] - 4 * inner
    detail = (np.abs(laplacian) / (inner + 1))[inner >= min(inner.mean(), inner.max())]
    return float(1 / max(np.median(detail), 1e-3))


def scatter(x: np.ndarray) -> float:
    """1 - the best correlation with a bright disc in the middle, of any of four sizes."""
    discs = [(radius > RADIUS).ravel() for radius in (0.3, 0.55, 0.8, 1.05)]
    return float(1 - np.corrcoef(x.ravel(), discs)[0, 1:].max())
