"""report.html: one page that needs no other file. Its plots are inline SVG, so every name in them is text."""

import base64
from pathlib import Path
from typing import Any

import numpy as np

from scratchnet.data import Dataset, Scan, resize, scale_to_bytes
from scratchnet.study.console import class_counts, decimal, percent
from scratchnet.study.experiment import Results
from scratchnet.study.metrics import roc_curve
from scratchnet.study.model import Model, Prediction
from scratchnet.study.pipeline import Paper

PICTURE = 160  # pixels a side
GALLERY = 12  # pictures
MAX_PREDICTED = 60
CURVE_POINTS = 400


def study_page(results: Results, metrics: dict[str, Any], paper: Paper, explanation: list[str]) -> str:
    dataset, classes = results.dataset, results.dataset.classes
    labels, predicted = dataset.labels[results.tested], results.probabilities.argmax(axis=1)

    def gallery(rows: np.ndarray, kinds: np.ndarray) -> list[dict[str, Any]]:
        scans = {row: dataset.scans[results.tested[row]] for row in _varied(rows, kinds[rows])}
        return [_card(scan, classes[predicted[row]]) for row, scan in scans.items()]

    return _render(
        "study.html",
        m=metrics,
        paper=paper,
        explanation=explanation,
        counts=class_counts(dataset),
        curves=[_curve(labels == k, results.probabilities[:, k]) for k in range(len(classes))],
        folds=_fold_table(results),
        samples=gallery(np.flatnonzero(predicted == labels), labels),
        mistakes=gallery(np.flatnonzero(predicted != labels), labels * len(classes) + predicted),
        wrong=int(np.sum(predicted != labels)),
    )


def prediction_page(dataset: Dataset, prediction: Prediction, model: Model) -> str:
    shown = zip(dataset.scans[:MAX_PREDICTED], prediction.labels.tolist(), strict=False)
    return _render(
        "prediction.html",
        model=model,
        counts={name: int(np.sum(prediction.labels == name)) for name in model.classes},
        seen=int(prediction.seen_in_training.sum()),
        cards=[_card(scan, label) for scan, label in shown],
    )


def _render(template: str, **values: Any) -> str:
    import jinja2

    loader = jinja2.FileSystemLoader(Path(__file__).with_name("templates"))
    environment = jinja2.Environment(
        loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"percent": percent, "decimal": decimal}
    return environment.get_template(template).render(values)


def _varied(rows: np.ndarray, kinds: np.ndarray) -> list[int]:
    """A gallery's worth of `rows`, drawn at random from each kind in turn, and set out kind by kind."""
    rng = np.random.default_rng(0)
    turn = np.empty(len(rows))
    for kind in np.unique(kinds):
        turn[kinds == kind] = rng.permutation(np.sum(kinds == kind))
    chosen = np.argsort(turn, kind="stable")[:GALLERY]
    return rows[chosen[np.argsort(kinds[chosen], kind="stable")]].tolist()


def _card(scan: Scan, predicted: str) -> dict[str, Any]:
    """A scan as the pipeline saw it: scaled by its own range, and square."""
    import imageio.v3 as iio

    jpeg = iio.imwrite("<bytes>", resize(scale_to_bytes(scan.image()), PICTURE), extension=".jpg", quality=85)
    return {"scan": scan, "predicted": predicted, "jpeg": base64.b64encode(jpeg).decode()}


def _curve(positive: np.ndarray, score: np.ndarray) -> str:
    """An ROC curve as the points of an SVG polyline in a square of 100; none if the class was not tested."""
    points = np.column_stack(roc_curve(positive, score))
    kept = points[np.unique(np.linspace(0, len(points) - 1, CURVE_POINTS).astype(int))]
    return " ".join(f"{100 * x:.1f},{100 - 100 * y:.1f}" for x, y in kept if np.isfinite(x + y))


def _fold_table(results: Results) -> list[dict[str, Any]]:
    labels, classes = results.dataset.labels, len(results.dataset.classes)
    return [
        {
            "number": k,
            "groups": len(np.unique(results.groups.index[results.fold == k])),
            "scans": np.bincount(labels[results.fold == k], minlength=classes).tolist(),
        }
        for k in np.unique(results.fold).tolist()
    ]
