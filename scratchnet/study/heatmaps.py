"""Putting Grad-CAM heatmaps back over the whole image, and scoring them against the true masks."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from PIL import Image

from scratchnet.data import Scan, resize
from scratchnet.data.framing import Frame
from scratchnet.study.segmentation.masks import bounding_box, unframe

HEATMAP = 64  # cells a side


def uncropped(heatmaps: np.ndarray, boxes: Sequence[tuple[slice, slice] | None], size: int) -> np.ndarray:
    """(n, size, size): each map stretched over the box that its crop came from, and 0 around it."""
    whole = np.zeros((len(heatmaps), size, size), np.float32)
    for canvas, heat, box in zip(whole, heatmaps, boxes, strict=True):
        place = canvas[box] if box else canvas
        place[:] = np.asarray(Image.fromarray(heat).resize(place.shape[::-1], Image.Resampling.BILINEAR))
    return whole


def unframed(heatmaps: np.ndarray, frames: list[Frame]) -> np.ndarray:
    """(n, 64, 64): each map of a frame, put in its place in the whole image. Its peak is 1 again."""
    placed = np.stack([resize(unframe(*pair), HEATMAP) for pair in zip(heatmaps, frames, strict=True)])
    peaks = placed.max(axis=(1, 2), keepdims=True)
    return placed / np.where(peaks > 0, peaks, 1)


def pointing_game(scans: list[Scan], heatmaps: Iterable[np.ndarray]) -> dict[str, Any]:
    """How often a heatmap's peak lies in the true tumour's bounding box (Zhang et al. 2016).

    A peak at a random place would hit as often as the share of the image that the box covers.
    """
    hits, areas = [], []
    for scan, heat in zip(scans, heatmaps, strict=True):
        top, bottom, left, right = bounding_box(np.asarray(scan.mask())) if scan.has_mask else [math.nan] * 4
        if not math.isnan(top):
            y, x = (np.array(np.unravel_index(heat.argmax(), heat.shape)) + 0.5) / heat.shape
            hits.append(heat.any() and top <= y <= bottom and left <= x <= right)
            areas.append((bottom - top) * (right - left))
    if not hits:
        return {}
    return {"scans": len(hits), "peak_on_tumour": float(np.mean(hits)), "by_chance": float(np.mean(areas))}
