"""What a model learns about its own errors, from training patients whom the method was not fitted on.

Its probabilities are calibrated on them, and they show how far a new patient lies from the training scans.
A network is trained once, so some patients are set aside. Any other method is cross-validated.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from scratchnet.data import Scan, stratified_folds
from scratchnet.study.answers import Answers
from scratchnet.study.calibration import Calibration
from scratchnet.study.out_of_distribution import (
    FeatureDistance,
    find_limits,
    from_another_scanner,
    held_out_distances,
)
from scratchnet.study.pipeline import Pipeline
from scratchnet.study.training import State, Training, join_states, part_of, spread_rows

HELD_OUT = 0.1  # the share of the training patients that a network never sees
LEAST_PATIENTS = 20  # with fewer, none can be spared
INNER_FOLDS, QUICK_FOLDS = 5, 10  # with more, an inner fit errs more nearly as often as the final one
ALTERED = 4  # one training scan in so many is also taken as another scanner might give it
ENOUGH = 2000  # scans, to calibrate on or to describe the training set by


@dataclass(frozen=True)
class Safeguards:
    calibration: Calibration | None = None  # None without classes, or with too few patients
    distance: FeatureDistance | None = None  # None without a network

    def answer(self, pipeline: Pipeline, inputs: np.ndarray) -> Answers:
        """The pipeline's answers, calibrated, and with each scan's deviation from the training scans."""
        answers = pipeline.answer(inputs)
        if self.calibration:
            answers = replace(answers, probabilities=self.calibration.apply(answers.probabilities))
        if self.distance:
            features = pipeline.embeddings(pipeline.network_images(inputs))
            answers = replace(answers, deviations=self.distance.whiten(features))
        return answers

    def too_far(
        self, scans: Sequence[Scan], deviations: np.ndarray | None, thumbnails: np.ndarray
    ) -> np.ndarray:
        """(N,) bool: the scans that are out of distribution, by the `deviations` of their answers."""
        if self.distance is None or deviations is None:
            return np.zeros(len(scans), bool)
        return self.distance.too_far(scans, deviations, thumbnails)

    def state_dict(self) -> State:
        parts = {field.name: getattr(self, field.name) for field in fields(self)}
        return join_states(**{name: vars(part) for name, part in parts.items() if part})

    @classmethod
    def from_state_dict(cls, state: Mapping[str, Any]) -> "Safeguards":
        calibration, distance = (part_of(dict(state), field.name) for field in fields(cls))
        return cls(
            Calibration(**{name: float(value) for name, value in calibration.items()})
            if calibration
            else None,
            FeatureDistance(**distance) if distance else None,
        )


def set_aside(kind: type[Pipeline], training: Training) -> np.ndarray:
    """(n,) bool: the scans that `fit` must not see. They are never those of a given network."""
    if not kind.trains_network or len(np.unique(training.groups[training.unseen])) < LEAST_PATIENTS:
        return np.zeros(len(training), bool)
    return training.held_out(HELD_OUT, among=training.unseen)


def fit_safeguards(pipeline: Pipeline, training: Training, aside: Training) -> Safeguards:
    """For a `pipeline` that has been fitted on `training`."""
    if not pipeline.trains_network:
        return Safeguards(_calibrate_by_inner_folds(pipeline, training))
    calibration = None
    if training.classes and len(classified := aside.classified):
        probabilities = pipeline.answer(classified.inputs).probabilities
        calibration = Calibration.fit(probabilities, classified.labels, classified.groups)
    return Safeguards(calibration, _fit_distance(pipeline, training, aside))


def _inner_folds(training: Training, most: int) -> list[np.ndarray]:
    """(n,) bool for each fold, in whole groups. With one group there are none."""
    count = min(most, len(np.unique(training.groups)))
    if count < 2:
        return []
    fold = stratified_folds(training.labels, training.groups, count, training.seed)
    return [fold == k for k in np.unique(fold) if np.any(fold != k)]


def _calibrate_by_inner_folds(pipeline: Pipeline, training: Training) -> Calibration | None:
    tested: list[int] = []
    probabilities = []
    for test in _inner_folds(training, QUICK_FOLDS if pipeline.fits_at_once else INNER_FOLDS):
        if len(tested) < ENOUGH and np.isin(training.labels, training.labels[~test]).all():
            rows = spread_rows(np.flatnonzero(test), ENOUGH)
            inner = pipeline.refit(replace(training[~test], folder=None))
            probabilities.append(inner.answer(training.inputs[rows]).probabilities)
            tested.extend(rows)
    if not tested:
        return None
    return Calibration.fit(np.vstack(probabilities), training.labels[tested], training.groups[tested])


def _fit_distance(pipeline: Pipeline, training: Training, aside: Training) -> FeatureDistance | None:
    """The patients set aside are too few to set the limits alone, so those of inner folds count too."""
    if type(pipeline).embed is Pipeline.embed:
        return None
    sample = training[spread_rows(np.arange(len(training)), ENOUGH)]
    if not (folds := _inner_folds(sample, QUICK_FOLDS)):
        return None
    images, generator = pipeline.network_images(sample.inputs), np.random.default_rng(training.seed)
    own = pipeline.embeddings(images)
    altered = pipeline.embeddings(np.stack([from_another_scanner(x, generator) for x in images[::ALTERED]]))
    distance = FeatureDistance.fit(np.vstack([own, altered]))

    z = np.empty_like(own)
    for test in folds:
        z[test] = FeatureDistance.fit(np.vstack([own[~test], altered[~test[::ALTERED]]])).whiten(own[test])
    held_out = held_out_distances(z, images)
    if len(aside):
        images = pipeline.network_images(aside.inputs[spread_rows(np.arange(len(aside)), ENOUGH)])
        z = distance.whiten(pipeline.embeddings(images))
        held_out = np.append(held_out, held_out_distances(z, images))
    return replace(distance, limits=find_limits(held_out, len(np.unique(sample.groups))))
