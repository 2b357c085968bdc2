"""What a run prints."""

import io
import logging
import math
import sys
import warnings
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from scratchnet.data import Dataset
from scratchnet.data.names import is_hidden
from scratchnet.study.comparison import CAVEAT, grid
from scratchnet.study.out_of_distribution import UNLIKE
from scratchnet.study.outputs import NOTICE
from scratchnet.study.pipeline import Paper
from scratchnet.study.prediction import NO_HEALTHY_CLASS, Prediction
from scratchnet.study.wording import count, decimal, percent, size

MAX_LISTED = 20


def prepare() -> None:
    """Let any name be printed, and quieten the decoders: a faulty file gets one line, of ours.

    Theirs may also quote a DICOM header, and so a patient's name.
    """
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    warnings.filterwarnings("ignore", module=r"(PIL|pydicom)\.")
    for name in ("tifffile", "pydicom", "nibabel.global"):
        logging.getLogger(name).disabled = True


def print_table(rows: list[list[Any]], text_columns: int = 1) -> None:
    """Text to the left, numbers to the right."""
    widths = [max(len(str(cell)) for cell in column) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = (f"{cell!s:{'<' if c < text_columns else '>'}{widths[c]}}" for c, cell in enumerate(row))
        print("  " + "  ".join(cells).rstrip())


def class_counts(dataset: Dataset) -> list[list[Any]]:
    """Each class's name, scans and patients."""
    scans = Counter(scan.label for scan in dataset.scans)
    patients = Counter(label for label, known in {(s.label, s.patient) for s in dataset.scans} if known)
    return [[name, scans[name], patients[name] or "unknown"] for name in dataset.classes]


def print_dataset(dataset: Dataset, example: str) -> None:
    warn_if_synthetic(dataset, example)
    patients = len({scan.patient for scan in dataset.scans} - {""})
    of_whom = f"of {count(patients, 'patient')}" if patients else "without patient ids"
    print(f"{dataset.name}: {count(len(dataset), 'scan')} {of_whom}")
    if dataset.classes:
        print_table([["class", "scans", "patients"], *class_counts(dataset)])
    print_skipped(dataset)


def warn_if_synthetic(dataset: Dataset, example: str) -> None:
    if dataset.synthetic:
        print(f"These scans are synthetic. For real ones, run: scratchnet {example} --data FOLDER")


def print_skipped(dataset: Dataset) -> None:
    for note in dataset.notes:
        print(note)
    if skipped := sorted(dataset.skipped, key=lambda file: any(map(is_hidden, file.split("/")))):
        examples = ", ".join([file.strip() for file in skipped[:4]] + ["..."] * (len(skipped) > 4))
        print(f"Skipped {len(skipped)} other {'files or folders' if skipped[1:] else 'file'}: {examples}")


def print_scores(metrics: dict[str, Any], paper: Paper | None = None) -> None:
    if metrics["classes"]:
        _print_classification(metrics)
    if "segmentation" in metrics:
        slices = metrics["segmentation"]["per_slice"]
        alarms = " False alarms on {false_alarms} of the {without_tumour} slices without.".format(**slices)
        print(
            f"Dice {decimal(metrics['dice'])} over {count(slices['with_tumour'], 'slice')} with tumour,"
            f" {decimal(metrics['dice_per_volume'])} per patient.{alarms * bool(slices['without_tumour'])}"
        )
    for note, scans in metrics["notes"].items():
        print(f"{count(scans, 'scan')}: {note}.")
    if paper and paper.accuracy and metrics["classes"]:
        source = "The paper" if paper.followed else "This method follows no paper. For comparison, one"
        print(f"{source} reports {percent(paper.accuracy)} on {paper.data}. {paper.protocol}")


def _print_classification(metrics: dict[str, Any]) -> None:
    rows = [
        [name, s["scans"], *map(percent, (s["sensitivity"], s["precision"], s["f1"])), decimal(s["auc"])]
        for name, s in metrics["per_class"].items()
    ]
    print()
    print_table([["class", "tested", "sensitivity", "precision", "F1", "AUC"], *rows])
    low, high = map(percent, metrics["accuracy_interval"])
    print(
        f"\nAccuracy {percent(metrics['accuracy'])} (95% interval {low} to {high}),"
        f" balanced {percent(metrics['balanced_accuracy'])}{', on synthetic scans' * metrics['synthetic']}."
        f" Always answering {metrics['majority_class']} gives {percent(metrics['majority_accuracy'])}."
    )
    if (strict := metrics["accuracy_counting_refusals"]) < metrics["accuracy"]:
        print(f"Counting the scans that --predict would refuse as wrong: {percent(strict)}.")
    for name, accuracy in metrics["stage_accuracy"].items():
        print(f"{name}: {percent(accuracy)}.")
    if patients := metrics.get("per_patient"):
        tested = count(patients["patients"], "patient")
        print(
            f"By the votes of their slices, {percent(patients['accuracy'])} of {tested} are right"
            f" (majority class {percent(patients['majority_accuracy'])})."
        )
    sure = percent(metrics["calibration"]["mean_confidence"])
    print(f"Calibration error {decimal(metrics['calibration_error'])}, at a mean confidence of {sure}.")
    if metrics.get("calibrated") is False:
        print("There are too few training patients to calibrate the probabilities.")
    if control := metrics.get("shortcut_control"):
        print(
            f"With the tumour blanked out: {percent(control['accuracy'])}."
            f" Blanked thumbnails alone give {percent(control['thumbnail_accuracy'])},"
            f" and the largest class is {percent(control['largest_class_share'])}."
        )


def print_comparison(records: list[dict[str, Any]]) -> None:
    for score, text in (("accuracy", percent), ("dice", decimal)):
        if table := grid(records, score):
            print()
            columns = next(iter(table.values()))
            rows = (
                [row, *(text(cell[score] if cell else None) for cell in cells.values())]
                for row, cells in table.items()
            )
            print_table([[score, *columns], *rows])
    if baseline := next(filter(None, (record["majority_accuracy"] for record in records)), None):
        print(f"Always answering the majority class gives {percent(baseline)}.")
    print(CAVEAT)


def print_predictions(prediction: Prediction) -> None:
    if verdicts := prediction.verdicts[:MAX_LISTED]:
        rows: list[list[Any]] = [["patient", "verdict", "slices", "voting", "outlined mL"]]
        rows += [
            [v.patient, v.predicted or "-", v.slices, v.voting_slices, size(v.volume_ml)] for v in verdicts
        ]
        print_table(rows if any(v.volume_ml is not None for v in verdicts) else [row[:4] for row in rows], 2)
    if prediction.classes:
        _print_labels(prediction)
    if unfamiliar := int(prediction.unfamiliar.sum()):
        print(f"No answer for {count(unfamiliar, 'picture')} {UNLIKE}. The note in predictions.csv says why.")
    if any(NO_HEALTHY_CLASS in note for note in prediction.notes):
        print(f"Note: {NO_HEALTHY_CLASS}.")
    if seen := int(prediction.seen_in_training.sum()):
        print(f"The model was trained on {seen} of these scans, so its answers for them prove nothing.")


def area(prediction: Prediction, row: int) -> str:
    """Of a scan's outline: in mm² if its spacing is known. "" from a model that draws none."""
    if prediction.area_pixels is None or prediction.area_mm2 is None or prediction.unfamiliar[row]:
        return ""
    mm2 = prediction.area_mm2[row]
    return count(prediction.area_pixels[row], "pixel") if math.isnan(mm2) else f"{mm2:.0f} mm²"


def _print_labels(prediction: Prediction) -> None:
    if len(prediction.files) > MAX_LISTED:
        counts = ([name, np.sum(prediction.labels == name)] for name in prediction.classes)
        print_table([["predicted", "scans"], *counts])
        return
    rows = [["file", "predicted", "probability", "outlined" * (prediction.masks is not None)]]
    for row, (file, number) in enumerate(zip(prediction.files, prediction.slices, strict=True)):
        name = file if number is None else f"{file}, slice {number}"
        answer = [prediction.labels[row], decimal(prediction.probabilities[row].max())]
        rows.append([name, *([UNLIKE, "-"] if prediction.unfamiliar[row] else answer), area(prediction, row)])
    print_table(rows, 2)


def print_written(names: list[str], folder: Path) -> None:
    print(f"Wrote {', '.join(names)} to {folder}\n{NOTICE}")
