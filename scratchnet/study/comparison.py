"""The table of --compare: every variant's scores, on the same test scans."""

from dataclasses import replace
from typing import Any

import numpy as np

from scratchnet.study.outputs import csv_text
from scratchnet.study.pipeline import Cell
from scratchnet.study.results import Results

CAVEAT = (
    "The best cell was picked by looking at these test scans, so its score is too high as an estimate."
    " Confirm it on patients that took no part in the comparison."
)
CLASS_MEANS = ("precision", "sensitivity", "specificity")


def score_cells(results: Results, cells: list[Cell], seed: int, papers_task: bool) -> list[dict[str, Any]]:
    """A record for each cell: its place, its scores, its facts and, on the paper's task, its figure."""
    records = []
    for cell in cells:
        classes = results.classes if cell.answers.probabilities.size else []
        metrics = replace(results, classes=classes, answers=cell.answers).metrics(seed)
        record: dict[str, Any] = {"row": cell.row, "column": cell.column}
        if classes:
            low, high = metrics["accuracy_interval"]
            record |= {"accuracy": metrics["accuracy"], "accuracy_low": low, "accuracy_high": high}
            record |= {name: metrics[name] for name in ("balanced_accuracy", "f1", "auc")}
            tested = [scores for scores in metrics["per_class"].values() if scores["scans"]]
            record |= {name: float(np.nan_to_num([s[name] for s in tested]).mean()) for name in CLASS_MEANS}
        record |= {name: metrics[name] for name in ("dice", "dice_per_volume") if name in metrics}
        record["paper_accuracy"] = cell.published if papers_task else None
        records.append(
            record | {"majority_accuracy": metrics.get("majority_accuracy"), "facts": dict(cell.facts)}
        )
    return records


def grid(records: list[dict[str, Any]], score: str) -> dict[str, dict[str, dict[str, Any] | None]]:
    """grid[row][column] is a record, or None, over the rows and columns in which some cell has `score`."""
    placed = {(record["row"], record["column"]): record for record in records if score in record}
    rows, columns = (dict.fromkeys(place[axis] for place in placed) for axis in (0, 1))
    return {row: {column: placed.get((row, column)) for column in columns} for row in rows}


def comparison_csv(records: list[dict[str, Any]]) -> str:
    flat = [{**record, **record["facts"]} for record in records]
    names = dict.fromkeys(name for record in flat for name in record if name != "facts")
    return csv_text({name: [record.get(name) for record in flat] for name in names})
