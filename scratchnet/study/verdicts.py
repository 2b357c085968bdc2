"""One answer for a patient, from the answers for the slices of their volumes.

Each slice that shows a tumour votes for its class: with the tumour's area if the pipeline segments, else with
one vote. Where a class means "no tumour", that is the verdict unless two neighbouring slices show one, since
among a hundred slices a lone false alarm is to be expected.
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
    volumes = defaultdict(list)
    for row, scan in enumerate(scans):
        if scan.patient:
            volumes[scan.patient].append(row)
    if not volumes or not classes:
        return []
    predicted = answers.probabilities.argmax(axis=1)
    healthy = [k for k, name in enumerate(classes) if class_meaning(name) == HEALTHY]
    shows_head = np.isin(np.arange(len(scans)), unit_vectors(thumbnails)[1])
    votes = shows_head & ~np.isin(predicted, healthy)
    if answers.masks is not None:
        votes = votes * np.array([np.count_nonzero(belief > 127) for belief in answers.masks])
    fallback = classes[healthy[0]] if healthy else NOTHING_FOUND
    return [
        _count(patient, predicted[rows], votes[rows], classes, fallback, needs_pair=bool(healthy))
        for patient, rows in volumes.items()
    ]


def _count(
    patient: str,
    predicted: np.ndarray,
    votes: np.ndarray,
    classes: list[str],
    fallback: str,
    needs_pair: bool,
) -> Verdict:
    voting = votes > 0
    counts = patient, len(votes), int(voting.sum())
    if not np.any(voting[1:] & voting[:-1] if needs_pair and len(votes) > 1 else voting):
        return Verdict(*counts, fallback, None)
    tally = np.bincount(predicted, votes)
    return Verdict(*counts, classes[tally.argmax()], float(tally.max() / tally.sum()))
