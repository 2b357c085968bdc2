"""What the kept model looks at: Grad-CAM on some test scans, and how often its peak is on the tumour."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from scratchnet.data import Scan, resize
from scratchnet.data.framing import Frame
from scratchnet.study.masks import enlarge
from scratchnet.study.shortcut import box_about

EXPLAINED = 48  # scans
HEATMAP = 64  # cells a side


def over_whole_scans(heatmaps: np.ndarray, frames: list[Frame]) -> np.ndarray:
    """(N, 64, 64): each map of a frame, put in its place in the scan. Its peak is 1 again."""
    placed = np.stack([resize(enlarge(*pair), HEATMAP) for pair in zip(heatmaps, frames, strict=True)])
    peaks = placed.max(axis=(1, 2), keepdims=True)
    return placed / np.where(peaks > 0, peaks, 1)


def peak_metrics(scans: list[Scan], heatmaps: Iterable[np.ndarray]) -> dict[str, Any]:
    """The share of peaks in the box about the true tumour, beside the share of the picture that it covers."""
    hits, areas = [], []
    for scan, heat in zip(scans, heatmaps, strict=True):
        top, bottom, left, right = box_about(np.asarray(scan.mask())) if scan.has_mask else [math.nan] * 4
        if not math.isnan(top):
            y, x = (np.array(np.unravel_index(heat.argmax(), heat.shape)) + 0.5) / heat.shape
            hits.append(heat.any() and top <= y <= bottom and left <= x <= right)
            areas.append((bottom - top) * (right - left))
    if not hits:
        return {}
    return {"scans": len(hits), "peak_on_tumour": float(np.mean(hits)), "by_chance": float(np.mean(areas))}
