"""What a saved model says of new scans."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from scratchnet.data import Scan
from scratchnet.study.answers import Answers, join_notes
from scratchnet.study.masks import make_masks
from scratchnet.study.out_of_distribution import BLANK, UNLIKE, is_constant
from scratchnet.study.outputs import NOTICE
from scratchnet.study.reading import Described
from scratchnet.study.sizes import areas_mm2, volumes_ml
from scratchnet.study.stacks import stack_of
from scratchnet.study.verdicts import Verdict, find_verdicts, healthy_classes

NO_HEALTHY_CLASS = "this model has no healthy class, so it cannot tell whether there is a tumour"


@dataclass(frozen=True)
class Prediction:
    """A row for each scan, in the order given."""

    labels: np.ndarray  # (N,) class names; "" for an unfamiliar picture, and from a model that only segments
    probabilities: np.ndarray  # (N, classes), in the order of `classes`
    classes: list[str]
    files: list[str]  # "" for an array
    seen_in_training: np.ndarray  # (N,) bool: the model was trained on this very picture
    masks: Sequence[np.ndarray] | None  # bool, at each scan's own size, from a pipeline that segments
    notes: list[str]  # what to know of each answer, such as "no head found"
    slices: list[int | None]  # a scan's axial index in its volume
    verdicts: list[Verdict]  # one for each patient
    fingerprints: np.ndarray  # (N,) a 64-bit hash of each scan
    unfamiliar: np.ndarray  # (N,) bool: unlike the training scans, so with even odds and an empty mask
    area_pixels: np.ndarray | None  # (N,) of each mask
    area_mm2: np.ndarray | None  # (N,) NaN where the file gives no spacing
    notice: str = NOTICE


def make_prediction(
    scans: list[Scan],
    described: Described,
    answers: Answers,
    classes: list[str],
    reasons: list[str],
    seen_in_training: np.ndarray,
) -> Prediction:
    """From a model's `answers`. A scan with one of the `reasons` why it is unfamiliar gets none."""
    for row in np.flatnonzero(np.isin(answers.predicted, healthy_classes(classes))):
        if reasons[row] == BLANK and stack_of(scans[row]):  # beyond the head, "no tumour" is simply right
            reasons[row] = ""
    unfamiliar = np.array(reasons) != ""

    masks = None
    if answers.masks is not None:
        masks = make_masks(
            scans, described.frames, answers.masks, unfamiliar | is_constant(described.thumbnails)
        )
    verdicts = find_verdicts(scans, answers.predicted, classes, described.thumbnails, masks, unfamiliar)
    if masks is not None:
        refused = np.isin(reasons, ["", BLANK], invert=True)  # nobody knows what such a slice shows
        volumes = volumes_ml(scans, np.where(refused, np.nan, masks.areas))
        verdicts = [replace(verdict, volume_ml=volumes.get(verdict.patient)) for verdict in verdicts]

    caveat = "" if healthy_classes(classes) else NO_HEALTHY_CLASS
    return Prediction(
        labels=np.where(unfamiliar, "", np.array(classes or [""])[answers.predicted]),
        probabilities=np.where(unfamiliar[:, None], 1 / max(len(classes), 1), answers.probabilities),
        classes=classes,
        files=[scan.file for scan in scans],
        seen_in_training=seen_in_training,
        masks=masks,
        notes=join_notes(
            [reason and f"{UNLIKE} ({reason})" for reason in reasons],
            masks.with_notes(answers.notes) if masks else answers.notes,
            ["" if reason else caveat for reason in reasons],
        ),
        slices=[scan.slice for scan in scans],
        verdicts=[replace(verdict, note=caveat) for verdict in verdicts],
        fingerprints=described.fingerprints(),
        unfamiliar=unfamiliar,
        area_pixels=None if masks is None else masks.areas,
        area_mm2=None if masks is None else areas_mm2(scans, masks.areas),
    )
