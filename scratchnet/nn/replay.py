"""Telling whether a run has the same network, loss, augmentation, schedule and score as a checkpoint.

Functions cannot be stored, and their names say little: every closure of one factory has the same. So a
checkpoint keeps a few of their results, and a run that wants to resume computes those again.
"""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from scratchnet import random
from scratchnet.nn.examples import Examples
from scratchnet.nn.history import History
from scratchnet.nn.inference import evaluating, run
from scratchnet.nn.module import Buffer, Module
from scratchnet.nn.truth import on_host
from scratchnet.tensor import Tensor

BATCHES = 8  # the first of a run, whose augmentation is recorded
ROUNDING = 1e-3  # the relative difference that another device, or number of threads, may make to an array
Digest = list[list[float]]


@dataclass
class Replay:
    """`validate(batch_size)` gives the validation loss, and the score if there is one."""

    model: Module
    loss: Callable[..., Tensor]
    train: Examples
    augment: Callable[..., Any] | None
    schedule: Callable[[int, int], float] | None
    validate: Callable[[int], list[float]]
    batches: list[dict[str, Any]] = field(default_factory=list)  # rows, generator's state, digest
    factors: list[list[float]] = field(default_factory=list)  # step, steps, the schedule's factor
    trial_batch: Any = None  # of those batches, the one with the most classes

    def note_step(self, rows: np.ndarray, state: Any, batch: Examples, factor: list[float]) -> None:
        """`batch` was made of those training rows, by the generator in that `state`."""
        self.factors.append(factor)
        if len(self.batches) < BATCHES:
            self.batches.append({"rows": rows.tolist(), "random": state, "digest": _digest_of(batch)})
            self._consider(batch)

    def results(self) -> dict[str, Any]:
        """What a checkpoint keeps beside the `factors`. They belong to the model's present weights."""
        outputs, loss = self._trial()
        return {"batches": self.batches, "outputs": outputs, "loss": loss, "names": self._names()}

    def difference(self, saved: dict[str, Any], history: History, batch_size: int) -> str | None:
        """The first thing that gives other results than those `saved`. The model holds the saved weights.

        A function with randomness or state of its own disagrees even with itself. Only its name can be held
        against it, as can the loss's when such an augmentation leaves no batch to try it on.
        """
        for step, steps, factor in self.factors:
            now = self.schedule(int(step), int(steps)) if self.schedule else 1.0
            if not abs(now - factor) <= 1e-9 * abs(factor) + 1e-15:
                return "the schedule"

        self.batches = saved["batches"]
        renamed = next((part for part, name in self._names().items() if name != saved["names"][part]), None)
        batches, tolerance = self._batches_again(), 20 * ROUNDING
        if not _close(batches, [row for batch in self.batches for row in batch["digest"]]):
            if _close(batches, self._batches_again()):
                return "the augmentation"
            if renamed:
                return renamed
        else:
            outputs, loss = self._trial()
            tolerance = 1e-6 if outputs == saved["outputs"] else tolerance  # equal outputs: the same device
            if not _close(outputs, saved["outputs"]):
                return "what the network computes" if _close(outputs, self._trial()[0]) else renamed
            if not _same(loss, saved["loss"], tolerance):
                return "the loss" if _same(loss, self._trial()[1], tolerance) else renamed

        if history.validation_loss:
            before = history.validation_loss[-1:] + history.validation_score[-1:]
            now_again = zip(before, self.validate(batch_size), strict=True)
            for index, (old, new) in enumerate(now_again):
                if not _same(new, old, tolerance) and _same(new, self.validate(batch_size)[index], tolerance):
                    return ("the loss", "the score")[index]
        return None

    def _consider(self, batch: Examples) -> None:
        """A changed weight of a rare class shows only in a batch that holds that class."""
        if self.trial_batch is None or _count_classes(batch) > _count_classes(self.trial_batch):
            self.trial_batch = batch

    def _batches_again(self) -> Digest:
        digest, self.trial_batch = [], None
        for recorded in self.batches:
            generator = np.random.default_rng()
            generator.bit_generator.state = recorded["random"]
            with random.drawing_from(generator):
                batch = self.train[recorded["rows"]].augmented(self.augment)
            digest += _digest_of(batch)
            self._consider(batch)
        return digest

    def _trial(self) -> tuple[Digest, float]:
        """The outputs and the loss for one batch."""
        with _as_in_training(self.model):
            outputs = run(self.model, self.trial_batch.inputs)
            return _digest(outputs), self.loss(outputs, *self.trial_batch.targets).item()

    def _names(self) -> dict[str, str]:
        functions = {"the loss": self.loss, "the augmentation": self.augment}
        unwrapped = {part: getattr(function, "func", function) for part, function in functions.items()}
        return {part: getattr(f, "__name__", type(f).__name__) for part, f in unwrapped.items()}


@contextlib.contextmanager
def _as_in_training(model: Module) -> Iterator[None]:
    """Dropout is on, and drops the same units each time. No running statistic moves."""
    with evaluating(model), random.drawing_from(np.random.default_rng(0)):
        for _, module in model.named_modules():
            module.training = not any(isinstance(item, Buffer) for item in vars(module).values())
        yield


def _count_classes(batch: Examples) -> int:
    return sum(len(np.unique(y)) for y in batch.targets if y.ndim == 1 and y.dtype.kind in "biu")


def _digest_of(batch: Examples) -> Digest:
    return _digest(batch.inputs + batch.targets)


def _digest(value: Any) -> Digest:
    """Each array's norm, and its product with a fixed random vector. These allow for rounding."""
    if isinstance(value, dict | list | tuple):
        return [
            row for item in (value.values() if isinstance(value, dict) else value) for row in _digest(item)
        ]
    if not isinstance(value, Tensor | np.ndarray) or value.dtype.kind not in "biuf":
        return []
    x = on_host("an array", value).astype(np.float64).ravel()
    x[~np.isfinite(x)] = 0
    direction = np.random.default_rng(0).uniform(-2, 2, len(x))
    return [[float(np.sqrt(np.sum(x * x))), float(np.sum(x * direction))]]


def _close(one: Digest, other: Digest) -> bool:
    if len(one) != len(other):
        return False
    return all(np.allclose(a, b, rtol=0, atol=ROUNDING * a[0]) for a, b in zip(one, other, strict=True))


def _same(one: float, other: float, tolerance: float) -> bool:
    return bool(np.isclose(one, other, rtol=tolerance, atol=tolerance / 1000, equal_nan=True))
