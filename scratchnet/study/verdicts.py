"""One answer for a patient, from the answers for their slices.

Each slice that shows a tumour votes for its class: with the tumour's area if the pipeline segments, else with
one vote. Where a class means "no tumour", that is the verdict unless two neighbouring slices show one, since
among a hundred slices a lone false alarm is to be expected. A slice that came without neighbours needs none.
"""

from collections import Counter, defaultdict
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from scratchnet.data import Scan
from scratchnet.data.duplicates import is_blank
from scratchnet.study.class_names import HEALTHY, class_meaning
from scratchnet.study.masks import Masks
from scratchnet.study.stacks import stack_of

NOTHING_FOUND = "no tumour found"


@dataclass(frozen=True)
class Verdict:
    patient: str
    slices: int
    voting_slices: int
    predicted: str  # "" from a model without classes, or if every slice is unlike its training scans
    share_of_votes: float | None
    volume_ml: float | None = None  # of what is outlined, if the spacing is known and no slice was refused
    note: str = ""


def find_verdicts(
    scans: list[Scan],
    predicted: np.ndarray,
    classes: list[str],
    thumbnails: np.ndarray,
    masks: Masks | None = None,
    unfamiliar: np.ndarray | None = None,
) -> list[Verdict]:
    """One for each patient id, from each slice's class index. Blank and `unfamiliar` slices have no vote."""
    if not (rows_of := _by_patient(scans)):
        return []
    familiar = np.ones(len(scans), bool) if unfamiliar is None else ~unfamiliar
    healthy = healthy_classes(classes)
    votes = familiar & ~is_blank(thumbnails) & ~np.isin(predicted, healthy)
    if masks is not None:
        votes = votes * masks.areas / np.prod(masks.shapes, axis=1)
    voting = votes > 0
    trusted = _confirmed(scans, voting) if healthy else voting

    def verdict(patient: str, rows: list[int]) -> Verdict:
        counts = patient, len(rows), int(voting[rows].sum())
        if not classes or not familiar[rows].any():
            return Verdict(*counts, "", None)
        if not trusted[rows].any():
            return Verdict(*counts, classes[healthy[0]] if healthy else NOTHING_FOUND, None)
        tally = np.bincount(predicted[rows], votes[rows])
        return Verdict(*counts, classes[tally.argmax()], float(tally.max() / tally.sum()))

    return [verdict(patient, rows) for patient, rows in rows_of.items()]


def true_verdicts(scans: list[Scan]) -> list[str]:
    """For each patient, the commonest of their labels that means a tumour; if none does, the healthy one."""

    def commonest(labels: Counter[str]) -> str:
        return max(labels, key=lambda name: (name != "", class_meaning(name) != HEALTHY, labels[name]))

    return [commonest(Counter(scans[row].label for row in rows)) for rows in _by_patient(scans).values()]


def verdict_columns(verdicts: list[Verdict]) -> dict[str, list[Any]]:
    """For patients.csv. The columns of volumes and notes are there only if some patient has one."""
    rows = [asdict(verdict) for verdict in verdicts]
    columns = {name: [row[name] for row in rows] for name in rows[0]}
    for name in ("volume_ml", "note"):
        if set(columns[name]) <= {None, ""}:
            del columns[name]
    return columns


def healthy_classes(classes: list[str]) -> list[int]:
    return [k for k, name in enumerate(classes) if class_meaning(name) == HEALTHY]


def _by_patient(scans: list[Scan]) -> dict[str, list[int]]:
    rows_of = defaultdict(list)
    for row, scan in enumerate(scans):
        if scan.patient:
            rows_of[scan.patient].append(row)
    return rows_of


def _confirmed(scans: list[Scan], voting: np.ndarray) -> np.ndarray:
    """(N,) bool: the voting slices that have a voting neighbour in their stack, or no neighbour at all."""

    def place(scan: Scan, step: int) -> tuple[object, int]:
        return stack_of(scan), (scan.slice or 0) + step

    votes_at = {place(scan, 0): vote for scan, vote in zip(scans, voting, strict=True) if stack_of(scan)}
    around = [[votes_at[near] for near in (place(s, -1), place(s, 1)) if near in votes_at] for s in scans]
    return voting & [any(neighbours) or not neighbours for neighbours in around]
