"""What a training run found, as printed scores and as the text of its output files."""

from dataclasses import asdict, dataclass, replace
from typing import Any

import numba
import numpy as np

from scratchnet.data import Dataset, Groups, leaked_groups
from scratchnet.study import console, report
from scratchnet.study.answers import Answers
from scratchnet.study.clock import Seconds
from scratchnet.study.comparison import comparison_csv, score_cells
from scratchnet.study.experiment import Experiment, Outcome
from scratchnet.study.external import External, explain_external
from scratchnet.study.looking import EXPLAINED, peak_metrics
from scratchnet.study.model import Model, versions
from scratchnet.study.options import Options
from scratchnet.study.outputs import NOTICE, json_text
from scratchnet.study.pipeline import Paper
from scratchnet.study.reading import Described
from scratchnet.study.results import Results
from scratchnet.study.shortcut import Control
from scratchnet.study.training import spread_rows


@dataclass(frozen=True)
class Findings:
    dataset: Dataset
    described: Described
    groups: Groups
    experiment: Experiment
    outcome: Outcome
    model: Model
    external: External | None
    control: Control | None
    options: Options
    explanation: list[str]
    reading: Seconds  # to read and describe all scans

    def files(self) -> dict[str, str]:
        """Print the scores, and return the text of each file that reports them."""
        if self.outcome.answers is None:
            return {}
        results, seed = self._results(self.outcome.answers), self.options.protocol.seed
        metrics, paper = results.metrics(seed) | self._circumstances(), self._paper()
        metrics |= results.patient_metrics(seed) | self._shortcut_control()
        heatmaps = self._heatmaps(results)
        if peaks := peak_metrics([results.scans[row] for row in heatmaps], heatmaps.values()):
            metrics["grad_cam"] = peaks
        files = {"predictions.csv": results.table()}
        if results.verdicts:
            files["patients.csv"] = results.patient_table()
        console.print_scores(metrics, paper)
        if self.outcome.cells:
            metrics["comparison"] = score_cells(results, self.outcome.cells, seed, self._has_papers_task())
            files["comparison.csv"] = comparison_csv(metrics["comparison"])
            console.print_comparison(metrics["comparison"])
        if self.external:
            abroad = self.external.test(self.model)
            metrics["external"] = (
                abroad.metrics(seed) | abroad.patient_metrics(seed) | {"data": self.external.account}
            )
            files["external.csv"] = abroad.table()
            print("\n" + "\n".join(explain_external(self.external.account)))
            console.print_scores(metrics["external"] | {"synthetic": False})
        page = report.study_page(
            results,
            metrics,
            heatmaps,
            paper=paper,
            explanation=self.explanation + self.dataset.notes,
            counts=console.class_counts(self.dataset),
            folds=self._fold_table(),
            exhibits=self.outcome.exhibits,
        )
        return {"report.html": page, **files, "metrics.json": json_text(metrics)}

    def _has_papers_task(self) -> bool:
        return not self.dataset.synthetic and self.model.pipeline.paper().has_task(self.dataset.classes)

    def _paper(self) -> Paper:
        """Without its figures, unless this run has its task."""
        paper = self.model.pipeline.paper()
        return paper if self._has_papers_task() else replace(paper, accuracy=None, auc=None)

    def _results(self, answers: Answers) -> Results:
        tested = self.experiment.tested
        scans = [self.dataset.scans[row] for row in tested]
        truth = self.experiment.everything.labels[tested], self.groups.names[tested]
        fold, thumbnails = self.experiment.fold[tested], self.described.thumbnails[tested]
        far = np.zeros(len(tested), bool)
        for k in self.experiment.to_run:  # each has limits of its own
            rows = np.flatnonzero(fold == k)
            deviations = None if answers.deviations is None else answers.deviations[rows]
            far[rows] = self.outcome.safeguards[k].too_far(
                [scans[r] for r in rows], deviations, thumbnails[rows]
            )
        frames = self.described.frames[tested]
        return Results(scans, self.dataset.classes, *truth, fold, answers, thumbnails, frames, far)

    def _heatmaps(self, results: Results) -> dict[int, np.ndarray]:
        """By row of `results`, for some of the scans that tested the kept model."""
        rows = spread_rows(
            results.classified[results.fold[results.classified] == self.experiment.kept], EXPLAINED
        )
        heatmaps = self.model.explain_scans([results.scans[row] for row in rows])
        return {} if heatmaps is None else dict(zip(rows.tolist(), heatmaps, strict=True))

    def _shortcut_control(self) -> dict[str, Any]:
        if self.control is None or self.outcome.blanked is None:
            return {}
        run = self.experiment
        truth = run.everything.labels, run.everything.groups
        scores = self.control.metrics(self.outcome.blanked, *truth, run.fold, run.classified)
        return {"shortcut_control": scores}

    def _circumstances(self) -> dict[str, Any]:
        dataset, options, fold = self.dataset, self.options, self.experiment.fold
        return {
            "synthetic": dataset.synthetic,
            "calibrated": self.model.safeguards.calibration is not None,
            "pipeline": self.model.pipeline.name,
            "data": {
                "name": dataset.name,
                "scans": len(dataset),
                "tested": len(self.experiment.tested),
                "groups": len(self.groups),
                "leaked_groups": len(leaked_groups(self.groups.index, fold)),
                "duplicates": self.groups.duplicates,
                "skipped_files": len(dataset.skipped),
            },
            "settings": {
                **asdict(options.protocol),
                "folds": int(fold.max()) if options.protocol.split == "given" else options.protocol.parts,
                "preset": options.preset,
                "device": options.device,
                **options.selection,
                **self.model.pipeline.settings,
            },
            "paper": asdict(self._paper()) | {"same_task": self._has_papers_task()},
            "training_time": {
                "threads": numba.config.NUMBA_NUM_THREADS,
                "reading": self.reading,
                "folds": {str(k): seconds for k, seconds in self.outcome.seconds.items()},
            },
            "versions": versions(),
            "notice": NOTICE,
        }

    def _fold_table(self) -> list[dict[str, Any]]:
        fold, labels = self.experiment.fold, self.experiment.everything.labels
        return [
            {
                "number": k,
                "groups": len(np.unique(self.groups.index[fold == k])),
                "scans": [int(np.sum(labels[fold == k] == c)) for c in range(len(self.dataset.classes))],
            }
            for k in np.unique(fold).tolist()
        ]
