"""One answer for a patient, from the answers for the slices of their volumes.

Each slice that shows a tumour votes for its class: with the tumour's area if the pipeline segments, else with
one vote. Where a class means "no tumour", that is the verdict unless two neighbouring slices show one, since
among a hundred slices a lone false alarm is to be expected. A slice that came without neighbours needs none.
"""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from scratchnet.data import Scan
from scratchnet.data.duplicates import unit_vectors
from scratchnet.study.answers import Answers
from scratchnet.study.class_names import HEALTHY, class_meaning

NOTHING_FOUND = "no tumour found"


@dataclass(frozen=True)
class Verdict:
    patient: str
    slices: int
    voting_slices: int
    predicted: str
    share_of_votes: float | None


def find_verdicts(
    scans: list[Scan], answers: Answers, classes: list[str], thumbnails: np.ndarray
) -> list[Verdict]:
    rows_of = defaultdict(list)
    for row, scan in enumerate(scans):
        if scan.patient and scan.slice is not None:  # in a volume, or in a numbered stack of pictures
            rows_of[scan.patient].append(row)
    if not rows_of or not classes:
        return []
    predicted = answers.probabilities.argmax(axis=1)
    healthy = [k for k, name in enumerate(classes) if class_meaning(name) == HEALTHY]
    shows_head = np.isin(np.arange(len(scans)), unit_vectors(thumbnails)[1])
    votes = shows_head & ~np.isin(predicted, healthy)
    if answers.masks is not None:
        votes = votes * np.array([np.count_nonzero(belief > 127) for belief in answers.masks])
    voting = votes > 0
    trusted = _confirmed(scans, voting) if healthy else voting

    def verdict(patient: str, rows: list[int]) -> Verdict:
        counts = patient, len(rows), int(voting[rows].sum())
        if not trusted[rows].any():
            return Verdict(*counts, classes[healthy[0]] if healthy else NOTHING_FOUND, None)
        tally = np.bincount(predicted[rows], votes[rows])
        return Verdict(*counts, classes[tally.argmax()], float(tally.max() / tally.sum()))

    return [verdict(patient, rows) for patient, rows in rows_of.items()]


def _confirmed(scans: list[Scan], voting: np.ndarray) -> np.ndarray:
    """(N,) bool: the voting slices that have a voting neighbour in their stack, or no neighbour at all."""

    def place(scan: Scan, step: int) -> tuple[object, int]:
        return scan.source if scan.in_volume else scan.patient, (scan.slice or 0) + step

    votes_at = {place(scan, 0): vote for scan, vote in zip(scans, voting, strict=True)}
    around = [[votes_at[near] for near in (place(s, -1), place(s, 1)) if near in votes_at] for s in scans]
    return voting & [any(neighbours) or not neighbours for neighbours in around]
