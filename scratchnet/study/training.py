"""All that a pipeline may learn from, and where it keeps its progress."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from scratchnet.data import Dataset, stratified_holdout
from scratchnet.random import manual_seed
from scratchnet.study.outputs import write_files

if TYPE_CHECKING:
    from scratchnet.study.pipeline import Pipeline

State = dict[str, np.ndarray]
Map = Callable[..., Iterator[Any]]
NO_CLASS = (
    -1
)  # the label of a slice that only a segmenter learns from, such as a healthy one of an ill patient


def class_indices(dataset: Dataset) -> np.ndarray:
    """(N,) each scan's index into `dataset.classes`, or NO_CLASS. All 0 if the data set has no classes."""
    if not dataset.classes:
        return dataset.labels
    return np.where([scan.label == "" for scan in dataset.scans], NO_CLASS, dataset.labels)


@dataclass(frozen=True)
class Training:
    """The training scans of one fold. It holds no test scan. `training[rows]` picks some of them."""

    inputs: np.ndarray  # rows of `Pipeline.describe`
    labels: np.ndarray  # `class_indices`, in which every class occurs
    groups: np.ndarray  # to keep whole in any inner split
    masks: np.ndarray | None = None  # (n, size, size) bool, for a pipeline that `learns_from_masks`
    classes: tuple[str, ...] = ()  # empty for data with masks and no labels
    seed: int = 0
    map: Map = map  # for a search's candidates: as the builtin, but it may work in other processes
    folder: Path | None = None  # for checkpoints
    segmenter: "Pipeline | None" = None  # from --segmenter: use its segmenter as it is; `masks` is then None
    init: "Pipeline | None" = None  # from --init: start from its segmenter's weights
    seen: np.ndarray | None = None  # (n,) bool, with either: the scans of groups that it has learnt from

    def __len__(self) -> int:
        return len(self.inputs)

    def __getitem__(self, rows: Any) -> Self:
        arrays = {name: getattr(self, name) for name in ("inputs", "labels", "groups", "masks", "seen")}
        return replace(self, **{name: array[rows] for name, array in arrays.items() if array is not None})

    def __getstate__(self) -> dict[str, Any]:
        """A job that is sent to a worker does its work there, and sends no jobs of its own."""
        return vars(self) | {"map": map}

    @property
    def classified(self) -> Self:
        """The scans that have a class."""
        return self[self.labels != NO_CLASS] if NO_CLASS in self.labels else self

    @property
    def unseen(self) -> np.ndarray:
        """(n,) bool: the scans that are new to the given model; without one, all."""
        return np.ones(len(self), bool) if self.seen is None else ~self.seen

    def held_out(self, share: float, among: Any = slice(None)) -> np.ndarray:
        """(n,) bool: about `share` of every class `among` those rows, in whole groups, to choose settings on.

        A group stays in training if some class could not be learnt without it.
        """
        held = np.zeros(len(self), bool)
        held[among] = stratified_holdout(self.labels[among], self.groups[among], share, self.seed) == 1
        unlearnt = ~np.isin(self.labels, self.labels[~held])
        return held & ~np.isin(self.groups, self.groups[unlearnt])

    def checkpoint(self, name: str) -> Path | None:
        """The file to give `nn.fit`, so that an interrupted run goes on from its last epoch."""
        return self.folder and self.folder / f"{name}.npz"

    def stage(self, name: str, compute: Callable[[], State]) -> State:
        """The arrays that `compute` returns. They are kept, so a resumed run does not compute them again.

        The seed is set before and after, so a stage that is skipped changes nothing in those that follow.
        """
        path = self.checkpoint(f"{name}.done")
        if path and path.exists():
            with np.load(path) as kept:
                state = dict(kept)
        else:
            manual_seed(self.seed)
            state = compute()
            if path:
                arrays: dict[str, Any] = state
                write_files(path.parent, {path.name: lambda file: np.savez(file, **arrays)})
        manual_seed(self.seed)
        return state

    def resumable_map(self, name: str) -> Map:
        """`map` for a search's costs, which are numbers. Each generation is kept as a stage of its own."""
        generations = itertools.count(1)

        def costs(cost: Callable[[Any], float], candidates: Iterable[Any]) -> Iterator[float]:
            def compute() -> State:
                return {"costs": np.fromiter(self.map(cost, candidates), float)}

            return iter(self.stage(f"{name}-{next(generations)}", compute)["costs"].tolist())

        return costs


def spread_rows(rows: np.ndarray, most: int) -> np.ndarray:
    """At most so many, evenly spread."""
    return rows[np.linspace(0, len(rows) - 1, min(most, len(rows))).round().astype(int)]


def join_states(**parts: State) -> State:
    """Several state dicts as one: `join_states(cnn={"bias": b})` is `{"cnn/bias": b}`."""
    return {f"{part}/{name}": array for part, state in parts.items() for name, array in state.items()}


def part_of(state: State, part: str) -> State:
    """One of the state dicts that `join_states` joined."""
    return {name.removeprefix(f"{part}/"): state[name] for name in state if name.startswith(f"{part}/")}
