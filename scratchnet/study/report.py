"""report.html: one page that needs no other file. Every name in it is escaped, and so stays text."""

from pathlib import Path
from typing import Any

import numpy as np

from scratchnet.data import Dataset
from scratchnet.study import drawing
from scratchnet.study.answers import count_notes
from scratchnet.study.calibration import accuracy_by_share
from scratchnet.study.comparison import CAVEAT, grid
from scratchnet.study.console import area
from scratchnet.study.external import explain_external
from scratchnet.study.model import Model
from scratchnet.study.prediction import Prediction
from scratchnet.study.results import Results
from scratchnet.study.training import spread_rows
from scratchnet.study.wording import decimal, percent, size

GALLERY = 12  # pictures
OUTLINED = 6  # pictures each of the best, median and worst outlines
MAX_PREDICTED = 60


def study_page(
    results: Results, metrics: dict[str, Any], heatmaps: dict[int, np.ndarray], **values: Any
) -> str:
    values |= _classification(results, heatmaps) if results.classes else {}
    return render("study.html", m=metrics, outlined=_outlined(results), caveat=CAVEAT, **values)


def _classification(results: Results, heatmaps: dict[int, np.ndarray]) -> dict[str, Any]:
    labels, classes, probabilities = results.labels, results.classes, results.answers.probabilities
    predicted, scored = probabilities.argmax(axis=1), results.classified
    correct = predicted[scored] == labels[scored]
    outcome = labels * len(classes) + predicted

    def card(row: int, heat: np.ndarray | None) -> dict[str, Any]:
        scan = results.scans[row]
        picture = drawing.picture(scan.image(), None if heat is None else scan.mask(), heat=heat)
        return {"scan": scan, "predicted": classes[predicted[row]], "picture": picture}

    def gallery(rows: np.ndarray, heated: bool = False) -> list[dict[str, Any]]:
        return [card(row, heatmaps[row] if heated else None) for row in _varied(rows, outcome[rows])]

    return {
        "curves": [
            drawing.roc_points(labels[scored] == k, probabilities[scored, k]) for k in range(len(classes))
        ],
        "answered": drawing.share_curve(accuracy_by_share(probabilities[scored].max(axis=1), correct)),
        "samples": gallery(scored[correct]),
        "mistakes": gallery(scored[~correct]),
        "explained": gallery(np.array([*heatmaps], int), heated=True),
        "wrong": int(np.sum(~correct)),
    }


def _outlined(results: Results) -> dict[str, list[dict[str, Any]]]:
    """Truth and prediction, on the slices with the best, the median and the worst Dice."""
    if results.outlines is None or results.masks is None:
        return {}
    dice, masks = results.outlines.dice, results.masks
    ranked = np.argsort(-dice)[: np.sum(~np.isnan(dice))]
    middle = max(len(ranked) - OUTLINED, 0) // 2

    def card(row: int) -> dict[str, Any]:
        scan = results.scans[row]
        picture = drawing.picture(scan.image(), scan.mask(), masks[row])
        return {"scan": scan, "dice": dice[row], "picture": picture}

    parts = {"Best": ranked[:OUTLINED], "Median": ranked[middle:][:OUTLINED], "Worst": ranked[-OUTLINED:]}
    return {name: [card(row) for row in rows] for name, rows in parts.items()}


def prediction_page(dataset: Dataset, prediction: Prediction, model: Model) -> str:
    """Only the scans that are shown get a heatmap, so its cost does not grow with their number."""
    shown = spread_rows(np.arange(len(dataset)), MAX_PREDICTED)
    answered = shown[~prediction.unfamiliar[shown]]
    found = model.explain_scans([dataset.scans[row] for row in answered])
    heatmaps = {} if found is None else dict(zip(answered, found, strict=True))

    def card(row: int) -> dict[str, Any]:
        scan, mask = dataset.scans[row], None if prediction.masks is None else prediction.masks[row]
        image, label = scan.image(), str(prediction.labels[row])
        sure = percent(prediction.probabilities[row].max()) if label else ""
        return {
            "scan": scan,
            "predicted": label,
            "facts": ", ".join(filter(None, [sure, area(prediction, row)])),
            "note": prediction.notes[row],
            "picture": drawing.picture(image, mask=mask),
            "heatmap": drawing.picture(image, heat=heatmaps[row]) if row in heatmaps else "",
        }

    return render(
        "prediction.html",
        model=model,
        scans=len(dataset),
        counts={name: int(np.sum(prediction.labels == name)) for name in model.classes},
        seen=int(prediction.seen_in_training.sum()),
        unfamiliar=int(prediction.unfamiliar.sum()),
        notes=count_notes(prediction.notes),
        explained=bool(heatmaps),
        verdicts=prediction.verdicts,
        cards=[card(row) for row in shown],
    )


def render(template: str, **values: Any) -> str:
    import jinja2

    loader = jinja2.FileSystemLoader(Path(__file__).with_name("templates"))
    environment = jinja2.Environment(
        loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"percent": percent, "decimal": decimal, "size": size, "grid": grid}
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
