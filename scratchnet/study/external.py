"""--external: the kept model, tested on a second data set from which all that it has seen is left out."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from scratchnet.data import Dataset, InputError, Scan, find_groups
from scratchnet.study.class_names import class_meaning
from scratchnet.study.identities import Acquaintances
from scratchnet.study.pipeline import Pipeline
from scratchnet.study.reading import describe_scans
from scratchnet.study.results import Results
from scratchnet.study.sketches import known_patients, of_its_patients, read_thumbnails, recognise, sketch


@dataclass(frozen=True)
class External:
    """The second data set's scans that can be tested, and an account of the rest."""

    scans: list[Scan]
    inputs: np.ndarray
    thumbnails: np.ndarray
    labels: np.ndarray  # indices into the training data's classes
    groups: np.ndarray
    account: dict[str, Any]

    def test(self, pipeline: Pipeline, classes: list[str]) -> Results:
        fold, answers = np.ones(len(self.scans), int), pipeline.answer(self.inputs)
        return Results(self.scans, classes, self.labels, self.groups, fold, answers, self.thumbnails)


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
    other: Dataset, trained: Dataset, pipeline: Pipeline, known: Acquaintances, seed: int
) -> External:
    """Leave out unmatched classes, and every group with a `known` picture, or a known id that is not generic.

    The two data sets may choose different slices of one patient, so those that either left out count too.
    """
    matched = match_classes(other, trained.classes)
    described = describe_scans(pipeline, other.scans, progress=True)
    groups = find_groups(described.thumbnails, other.patients, seed=seed)
    unchosen = sketch(read_thumbnails(of_its_patients(trained, trained.left_out)))
    copied = recognise(described.thumbnails, np.concatenate([known.sketches, unchosen]))
    _, named = known.match_ids(other.patients)
    seen = copied | named | known_patients(other, other.left_out, known.sketches)
    unseen = ~np.isin(groups.index, groups.index[seen])
    rows = np.flatnonzero(unseen & [scan.label in matched for scan in other.scans])
    if not len(rows):
        raise InputError(
            f"--external {other.name}: nothing is left to test. Every group of a matching class shares a"
            " picture or a patient with the training data"
        )
    scans = [other.scans[row] for row in rows]
    total, remaining = (Counter(scan.label for scan in some) for some in (other.scans, scans))
    account = {
        "name": other.name,
        "scans": len(other),
        "tested": len(rows),
        "groups": len(groups),
        "tested_groups": len(np.unique(groups.index[rows])),
        "copies_of_training_scans": int(copied.sum()),
        "unmatched_classes": [name for name in other.classes if name not in matched],
        "remaining": {name: {"scans": total[name], "tested": remaining[name]} for name in other.classes},
    }
    labels = np.array([matched[scan.label] for scan in scans])
    return External(
        scans, described.inputs[rows], described.thumbnails[rows], labels, groups.names[rows], account
    )


def explain_external(account: dict[str, Any]) -> list[str]:
    sentences = [
        "{copies_of_training_scans} of the {scans} scans in {name} are also in the training data."
        " Every group that shares a picture or a patient with it is left out.".format(**account),
        "That leaves {tested} scans in {tested_groups} of {groups} groups.".format(**account),
    ]
    if unmatched := account["unmatched_classes"]:
        sentences += [
            f"These classes match none that was trained on, and are left out: {', '.join(unmatched)}."
        ]
    return sentences
