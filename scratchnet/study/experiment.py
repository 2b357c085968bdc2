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
from scratchnet.study.metrics import majority_share
from scratchnet.study.pipeline import Cell, Pipeline
from scratchnet.study.safeguards import Safeguards, fit_safeguards, set_aside
from scratchnet.study.training import NO_CLASS, State, Training
from scratchnet.study.wording import percent

SHOWN = 4  # test scans that a pipeline may show its steps on
ALL_SCANS = -1  # in place of a fold's number: train on everything, and test nothing


@dataclass(frozen=True)
class Outcome:
    """What comes back from one fold, or from all of them."""

    answers: Answers | None
    cells: list[Cell]
    exhibits: list[Exhibit]
    state: State  # of the model to keep
    safeguards: dict[int, Safeguards]  # of each fold
    seconds: dict[int, Seconds] = field(default_factory=dict)  # that each fold took to fit
    blanked: np.ndarray | None = None  # the class that it gives each scan of the shortcut control


@dataclass(frozen=True)
class Experiment:
    """All that a worker needs to run any fold."""

    new_pipeline: Callable[[], Pipeline]
    everything: Training
    trains: np.ndarray  # (N,) bool: the scans that may be trained on
    fold: np.ndarray  # (N,) the fold that tests each scan; 0 where none does
    to_run: list[int]
    kept: int  # the fold whose pipeline becomes the model, or ALL_SCANS
    compare: bool = False
    blanked: np.ndarray | None = (
        None  # the inputs of the tested scans that have a class, without their tumours
    )

    @property
    def tested(self) -> np.ndarray:
        return np.flatnonzero(np.isin(self.fold, self.to_run))

    @property
    def classified(self) -> np.ndarray:
        """Those of the `tested` rows that have a class."""
        return self.tested[self.everything.labels[self.tested] != NO_CLASS]

    def learnt(self, k: int) -> np.ndarray:
        """(N,) bool: the training scans of fold k."""
        return self.trains & (self.fold != k)

    def run(self, k: int) -> Outcome:
        """Fit on the other folds, and answer for fold k. Its labels and masks stay out of reach."""
        folder = self.everything.folder
        folder = folder and folder / ("all" if k == ALL_SCANS else f"fold-{k}")
        pipeline, training = self.new_pipeline(), replace(self.everything[self.learnt(k)], folder=folder)
        held = set_aside(type(pipeline), training)
        training, aside = training[~held], training[held]
        manual_seed(training.seed)
        with timing(folder) as seconds:
            pipeline = pipeline.fit(training)
            safeguards = fit_safeguards(pipeline, training, aside)
        if training.map is not map:  # other processes may have done some of the work
            seconds["cpu_seconds"] = math.nan
        state = pipeline.state_dict() if k == self.kept else {}
        if k == ALL_SCANS:
            return Outcome(None, [], [], state, {k: safeguards})
        test = self.everything.inputs[self.fold == k]
        answers = safeguards.answer(pipeline, test)
        cells = pipeline.compare(training, test) if self.compare else ()
        cells = [replace(cell, answers=cell.answers.compact()) for cell in cells]
        shown = test[np.unique(np.arange(1, 2 * SHOWN, 2) * len(test) // (2 * SHOWN))]
        exhibits = list(pipeline.exhibits(shown) if k == self.to_run[0] else ())
        blanked = self._without_tumours(pipeline, k)
        return Outcome(answers, cells, exhibits, state, {k: safeguards}, {k: seconds}, blanked)

    def _without_tumours(self, pipeline: Pipeline, k: int) -> np.ndarray | None:
        if self.blanked is None:
            return None
        return pipeline.answer(self.blanked[self.fold[self.classified] == k]).predicted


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
    join = functools.partial(join_answers, order=_row_order(experiment.fold[experiment.tested]))
    cells = [
        replace(same[0], answers=join([cell.answers for cell in same]), facts=_mean_facts(same))
        for same in zip(*(fold.cells for fold in folds), strict=True)
    ]
    answers = join([fold.answers for fold in folds if fold.answers])
    seconds = {k: outcomes[k].seconds[k] for k in experiment.to_run}
    controls = [fold.blanked for fold in folds if fold.blanked is not None]
    blanked = (
        np.concatenate(controls)[_row_order(experiment.fold[experiment.classified])] if controls else None
    )
    state, safeguards = outcomes[experiment.kept].state, {k: outcomes[k].safeguards[k] for k in jobs}
    return Outcome(answers, cells, folds[0].exhibits, state, safeguards, seconds, blanked)


def _row_order(fold: np.ndarray) -> np.ndarray:
    """Puts rows that were joined fold after fold back where they stood."""
    return np.argsort(np.argsort(fold, kind="stable"))


def _mean_facts(cells: tuple[Cell, ...]) -> dict[str, float]:
    return {name: float(np.mean([cell.facts[name] for cell in cells])) for name in cells[0].facts}


def _print_fold(experiment: Experiment, k: int, answers: Answers) -> None:
    labels = experiment.everything.labels[experiment.fold == k]
    score = f"{len(labels)} scans outlined"
    if answers.probabilities.size:
        truth, predicted = labels[labels != NO_CLASS], answers.predicted[labels != NO_CLASS]
        score = f"{percent(np.mean(predicted == truth))} of {len(truth)} scans right"
        score += f" (majority class {percent(majority_share(truth))})"
    print(f"  fold {k}: {score}, after training on {experiment.learnt(k).sum()}", flush=True)
