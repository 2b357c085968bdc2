"""Cross-validation: each fold is tested by a pipeline that was fitted on the other folds alone."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from scratchnet.random import manual_seed
from scratchnet.study.answers import Answers, join_answers
from scratchnet.study.clock import Seconds, timing
from scratchnet.study.exhibits import Exhibit
from scratchnet.study.pipeline import Cell, Pipeline
from scratchnet.study.training import State, Training

SHOWN = 4  # test scans that a pipeline may show its steps on
ALL_SCANS = -1  # in place of a fold's number: train on everything, and test nothing


@dataclass(frozen=True)
class Outcome:
    """What comes back from one fold, or from all of them."""

    answers: Answers | None
    cells: list[Cell]
    exhibits: list[Exhibit]
    state: State  # of the model to keep
    seconds: dict[int, Seconds] = field(default_factory=dict)  # that each fold took to fit
    blanked: np.ndarray | None = None  # the class that it gives each scan of the shortcut control


@dataclass(frozen=True)
class Experiment:
    """All that a worker needs to run any fold."""

    new_pipeline: Callable[[], Pipeline]
    everything: Training
    fold: np.ndarray  # (N,) the fold that tests each scan; 0 where none does
    to_run: list[int]
    kept: int  # the fold whose pipeline becomes the model, or ALL_SCANS
    compare: bool = False
    blanked: np.ndarray | None = None  # the inputs of the `tested` scans, without their tumours

    @property
    def tested(self) -> np.ndarray:
        return np.flatnonzero(np.isin(self.fold, self.to_run))

    def run(self, k: int) -> Outcome:
        """Fit on the other folds, and answer for fold k. Its labels and masks stay out of reach."""
        folder = self.everything.folder
        folder = folder and folder / ("all" if k == ALL_SCANS else f"fold-{k}")
        training = replace(self.everything[self.fold != k], folder=folder)
        manual_seed(training.seed)
        with timing(folder) as seconds:
            pipeline = self.new_pipeline().fit(training)
        if training.map is not map:  # other processes may have done some of the work
            seconds["cpu_seconds"] = math.nan
        state = pipeline.state_dict() if k == self.kept else {}
        if k == ALL_SCANS:
            return Outcome(None, [], [], state)
        test = self.everything.inputs[self.fold == k]
        answers = pipeline.answer(test)
        cells = pipeline.compare(training, test) if self.compare else ()
        cells = [replace(cell, answers=cell.answers.compact()) for cell in cells]
        shown = test[np.unique(np.arange(1, 2 * SHOWN, 2) * len(test) // (2 * SHOWN))]
        exhibits = list(pipeline.exhibits(shown) if k == self.to_run[0] else ())
        return Outcome(answers, cells, exhibits, state, {k: seconds}, self._without_tumours(pipeline, k))

    def _without_tumours(self, pipeline: Pipeline, k: int) -> np.ndarray | None:
        if self.blanked is None:
            return None
        return pipeline.answer(self.blanked[self.fold[self.tested] == k]).probabilities.argmax(axis=1)


def cross_validate(experiment: Experiment) -> Outcome:
    """The answers for `experiment.tested`. Workers take a fold each or, with one fold, its candidates."""
    jobs = experiment.to_run + [ALL_SCANS] * (experiment.kept == ALL_SCANS)
    spread = experiment.everything.map if len(experiment.to_run) > 1 else map
    outcomes = {}
    for k, outcome in zip(jobs, spread(experiment.run, jobs), strict=True):
        outcomes[k] = outcome
        if outcome.answers:
            _print_fold(experiment, k, outcome.answers)
    if not experiment.to_run:
        return outcomes[ALL_SCANS]

    folds = [outcomes[k] for k in experiment.to_run]
    order = np.argsort(np.argsort(experiment.fold[experiment.tested], kind="stable"))
    join = functools.partial(join_answers, order=order)
    cells = [
        replace(same[0], answers=join([cell.answers for cell in same]), facts=_mean_facts(same))
        for same in zip(*(fold.cells for fold in folds), strict=True)
    ]
    answers = join([fold.answers for fold in folds if fold.answers])
    seconds = {k: outcomes[k].seconds[k] for k in experiment.to_run}
    controls = [fold.blanked for fold in folds if fold.blanked is not None]
    blanked = np.concatenate(controls)[order] if controls else None
    return Outcome(answers, cells, folds[0].exhibits, outcomes[experiment.kept].state, seconds, blanked)


def _mean_facts(cells: tuple[Cell, ...]) -> dict[str, float]:
    return {name: float(np.mean([cell.facts[name] for cell in cells])) for name in cells[0].facts}


def _print_fold(experiment: Experiment, k: int, answers: Answers) -> None:
    labels = experiment.everything.labels[experiment.fold == k]
    score = f"{len(labels)} scans outlined"
    if answers.probabilities.size:
        score = f"{np.mean(answers.probabilities.argmax(axis=1) == labels):.1%} of {len(labels)} scans right"
    print(f"  fold {k}: {score}, after training on {np.sum(experiment.fold != k)}", flush=True)
