"""The size of what is outlined, in real units where the file gives its spacing."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from scratchnet.data import Scan
from scratchnet.data.formats.volume import MILLIMETRES, Volume


def areas_mm2(scans: Sequence[Scan], pixels: np.ndarray) -> np.ndarray:
    """(N,) from each mask's number of `pixels`; NaN without a spacing."""
    return pixels * np.array([np.prod(scan.spacing) if scan.spacing else np.nan for scan in scans])


def volumes_ml(scans: Sequence[Scan], pixels: np.ndarray) -> dict[str, float]:
    """For each patient with a volume: Σ pixels x a voxel's volume x the slices that this one stands for.

    That is 1 unless slices were left out; then it reaches halfway to the next on either side. Of a patient's
    several volumes the largest result is given, since their sum would count one tumour twice.
    A volume gives no result if the `pixels` of one of its slices are NaN.
    """
    rows_of = defaultdict(list)
    for row, scan in enumerate(scans):
        if isinstance(scan.source, Volume) and scan.in_volume and scan.spacing:
            rows_of[scan.patient, scan.source].append(row)
    found: dict[str, float] = {}
    for (patient, volume), rows in rows_of.items():
        heights, first = np.unique([scans[row].slice or 0 for row in rows], return_index=True)
        if len(heights) > 1 and not np.isnan(pixels[rows]).any():  # one slice has no thickness
            steps = volume.affine[:3, :3] * MILLIMETRES[volume.unit]
            voxel = abs(np.linalg.det(steps))  # in mm³, also where the stack leans
            ml = float(pixels[rows][first] @ np.gradient(heights) * voxel / 1000)
            found[patient] = max(ml, found.get(patient, 0.0))
    return found
