"""Hyperparameter search. Each setting is one coordinate of the box [-1, 1]^d.

The box is centred so that an optimiser's pull toward the origin leads to the middle of each range.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from numbers import Real as Number
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from optim.methods import Method, search_method
from optim.spaces import Range
from optim.validation import Map, inner_folds, labelled_rows, require_maker, validation_error
from scratchnet.arguments import whole_number

Settings = dict[str, Any]
BUDGET = 30
PATIENCE = 1000  # searches in a row that may find no new settings


@dataclass(frozen=True)
class Trial:
    settings: Settings
    cost: float


@dataclass(frozen=True)
class Tuning:
    settings: Settings  # the cheapest trial's; of equals, the first
    cost: float  # the lowest of many tries, so it flatters: report a score on other data
    trials: list[Trial]  # in the order in which they were scored


def tune(
    cost: Callable[[Settings], float],
    space: Mapping[str, Range],
    *,
    method: str | Method = "eo",
    budget: int = BUDGET,
    population: int | None = None,
    start: Mapping[str, Any] | None = None,
    seed: int = 0,
    map: Map = map,
) -> Tuning:
    """Find the settings in `space` with the lowest `cost(settings)`. NaN counts as the worst cost.

    It scores `budget` different settings, `start` first, or fewer if it can find no new ones. Settings
    that come up again cost nothing, and what that saves goes to a new search from the best so far.
    Each generation, by default of about √budget candidates, is scored through `map`.
    """
    trials = _Trials(cost, space, start, map)
    budget = int(min(whole_number("budget", budget, 1), math.prod(span.size for span in space.values())))
    if population is None:
        population = max(3, round(math.sqrt(budget)))
    search = partial(
        search_method(method),
        lower=np.full(len(space), -1.0),
        upper=1,
        population=whole_number("population", population, 2),
        seed=np.random.default_rng(seed),
        callback=lambda now: now.cost == math.inf,  # with nothing to close in on, draw afresh
    )
    best, idle = trials.start_position, 0
    while len(trials.scored) < budget and idle < PATIENCE:
        done = len(trials.scored)
        evaluations = budget - done + (done > 0)  # a later search starts at a point that is paid for
        best = search(trials.costs, budget=evaluations, start=best).position
        idle = idle + 1 if len(trials.scored) == done else 0
    scored = list(trials.scored.values())
    valid = [trial for trial in scored if not math.isnan(trial.cost)]
    if not valid:
        raise ValueError(f"cost returned NaN for all {len(scored)} settings, such as {scored[0].settings}")
    winner = min(valid, key=lambda trial: trial.cost)
    return Tuning(winner.settings, winner.cost, scored)


def tune_classifier(
    classifier: Callable[..., Any],
    space: Mapping[str, Range],
    X: ArrayLike,
    y: ArrayLike,
    groups: ArrayLike,
    *,
    folds: int = 3,
    seed: int = 0,
    **options: Any,
) -> Tuning:
    """`tune`, with its `options`, for the error of `classifier(**settings)`. Give it training rows only.

    Every trial is validated on the same `folds` folds, which keep the `groups` whole.
    """
    require_maker(classifier)
    rows, labels = labelled_rows(X, y)
    fold = inner_folds(labels, groups, folds, seed)

    def error(settings: Settings) -> float:
        return validation_error(partial(classifier, **settings), rows, labels, fold)

    return tune(error, space, seed=seed, **options)


class _Trials:
    """Turns positions into settings, and scores those that are new."""

    def __init__(
        self,
        cost: Callable[[Settings], float],
        space: Mapping[str, Range],
        start: Mapping[str, Any] | None,
        map: Map,
    ) -> None:
        if not space or not all(isinstance(span, Range) for span in space.values()):
            raise ValueError(f"space must map one or more names to a Real, Integer or Choice, not {space}")
        if start is not None and start.keys() != space.keys():
            raise ValueError(f"start must give {', '.join(space)}, not {', '.join(start)}")
        self.cost, self.space, self.start, self.map = cost, space, start, map
        self.start_position = None
        if start is not None:
            shares = np.array([span.share(start[name]) for name, span in space.items()])
            self.start_position = 2 * shares - 1
        self.scored: dict[tuple[Any, ...], Trial] = {}

    def costs(self, positions: np.ndarray) -> np.ndarray:
        candidates = [self._settings(position) for position in positions.clip(-1, 1)]
        keys = [self._key(settings) for settings in candidates]
        if new := {key: found for key, found in zip(keys, candidates, strict=True) if key not in self.scored}:
            costs = self.map(self.cost, [dict(settings) for settings in new.values()])
            for key, cost in zip(new, costs, strict=True):
                if not isinstance(cost, Number):
                    raise ValueError(f"cost must return one real number, not {cost!r}, for {new[key]}")
                self.scored[key] = Trial(new[key], float(cost))
        return np.fmin([self.scored[key].cost for key in keys], math.inf)

    def _settings(self, position: np.ndarray) -> Settings:
        settings = {}
        for j, (name, span) in enumerate(self.space.items()):
            settings[name] = span.value((float(position[j]) + 1) / 2)
            if self.start and self.start_position is not None and position[j] == self.start_position[j]:
                settings[name] = self.start[name]  # exactly, without the rounding of the way there and back
        return settings

    def _key(self, settings: Settings) -> tuple[Any, ...]:
        """Shares, since a choice may be a list or something else that has no hash."""
        return tuple(span.share(settings[name]) for name, span in self.space.items())
