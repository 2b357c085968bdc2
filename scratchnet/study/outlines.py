"""Predicted masks, scored at each scan's own size."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from scratchnet.data import Scan
from scratchnet.data.formats.volume import Volume
from scratchnet.study.overlap import hausdorff95, overlap_scores, pixel_counts


@dataclass(frozen=True)
class Outlines:
    """Pixel counts and distances, for each slice and each patient."""

    counts: np.ndarray  # (N, 4) `pixel_counts`; zeros for a scan without a true mask
    distances: np.ndarray  # (N,)
    volume_counts: np.ndarray  # (patients, 4)
    volume_distances: np.ndarray  # (patients,)
    unit: str  # of the distances

    @property
    def dice(self) -> np.ndarray:
        """(N,); NaN for a slice without tumour."""
        return np.where(_has_tumour(self.counts), overlap_scores(self.counts)["dice"], np.nan)

    def metrics(self) -> dict[str, Any]:
        per_slice = _summarise(self.counts, self.distances)
        per_volume = _summarise(self.volume_counts, self.volume_distances)
        return {
            "dice": per_slice["dice"],
            "dice_per_volume": per_volume["dice"],
            "segmentation": {"per_slice": per_slice, "per_volume": per_volume, "distance_unit": self.unit},
        }


def score_outlines(scans: Sequence[Scan], predicted: Sequence[np.ndarray]) -> Outlines:
    """Compare with the true masks, holding one patient's at a time."""
    in_mm = all(scan.spacing for scan in scans)
    counts, distances = np.zeros((len(scans), 4), np.int64), np.full(len(scans), np.nan)
    volume_counts, volume_distances = [], []
    for rows in _by_patient(scans):
        truths: list[Any] = [scans[row].mask() for row in rows]
        masks = [predicted[row] for row in rows]
        for row, truth, mask in zip(rows, truths, masks, strict=True):
            counts[row] = pixel_counts(truth, mask)
            distances[row] = hausdorff95(truth, mask, _spacing(scans[row], in_mm)[-2:])
        if scans[rows[0]].patient:
            volume_counts.append(counts[rows].sum(axis=0))
            volume_distances.append(_volume_distance([scans[row] for row in rows], truths, masks, in_mm))
    volumes = np.reshape(volume_counts, (-1, 4)), np.array(volume_distances)
    return Outlines(counts, distances, *volumes, "mm" if in_mm else "pixels")


def _by_patient(scans: Sequence[Scan]) -> list[list[int]]:
    """The rows of the scans that have masks. A scan without a patient id stands alone."""
    rows = defaultdict(list)
    for row, scan in enumerate(scans):
        if scan.has_mask:
            rows[scan.patient or row].append(row)
    return list(rows.values())


def _spacing(scan: Scan, in_mm: bool) -> Sequence[float]:
    if not (in_mm and scan.spacing):
        return (1.0, 1.0, 1.0)
    return scan.source.spacing if isinstance(scan.source, Volume) else scan.spacing


def _volume_distance(
    scans: list[Scan], truths: list[np.ndarray], masks: list[np.ndarray], in_mm: bool
) -> float:
    """NaN unless the slices are known to be neighbours in one stack."""
    heights, spacing = np.array([scan.slice for scan in scans], float), _spacing(scans[0], in_mm)
    order = np.argsort(heights)
    if len(spacing) < 3 or len({mask.shape for mask in masks}) > 1 or not _consecutive(heights[order]):
        return np.nan
    return hausdorff95(np.stack(truths)[order], np.stack(masks)[order], spacing)


def _consecutive(heights: np.ndarray) -> bool:
    return len(heights) > 1 and bool(np.all(np.diff(heights) == 1))


def _has_tumour(counts: np.ndarray) -> np.ndarray:
    tp, _, fn, _ = counts.T
    return tp + fn > 0


def _summarise(counts: np.ndarray, distances: np.ndarray) -> dict[str, Any]:
    """Means over the cases with tumour. The others are only counted, or they would flatter the scores."""
    tumour, (tp, fp, _, tn) = _has_tumour(counts), counts.T
    scores = {**overlap_scores(counts), "hausdorff95": distances}
    return {
        **{name: _mean_of_defined(values[tumour]) for name, values in scores.items()},
        "with_tumour": int(tumour.sum()),
        "missed": int(np.sum(tumour & (tp + fp == 0))),
        "without_tumour": int(np.sum(~tumour & (fp + tn > 0))),
        "false_alarms": int(np.sum(~tumour & (fp > 0))),
    }


def _mean_of_defined(values: np.ndarray) -> float:
    defined = values[~np.isnan(values)]
    return float(defined.mean()) if len(defined) else np.nan
