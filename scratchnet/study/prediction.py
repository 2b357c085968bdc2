"""What a saved model says of new scans."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from scratchnet.data import Scan
from scratchnet.study.answers import Answers
from scratchnet.study.outlines import Masks
from scratchnet.study.outputs import NOTICE
from scratchnet.study.reading import Described
from scratchnet.study.sizes import areas_mm2, volumes_ml
from scratchnet.study.strangers import BLANK, UNLIKE, find_strangers
from scratchnet.study.verdicts import Verdict, find_verdicts, healthy_classes, stack_of


@dataclass(frozen=True)
class Prediction:
    """A row for each scan, in the order given."""

    labels: np.ndarray  # (N,) class names; "" for an unfamiliar picture, and from a model that only segments
    probabilities: np.ndarray  # (N, classes), in the order of `classes`
    classes: list[str]
    files: list[str]  # "" for an array
    seen_in_training: np.ndarray  # (N,) bool: the model was trained on this very picture
    masks: Sequence[np.ndarray] | None  # bool, at each scan's own size, from a pipeline that segments
    notes: list[str]  # what went amiss, such as "no head found"; mostly ""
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
    trained_on: np.ndarray,
    limits: dict[str, float] | None,
) -> Prediction:
    """From a pipeline's `answers`. `trained_on` holds the fingerprints of its training scans."""
    reasons = find_strangers(scans, described.glimpses, limits) if limits else [""] * len(scans)
    for row in np.flatnonzero(np.isin(answers.predicted, healthy_classes(classes))):
        if reasons[row] == BLANK and stack_of(scans[row]):  # beyond the head, "no tumour" is simply right
            reasons[row] = ""
    unfamiliar = np.array(reasons) != ""
    answers = _withheld(answers, unfamiliar, reasons)
    verdicts = find_verdicts(scans, answers, classes, described.thumbnails, unfamiliar)

    masks, pixels = None, None
    if answers.masks is not None:
        masks = Masks(answers.masks, described.shapes)
        pixels = np.array([np.count_nonzero(mask) for mask in masks])
        refused = np.isin(reasons, ["", BLANK], invert=True)  # nobody knows what such a slice shows
        volumes = volumes_ml(scans, np.where(refused, np.nan, pixels))
        verdicts = [replace(verdict, volume_ml=volumes.get(verdict.patient)) for verdict in verdicts]
    fingerprints = described.fingerprints()
    return Prediction(
        labels=np.where(unfamiliar, "", np.array(classes or [""])[answers.predicted]),
        probabilities=answers.probabilities,
        classes=classes,
        files=[scan.file for scan in scans],
        seen_in_training=np.isin(fingerprints, trained_on),
        masks=masks,
        notes=list(answers.notes or ()),
        slices=[scan.slice for scan in scans],
        verdicts=verdicts,
        fingerprints=fingerprints,
        unfamiliar=unfamiliar,
        area_pixels=pixels,
        area_mm2=None if pixels is None else areas_mm2(scans, pixels),
    )


def _withheld(answers: Answers, unfamiliar: np.ndarray, reasons: list[str]) -> Answers:
    """For the `unfamiliar` rows: the same probability for every class, no outline, and a note of why."""
    even = 1 / max(answers.probabilities.shape[1], 1)
    notes = [
        "; ".join(filter(None, [reason and f"{UNLIKE} ({reason})", note]))
        for reason, note in zip(reasons, answers.notes or [""] * len(reasons), strict=True)
    ]
    masks = None if answers.masks is None else answers.masks * ~unfamiliar[:, None, None]
    return Answers(np.where(unfamiliar[:, None], even, answers.probabilities), masks, notes)
