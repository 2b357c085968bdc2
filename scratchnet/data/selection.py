"""What is to be learnt, and from which slices.

label       the tumour's type or grade. A slice without the tumour cannot tell it, and is left out.
presence    whether a slice shows tumour, by its mask.
"""

import itertools
import os
from collections import defaultdict
from dataclasses import replace

import numpy as np

from scratchnet.arguments import whole_number
from scratchnet.data.dataset import Dataset, Scan
from scratchnet.data.errors import AmbiguousError, InputError, drafting
from scratchnet.data.formats.volume import Volume
from scratchnet.data.manifest import Row
from scratchnet.data.masks import Mask
from scratchnet.data.names import some_of
from scratchnet.data.sequences import MODALITIES, SEQUENCES
from scratchnet.kernels.threads import ThreadPool

TARGETS = ("label", "presence")
PRESENCE = ("no_tumour", "tumour")
PICTURES_PER_TASK = 64


def check_choice(target: str | None, slices_per_patient: int | None) -> None:
    if target not in (*TARGETS, None):
        raise InputError(f"target must be 'label', 'presence' or None, not {target!r}")
    if slices_per_patient is not None:
        whole_number("slices_per_patient", slices_per_patient, 1)


def choose_slices(dataset: Dataset, target: str | None, slices_per_patient: int | None) -> Dataset:
    if target == "label":
        if dataset.classes:
            dataset = dataset.keeping([scan for scan in dataset.scans if scan.label], "they have no label")
        dataset = dataset.keeping(_with_tumour(dataset), "they show none of their patient's tumour")
    elif target == "presence":
        dataset = _labelled_by_masks(without_bare_scans(dataset))
    if most := slices_per_patient:
        dataset = dataset.keeping(_spread(dataset, most), f"a patient gives at most {most}")
    return dataset


def without_bare_scans(dataset: Dataset) -> Dataset:
    """Such as the test cases that a challenge publishes, or slices that nobody annotated."""
    known = [scan for scan in dataset.scans if scan.has_mask or scan.label]
    dataset = dataset.keeping(known or dataset.scans, "they have neither a mask nor a label")
    return dataset.keeping(list(filter(_is_annotated, dataset.scans)), "their masks say to ignore them")


def _is_annotated(scan: Scan) -> bool:
    """A slice that shows no tumour is not known to be healthy if part of it was never looked at."""
    mask = scan.mask_source
    if not isinstance(mask, Mask) or mask.ignore_label is None:
        return True
    labels = mask.labels(scan.slice or 0)
    return bool(mask.tumour(labels).any() or not np.any(labels == mask.ignore_label))


def _with_tumour(dataset: Dataset) -> list[Scan]:
    """Leave out the empty slices of patients who have tumour. A healthy patient keeps all."""
    scans = dataset.scans
    if not dataset.has_masks:
        return scans
    shown = _show_tumour(dataset)
    ill = {(s.patient, s.label) for s, tumour in zip(scans, shown, strict=True) if tumour}
    ill.discard(("", ""))  # without ids a class stands in for its patients, but here there is neither
    return [
        scan
        for scan, tumour in zip(scans, shown, strict=True)
        if tumour or not scan.has_mask or (scan.patient, scan.label) not in ill
    ]


def _labelled_by_masks(dataset: Dataset) -> Dataset:
    if bare := next((scan for scan in dataset.scans if not scan.has_mask), None):
        cause = f"--target presence needs a mask for every scan, but {bare.file} has none"
        raise InputError(f"{dataset.name}: {cause}")
    shown = zip(dataset.scans, _show_tumour(dataset), strict=True)
    return replace(dataset, scans=[replace(scan, label=PRESENCE[tumour]) for scan, tumour in shown])


