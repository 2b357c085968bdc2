"""--external: the kept model, tested on a second data set from which all that it has seen is left out."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from scratchnet.data import Dataset, InputError, Scan
from scratchnet.data.groups import group_scans
from scratchnet.study.class_names import class_meaning
from scratchnet.study.known_patients import (
    explain_shared_ids,
    find_known_patients,
    read_thumbnails,
    slices_of_its_patients,
)
from scratchnet.study.model import Model
from scratchnet.study.pipeline import Pipeline
from scratchnet.study.reading import Described, describe_scans
from scratchnet.study.results import Results
from scratchnet.study.training import NO_CLASS
from scratchnet.study.training_record import TrainingRecord


@dataclass(frozen=True)
class External:
    """The second data set's scans that can be tested, and an account of the rest."""

    scans: list[Scan]
    described: Described
    labels: np.ndarray  # indices into the training data's classes, or NO_CLASS
    groups: np.ndarray
    account: dict[str, Any]

    def test(self, model: Model) -> Results:
        described, fold = self.described, np.ones(len(self.scans), int)
        truth = model.classes, self.labels, self.groups
        answers = model.answer(described.inputs)
        far = model.safeguards.too_far(self.scans, answers.deviations, described.thumbnails)
        return Results(self.scans, *truth, fold, answers, described.thumbnails, described.frames, far)


def match_classes(other: Dataset, classes: list[str]) -> dict[str, int]:
    """For each of `other`'s class names that the training data has too, its index there."""
    if not classes:  # only masks are scored
        if not other.has_masks:
            raise InputError(f"--external {other.name}: has no masks, and the training data has no labels")
        return dict.fromkeys((scan.label for scan in other.scans), 0)
    index = {class_meaning(name): k for k, name in enumerate(classes)} | {n: k for k, n in enumerate(classes)}
    found = {name: index.get(name, index.get(class_meaning(name))) for name in other.classes}
    if matched := {name: k for name, k in found.items() if k is not None}:
        return matched
    theirs, ours = ", ".join(other.classes) or "it has no labels", ", ".join(classes)
    raise InputError(f"--external {other.name}: none of its classes ({theirs}) is one of ours ({ours})")


def prepare_external(
    other: Dataset, trained: Dataset, pipeline: Pipeline, known: TrainingRecord, seed: int
) -> External:
    """Leave out unmatched classes, and every group with a `known` image or id.

    The two data sets may choose different slices of one patient, so those that either left out count too.
    """
    matched = match_classes(other, trained.classes)
    described = describe_scans(pipeline, other.scans, progress=True)
    groups = group_scans(other.scans, described.thumbnails, seed=seed)
    unchosen = read_thumbnails(slices_of_its_patients(trained, trained.left_out))
    record = TrainingRecord.of(unchosen, np.array([""]), earlier=known)
    seen = find_known_patients(record, other, described.thumbnails, groups.index, other.left_out)
    classified = ~seen.barred & [scan.label in matched for scan in other.scans]
    unlabelled = np.array([not scan.label for scan in other.scans])  # a segmenter is tested on these too
    unmatched = np.isin(groups.index, groups.index[~unlabelled & ~classified])
    rows = np.flatnonzero(classified | (unlabelled & ~seen.barred & ~unmatched))
    if not classified.any():
        sentences = [
            "nothing is left to test.",
            "Every group of a matching class shares an image or a patient id with the training data.",
            *explain_shared_ids(seen.by_id_alone),
        ]
        raise InputError(f"--external {other.name}: {' '.join(sentences)}")
    scans = [other.scans[row] for row in rows]
    total, remaining = (Counter(scan.label for scan in some) for some in (other.scans, scans))
    account = {
        "name": other.name,
        "scans": len(other),
        "tested": len(rows),
        "groups": len(groups),
        "tested_groups": len(np.unique(groups.index[rows])),
        "copies_of_training_scans": int(seen.copies.sum()),
        "patients_known_by_id_alone": seen.by_id_alone,
        "unmatched_classes": [name for name in other.classes if name not in matched],
        "remaining": {name: {"scans": total[name], "tested": remaining[name]} for name in other.classes},
    }
    labels = np.array([matched.get(scan.label, NO_CLASS) for scan in scans])
    return External(scans, described[rows], labels, groups.names[rows], account)


def explain_external(account: dict[str, Any]) -> list[str]:
    sentences = [
        "{copies_of_training_scans} of the {scans} scans in {name} are also in the training data."
        " Every group that shares an image or a patient id with it is left out.".format(**account),
        *explain_shared_ids(account["patients_known_by_id_alone"]),
        "That leaves {tested} scans in {tested_groups} of {groups} groups.".format(**account),
    ]
    if unmatched := account["unmatched_classes"]:
        sentences += [
            f"These classes match none that was trained on, and are left out: {', '.join(unmatched)}."
        ]
    return sentences
