"""report.html: one page that needs no other file. Every name in it is escaped, and so stays text."""

from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from scratchnet.data import Dataset
from scratchnet.study import drawing
from scratchnet.study.calibration import accuracy_by_share
from scratchnet.study.comparison import CAVEAT, grid
from scratchnet.study.console import decimal, percent
from scratchnet.study.external import explain_external
from scratchnet.study.model import Model, Prediction
from scratchnet.study.outlines import enlarge
from scratchnet.study.results import Results

GALLERY = 12  # pictures
OUTLINED = 6  # pictures each of the best, median and worst outlines
MAX_PREDICTED = 60


def study_page(results: Results, metrics: dict[str, Any], **values: Any) -> str:
    values |= _classification(results) if results.classes else {}
    return render("study.html", m=metrics, outlined=_outlined(results), caveat=CAVEAT, **values)


def _classification(results: Results) -> dict[str, Any]:
    labels, classes, probabilities = results.labels, results.classes, results.answers.probabilities
    predicted = probabilities.argmax(axis=1)

    def gallery(rows: np.ndarray, kinds: np.ndarray) -> list[dict[str, Any]]:
        scans = {row: results.scans[row] for row in _varied(rows, kinds[rows])}
        return [
            {"scan": scan, "predicted": classes[predicted[row]], "picture": drawing.picture(scan.image())}
            for row, scan in scans.items()
        ]

    return {
        "curves": [drawing.roc_points(labels == k, probabilities[:, k]) for k in range(len(classes))],
        "answered": drawing.share_curve(accuracy_by_share(probabilities.max(axis=1), predicted == labels)),
        "samples": gallery(np.flatnonzero(predicted == labels), labels),
        "mistakes": gallery(np.flatnonzero(predicted != labels), labels * len(classes) + predicted),
        "wrong": int(np.sum(predicted != labels)),
    }


def _outlined(results: Results) -> dict[str, list[dict[str, Any]]]:
    """Truth and prediction, on the slices with the best, the median and the worst Dice."""
    if results.outlines is None or results.answers.masks is None:
        return {}
    dice, beliefs = results.outlines.dice, results.answers.masks
    ranked = np.argsort(-dice)[: np.sum(~np.isnan(dice))]
    middle = max(len(ranked) - OUTLINED, 0) // 2

    def card(row: int) -> dict[str, Any]:
        scan = results.scans[row]
        image = scan.image()
        picture = drawing.picture(image, scan.mask(), enlarge(beliefs[row], image.shape))
        return {"scan": scan, "dice": dice[row], "picture": picture}

    parts = {"Best": ranked[:OUTLINED], "Median": ranked[middle:][:OUTLINED], "Worst": ranked[-OUTLINED:]}
    return {name: [card(row) for row in rows] for name, rows in parts.items()}


def prediction_page(dataset: Dataset, prediction: Prediction, model: Model) -> str:
    def card(row: int) -> dict[str, Any]:
        scan, mask = dataset.scans[row], None if prediction.masks is None else prediction.masks[row]
        picture = drawing.picture(scan.image(), mask=mask)
        return {"scan": scan, "predicted": str(prediction.labels[row]), "picture": picture}

    shown = np.unique(np.linspace(0, len(dataset) - 1, MAX_PREDICTED).round().astype(int))
    return render(
        "prediction.html",
        model=model,
        scans=len(dataset),
        counts={name: int(np.sum(prediction.labels == name)) for name in model.classes},
        seen=int(prediction.seen_in_training.sum()),
        notes=Counter(note for note in prediction.notes if note),
        verdicts=prediction.verdicts,
        cards=[card(row) for row in shown],
    )


def render(template: str, **values: Any) -> str:
    import jinja2

    loader = jinja2.FileSystemLoader(Path(__file__).with_name("templates"))
    environment = jinja2.Environment(
        loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"percent": percent, "decimal": decimal, "grid": grid}
    environment.filters |= {
        "picture": drawing.picture,
        "chart": drawing.chart,
        "spider": drawing.spider_points,
    }
    environment.filters |= {"array": np.asarray, "explain_external": explain_external}
    return environment.get_template(template).render(values)


def _varied(rows: np.ndarray, kinds: np.ndarray) -> list[int]:
    """A gallery's worth of `rows`, drawn at random from each kind in turn, and set out kind by kind."""
    rng = np.random.default_rng(0)
    turn = np.empty(len(rows))
    for kind in np.unique(kinds):
        turn[kinds == kind] = rng.permutation(np.sum(kinds == kind))
    chosen = np.argsort(turn, kind="stable")[:GALLERY]
    return rows[chosen[np.argsort(kinds[chosen], kind="stable")]].tolist()