def _spread(dataset: Dataset, most: int) -> list[Scan]:
    """Cut each patient's slices into `most` equal runs, and keep the middle slice of each."""
    rows = defaultdict(list)
    for row, scan in enumerate(dataset.scans):
        rows[scan.patient].append(row)
    kept = set(rows.pop("", []))
    if not rows:
        raise InputError(f"{dataset.name}: --slices-per-patient needs patient ids, and these scans have none")
    for own in rows.values():
        runs = min(most, len(own))
        kept.update(own[(2 * run + 1) * len(own) // (2 * runs)] for run in range(runs))
    return [dataset.scans[row] for row in sorted(kept)]


def _show_tumour(dataset: Dataset) -> list[bool]:
    """Whether each scan's mask marks any tumour. A thread takes one volume, or a run of pictures."""
    scans = dataset.scans

    def task(row: int) -> object:
        is_volume = scans[row].has_mask and isinstance(scans[row].source, Volume)
        return id(scans[row].mask_source) if is_volume else str(row // PICTURES_PER_TASK)

    tasks = [[scans[row] for row in rows] for _, rows in itertools.groupby(range(len(scans)), task)]
    pool = ThreadPool(min(os.cpu_count() or 1, 4))
    try:
        with drafting(dataset.manifest):
            return list(itertools.chain.from_iterable(pool.map(_read_masks, tasks)))
    finally:
        pool.shutdown(cancel_futures=True)


def _read_masks(scans: list[Scan]) -> list[bool]:
    mask = scans[0].mask_source
    if isinstance(mask, Mask) and isinstance(mask.image, Volume):
        labels = mask.stack()
        return [bool(mask.tumour(labels[scan.slice or 0]).any()) for scan in scans]
    return [_marks_tumour(scan) for scan in scans]


def _marks_tumour(scan: Scan) -> bool:
    if scan.shows_tumour is not None:
        return scan.shows_tumour
    mask = scan.mask_source
    return bool(np.any(mask.tumour(mask.labels(0)) if isinstance(mask, Mask) else mask))


def checked_modality(modality: str) -> str:
    if str(modality).lower() not in SEQUENCES:
        raise InputError(f"modality must be one of {', '.join(MODALITIES)}, not {modality!r}")
    return modality.lower()


def choose_sequence(rows: list[Row], modality: str | None, notes: list[str], take_lone: bool) -> list[Row]:
    """Each patient's rows of that sequence. The default also stands for the only one that the data have.

    A patient who lacks it is an error, unless all their scans are of one unknown sequence. With `take_lone`,
    that one sequence may be a known one too.
    """
    if not any(row.sequence or row.series for row in rows):
        return rows
    present = sorted({row.sequence for row in rows} - {""})
    usual = [sequence for sequence in present if sequence in MODALITIES] or present
    wanted = usual[0] if modality == MODALITIES[0] and len(usual) == 1 else modality
    chosen = {row for own in _by_person(rows) for row in _of_sequence(own, wanted, present, take_lone)}

    read = {row.sequence for row in chosen}
    if modality and (others := " and ".join(sorted(read - {"", modality}))):
        notes.append(
            f"Read scans that are {others}, not {modality}." if take_lone else f"The sequence is {others}."
        )
    unknown = [row for row in rows if not row.sequence]
    if skipped := [row.shown_as for row in unknown if row not in chosen]:
        notes.append(f"Skipped {some_of(skipped)}, of no known sequence, for those that are {wanted}.")
    if len(read) > 1 and (taken := [row.shown_as for row in unknown if row in chosen]):
        notes.append(f"Read {some_of(taken)}, of no known sequence, together with those that have one.")
    return [row for row in rows if row in chosen]


def _by_person(rows: list[Row]) -> list[list[Row]]:
    """Each patient's rows. A folder that holds the DICOM series of several people gives a list for each."""
    identities, people = defaultdict(set), defaultdict(list)
    for row in rows:
        if row.series:
            identities[row.patient].add(row.series.identity)
    for row in rows:
        identity = row.series.identity if row.series and len(identities[row.patient]) > 1 else ""
        people[row.patient, identity].append(row)
    return list(people.values())


def _of_sequence(own: list[Row], wanted: str | None, present: list[str], take_lone: bool) -> list[Row]:
    """Those of one person's rows that are to be read."""
    named = sorted({row.sequence for row in own} - {""})
    if wanted in named:
        return [row for row in own if row.sequence == wanted]
    # Series of no known sequence differ if their protocols do. A table that lists them overrules that.
    kinds = {row.sequence or (row.series.protocol if row.series and not row.line else "") for row in own}
    if len(kinds) == 1 and (take_lone or not named):
        return own
    first = own[0]
    place = f"{first.line}: {first.shown_as}" if first.line else first.path(first.shown_as)
    if len(kinds) > len(named):
        cause = f"cannot tell which of this patient's {len(kinds)} kinds of series to read"
        advice = "give --modality, or each its sequence in an index.csv"
        raise AmbiguousError(f"{place}: {cause}; {advice}", "sequence")
    if wanted is None:
        cause = f"this patient has several MRI sequences ({', '.join(named)})"
        raise AmbiguousError(f"{place}: {cause}; choose one with --modality")
    cause = f"has no {wanted} scan beside it; these data have {', '.join(present)}"
    raise AmbiguousError(f"{place}: {cause} (see --modality)")
