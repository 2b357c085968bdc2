"""What is to be learnt, and from which slices.

label       the tumour's type or grade. A slice without the tumour cannot tell it, and is left out.
presence    whether a slice shows tumour, by its mask.
"""

import itertools
import os
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from scratchnet.arguments import whole_number
from scratchnet.data.dataset import Dataset, Scan
from scratchnet.data.errors import InputError
from scratchnet.data.formats import read_mask
from scratchnet.data.volume import Volume

TARGETS = ("label", "presence")
PRESENCE = ("no_tumour", "tumour")
PICTURES_PER_TASK = 64


def check_choice(target: str | None, slices_per_patient: int | None) -> None:
    if target not in (*TARGETS, None):
        raise InputError(f"target must be 'label', 'presence' or None, not {target!r}")
    if slices_per_patient is not None:
        whole_number("slices_per_patient", slices_per_patient, 1)


def choose_slices(dataset: Dataset, target: str | None, slices_per_patient: int | None) -> Dataset:
    scans, notes = dataset.scans, list(dataset.notes)

    def keep(kept: list[Scan], why: str) -> list[Scan]:
        if len(kept) < len(scans):
            notes.append(f"Left out {len(scans) - len(kept)} of {len(scans)} slices: {why}.")
        return kept

    if target == "label":
        scans = keep([scan for scan in scans if scan.label] or scans, "they have no label")
        scans = keep(_with_tumour(scans), "they show none of their patient's tumour")
    elif target == "presence":
        masked = [scan for scan in scans if scan.has_mask or scan.label]
        scans = _labelled_by_masks(keep(masked or scans, "they have neither a mask nor a label"))
    if slices_per_patient:
        scans = keep(_spread(scans, slices_per_patient), f"a patient gives at most {slices_per_patient}")
    return replace(dataset, scans=scans, notes=notes)


def _with_tumour(scans: list[Scan]) -> list[Scan]:
    """Leave out the empty slices of patients who have tumour. A healthy patient keeps all."""
    if not any(scan.has_mask for scan in scans):
        return scans
    shown = _show_tumour(scans)
    ill = {(s.patient, s.label) for s, tumour in zip(scans, shown, strict=True) if tumour}
    ill.discard(("", ""))  # without ids a class stands in for its patients, but here there is neither
    return [
        scan
        for scan, tumour in zip(scans, shown, strict=True)
        if tumour or not scan.has_mask or (scan.patient, scan.label) not in ill
    ]


def _labelled_by_masks(scans: list[Scan]) -> list[Scan]:
    if bare := next((scan for scan in scans if not scan.has_mask), None):
        raise InputError(f"--target presence needs a mask for every scan, but {bare.file} has none")
    shown = _show_tumour(scans)
    return [replace(scan, label=PRESENCE[tumour]) for scan, tumour in zip(scans, shown, strict=True)]


def _spread(scans: list[Scan], most: int) -> list[Scan]:
    """Cut each patient's slices into `most` equal runs, and keep the middle slice of each."""
    rows = defaultdict(list)
    for row, scan in enumerate(scans):
        rows[scan.patient].append(row)
    kept = set(rows.pop("", []))
    if not rows:
        raise InputError("--slices-per-patient needs patient ids, and these scans have none")
    for own in rows.values():
        runs = min(most, len(own))
        kept.update(own[(2 * run + 1) * len(own) // (2 * runs)] for run in range(runs))
    return [scans[row] for row in sorted(kept)]


def _show_tumour(scans: list[Scan]) -> list[bool]:
    """Whether each scan's mask marks anything. A thread takes one volume, or a run of pictures."""

    def task(row: int) -> object:
        mask = scans[row].mask_source
        return mask if isinstance(mask, Volume) else row // PICTURES_PER_TASK

    tasks = [[scans[row] for row in rows] for _, rows in itertools.groupby(range(len(scans)), task)]
    pool = ThreadPoolExecutor(min(os.cpu_count() or 1, 4))
    try:
        return list(itertools.chain.from_iterable(pool.map(_read_masks, tasks)))
    finally:
        pool.shutdown(cancel_futures=True)


def _read_masks(scans: list[Scan]) -> list[bool]:
    if isinstance(volume := scans[0].mask_source, Volume):
        marked = volume.voxels()
        return [bool(marked[scan.slice or 0].any()) for scan in scans]
    return [_marks_anything(scan) for scan in scans]


def _marks_anything(scan: Scan) -> bool:
    if scan.shows_tumour is not None:
        return scan.shows_tumour
    mask = read_mask(scan.mask_source) if isinstance(scan.mask_source, str) else scan.mask()
    return mask is not None and bool(mask.any())
