"""What a run prints."""

import io
import logging
import math
import sys
import warnings
from collections import Counter
from typing import Any

import numpy as np

from scratchnet.data import Dataset
from scratchnet.study.model import Prediction
from scratchnet.study.pipeline import Paper
from scratchnet.study.protocol import count

MAX_LISTED = 20


def prepare() -> None:
    """Let any name be printed, and quieten the decoders: a faulty file gets one line, of ours."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    warnings.filterwarnings("ignore", module=r"PIL\.")
    logging.getLogger("tifffile").disabled = True


def percent(fraction: float | None) -> str:
    return "-" if fraction is None or math.isnan(fraction) else f"{fraction:.1%}"


def decimal(value: float | None) -> str:
    return "-" if value is None or math.isnan(value) else f"{value:.3f}"


def print_table(rows: list[list[Any]], text_columns: int = 1) -> None:
    """Text to the left, numbers to the right."""
    widths = [max(len(str(cell)) for cell in column) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = (f"{cell!s:{'<' if c < text_columns else '>'}{widths[c]}}" for c, cell in enumerate(row))
        print("  " + "  ".join(cells))


def class_counts(dataset: Dataset) -> list[list[Any]]:
    """Each class's name, scans and patients."""
    scans = Counter(scan.label for scan in dataset.scans)
    patients = Counter(label for label, known in {(s.label, s.patient) for s in dataset.scans} if known)
    return [[name, scans[name], patients[name] or "unknown"] for name in dataset.classes]


def print_dataset(dataset: Dataset) -> None:
    patients = len({scan.patient for scan in dataset.scans} - {""})
    of_whom = f"of {count(patients, 'patient')}" if patients else "without patient ids"
    print(f"{dataset.name}: {count(len(dataset), 'scan')} {of_whom}")
    print_table([["class", "scans", "patients"], *class_counts(dataset)])
    print_skipped(dataset)


def print_skipped(dataset: Dataset) -> None:
    if skipped := dataset.skipped:
        examples = ", ".join([*skipped[:4], "..."] if skipped[4:] else skipped)
        print(f"Skipped {len(skipped)} other {'files or folders' if skipped[1:] else 'file'}: {examples}")


def print_scores(metrics: dict[str, Any], paper: Paper) -> None:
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
    )
    if paper.accuracy:
        print(f"The paper reports {percent(paper.accuracy)}. {paper.protocol}")


def print_predictions(prediction: Prediction) -> None:
    if len(prediction.files) <= MAX_LISTED:
        rows = zip(prediction.files, prediction.labels, prediction.probabilities.max(axis=1), strict=True)
        print_table([["file", "predicted", "probability"], *([f, c, decimal(p)] for f, c, p in rows)], 2)
    else:
        print_table(
            [["predicted", "scans"], *([c, np.sum(prediction.labels == c)] for c in prediction.classes)]
        )
    if seen := int(prediction.seen_in_training.sum()):
        print(f"The model was trained on {seen} of these scans, so its answers for them prove nothing.")
