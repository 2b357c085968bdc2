"""The interface between a method and its evaluation.

A method is a subclass of `Pipeline`. The evaluation calls it in this order:

    inputs = pipeline.preprocess(images)      once, for all slices; it learns nothing
    pipeline.fit(training)                    in each fold, on a new instance
    output = pipeline.predict(test_inputs)

`Training` is all that `fit` gets, and `Output` is what `predict` returns. The other records in this file are
optional extras for the report.
"""

import argparse
import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from scratchnet.data import stratified_holdout
from scratchnet.random import manual_seed
from scratchnet.study.labels import NO_CLASS, canonical_name
from scratchnet.writing import after_checkpoint, write_files

Settings = dict[str, Any]  # values that JSON can hold; "size" is the side that slices are resized to
State = dict[str, np.ndarray]  # what has been learnt, by name
Map = Callable[..., Iterator[Any]]  # like the builtin `map`
Rows = np.ndarray | slice  # an index, a bool mask or a slice
BATCH_BYTES = 1 << 24  # of inputs, for one call of `predict`


class Pipeline(ABC):
    """One method. Every fold gets a new instance, so nothing learnt in one fold leaks into the next.

    Parameters
    ----------
    settings : dict
        One of the `presets`, with the user's options in place of its values.
    device : {"cpu", "cuda"}
        Where its networks and features run.

    Attributes
    ----------
    name : str
        The example's file name, by which a saved model finds its class again.
    presets : dict
        The settings for "quick", "full" and "paper".
    trains_network : bool
        If so, only fold 1 is run by default, that fold's model is kept, and the shortcut control is run.
    learns_from_masks : bool
        If so, it needs masks or --segmenter, and can do without labels.
    segments_untrained : bool
        It predicts masks, though it learns from none.
    fits_at_once : bool
        Fitting takes no time, so calibration can afford more inner folds.
    segmenter_settings : tuple of str
        The settings that --segmenter and --init take from the reused model.
    """

    name: ClassVar[str]
    presets: ClassVar[dict[str, Settings]]
    trains_network: ClassVar[bool] = False
    learns_from_masks: ClassVar[bool] = False
    segments_untrained: ClassVar[bool] = False
    fits_at_once = False
    segmenter_settings: ClassVar[tuple[str, ...]] = ("size",)

    def __init__(self, settings: Settings, device: str = "cpu") -> None:
        self.settings = settings
        self.device = device

    # What every method implements.

    @abstractmethod
    def preprocess(self, images: np.ndarray) -> np.ndarray:
        """The steps that learn nothing, such as filtering or extracting hand-crafted features.

        It takes (n, size, size) uint8 slices, and returns the inputs of `fit` and `predict`: a row for each
        slice. A row may have any shape, or be a record of a structured array.
        """

    @abstractmethod
    def fit(self, training: "Training") -> Self:
        """Learn from `training` alone. `manual_seed(training.seed)` has just been called."""

    @abstractmethod
    def predict(self, inputs: np.ndarray) -> "Output":
        """Classify or segment rows of `preprocess`. No row's result may depend on the other rows."""

    @abstractmethod
    def state_dict(self) -> State:
        """What `fit` learnt. Saved models hold these arrays, so a name must never change its meaning."""

    @abstractmethod
    def load_state_dict(self, state: State) -> Self: ...

    @staticmethod
    @abstractmethod
    def add_options(parser: argparse.ArgumentParser) -> None:
        """Add the method's own options. Each one that is given replaces the preset's setting of its name."""

    @abstractmethod
    def paper(self) -> "Paper": ...

    # What a method may override.

    def refit(self, training: "Training") -> "Pipeline":
        """The same method, fitted on one inner fold. It calibrates a method that has no network."""
        return type(self)(self.settings, self.device).fit(training)

    def network_images(self, inputs: np.ndarray) -> np.ndarray:
        """(n, H, W) uint8: the images that the network sees for these rows of `preprocess`."""
        return inputs

    def embed(self, images: np.ndarray) -> np.ndarray:
        """(n, d) network features of `network_images`, for out-of-distribution detection."""
        raise NotImplementedError

    def compare(self, training: "Training", inputs: np.ndarray) -> Iterable["Variant"]:
        """For --compare, after `fit`: other forms of the method, fitted on `training` and run on `inputs`."""
        return ()

    def report_items(self, inputs: np.ndarray) -> Iterable["ReportItem"]:
        """For the report, after `fit` and any `compare`: the method's steps on a few test slices."""
        return ()

    def heatmaps(self, images: np.ndarray) -> np.ndarray | None:
        """(n, h, w): `nn.grad_cam` of the predicted class, for slices as `preprocess` gets them."""
        return None

    def seconds_to_fit(self, sample: "Training", slices: int) -> float:
        """For --preset paper: about how long `fit` takes on that many slices, from a trial on a few."""
        return 0.0

    # What the evaluation derives from those.

    @classmethod
    def segments(cls) -> bool:
        """Whether it predicts masks. If so, it is tested on all slices of a patient."""
        return cls.learns_from_masks or cls.segments_untrained

    @property
    def preparation(self) -> str:
        """How slices are scaled and framed before `preprocess`: "head" or "whole"."""
        return self.settings.get("preparation", "head")

    def predict_in_batches(self, inputs: np.ndarray) -> "Output":
        """`predict`, with a working memory that does not grow with the data set."""
        return concatenate_outputs([self.predict(batch).compact() for batch in _batches(inputs)])

    def embed_in_batches(self, images: np.ndarray) -> np.ndarray:
        return np.concatenate([self.embed(batch) for batch in _batches(images)])


def _batches(inputs: np.ndarray) -> list[np.ndarray]:
    step = max(BATCH_BYTES // inputs[:1].nbytes, 1)
    return np.split(inputs, range(step, len(inputs), step))


@dataclass(frozen=True)
class Training:
    """The training slices of one fold. It holds no test slice. `training[rows]` picks some of them.

    Attributes
    ----------
    inputs : ndarray, shape (n, ...)
        Rows of `Pipeline.preprocess`.
    labels : ndarray, shape (n,)
        Indices into `classes`, each of which occurs. -1 marks a slice that has only a mask.
    groups : ndarray, shape (n,)
        Each slice's patient or pseudo-patient. An inner split must keep a group whole.
    masks : ndarray of bool, shape (n, size, size), or None
        The true masks, for a pipeline that learns from them.
    classes : tuple of str
        Empty for data that has masks and no labels.
    seed : int
        For everything that is random.
    map : callable
        Like the builtin, but it may work in other processes. Use it for a search's candidates.
    folder : Path or None
        Where checkpoints are kept.
    segmenter : dict or None
        The state of the model of --segmenter, whose segmenter is used as it is. `masks` is then None.
    init : dict or None
        The state of the model of --init, whose segmenter is fine-tuned.
    seen : ndarray of bool, shape (n,), or None
        With either model, the slices of the groups that it was trained on.
    """

    inputs: np.ndarray
    labels: np.ndarray
    groups: np.ndarray
    masks: np.ndarray | None = None
    classes: tuple[str, ...] = ()
    seed: int = 0
    map: Map = map
    folder: Path | None = None
    segmenter: State | None = None
    init: State | None = None
    seen: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.inputs)

    def __getitem__(self, rows: Rows) -> Self:
        arrays = {name: getattr(self, name) for name in ("inputs", "labels", "groups", "masks", "seen")}
        return replace(self, **{name: array[rows] for name, array in arrays.items() if array is not None})

    def __getstate__(self) -> dict[str, Any]:
        """A job that is sent to a worker does all its work there, and sends no jobs of its own."""
        return vars(self) | {"map": map}

    @property
    def labelled(self) -> Self:
        """The slices that have a class."""
        return self[self.labels != NO_CLASS] if NO_CLASS in self.labels else self

    def held_out(self, share: float, among: Rows = slice(None)) -> np.ndarray:
        """(n,) bool: a validation set of about `share` of every class `among` those rows, in whole groups.

        A group stays in training if some class would have no training slice without it.
        """
        held = np.zeros(len(self), bool)
        held[among] = stratified_holdout(self.labels[among], self.groups[among], share, self.seed) == 1
        unlearnt = ~np.isin(self.labels, self.labels[~held])
        return held & ~np.isin(self.groups, self.groups[unlearnt])

    def checkpoint(self, name: str) -> Path | None:
        """The file to give `nn.fit`, so that an interrupted run resumes from its last epoch."""
        return self.folder and self.folder / f"{name}.npz"

    def stage(self, name: str, compute: Callable[[], State]) -> State:
        """The arrays that `compute` returns. They are saved, so a resumed run does not compute them again.

        The seed is set before and after, so skipping a stage changes nothing in the stages that follow.
        """
        path = self.checkpoint(f"{name}.done")
        if path and path.exists():
            with np.load(path) as saved:
                state = dict(saved)
        else:
            manual_seed(self.seed)
            state = compute()
            if path:
                arrays: dict[str, Any] = state
                write_files(path.parent, {path.name: lambda file: np.savez(file, **arrays)})
                after_checkpoint.get()()
        manual_seed(self.seed)
        return state

    def resumable_map(self, name: str) -> Map:
        """`map` for a search's costs, which are numbers. Each generation is saved as a stage of its own."""
        generations = itertools.count(1)

        def costs(cost: Callable[[Any], float], candidates: Iterable[Any]) -> Iterator[float]:
            def compute() -> State:
                return {"costs": np.fromiter(self.map(cost, candidates), float)}

            return iter(self.stage(f"{name}-{next(generations)}", compute)["costs"].tolist())

        return costs


def join_states(**parts: State) -> State:
    """Several state dicts as one: `join_states(cnn={"bias": b})` is `{"cnn/bias": b}`."""
    return {f"{part}/{name}": array for part, state in parts.items() for name, array in state.items()}


def part_of(state: State, part: str) -> State:
    """One of the state dicts that `join_states` joined."""
    return {name.removeprefix(f"{part}/"): state[name] for name in state if name.startswith(f"{part}/")}


@dataclass(frozen=True)
class Output:
    """A pipeline's predictions for n slices, before masks are cleaned and patients' votes are counted.

    Attributes
    ----------
    probabilities : ndarray, shape (n, classes)
        It has no columns if the pipeline was trained without labels.
    masks : ndarray, shape (n, h, w), or None
        Bool, or the probability of tumour, over the image that the pipeline saw.
    notes : sequence of str, or None
        What went wrong with each slice, such as "no head found". Mostly "".
    stages : dict
        The probabilities that earlier stages give, by name, such as "CNN alone". Each is scored too.
    deviations : ndarray, shape (n, d), or None
        Whitened network features, which the evaluation adds for out-of-distribution detection.
    """

    probabilities: np.ndarray
    masks: np.ndarray | None = None
    notes: Sequence[str] | None = None
    stages: Mapping[str, np.ndarray] = field(default_factory=dict)
    deviations: np.ndarray | None = None

    @property
    def predicted(self) -> np.ndarray:
        """(n,) the most probable class; 0 if there are no classes."""
        rows, classes = self.probabilities.shape
        return self.probabilities.argmax(axis=1) if classes else np.zeros(rows, int)

    def compact(self) -> Self:
        """With the masks as bytes, 255 P(tumour), to save memory."""
        if self.masks is None or self.masks.dtype == np.uint8:
            return self
        return replace(self, masks=np.rint(self.masks * np.float32(255)).astype(np.uint8))


def concatenate_outputs(parts: Sequence[Output], order: Rows = slice(None)) -> Output:
    """The rows of several batches or folds, one after another, and then put in `order`."""

    def join(columns: list[Any]) -> Any:
        return None if columns[0] is None else np.concatenate(columns)[order]

    return Output(
        join([part.probabilities for part in parts]),
        join([part.masks for part in parts]),
        join([part.notes or [""] * len(part.probabilities) for part in parts]).tolist(),
        {name: join([part.stages[name] for part in parts]) for name in parts[0].stages},
        join([part.deviations for part in parts]),
    )


@dataclass(frozen=True)
class Paper:
    """What a paper reports for the chosen settings, and how it measured that.

    Attributes
    ----------
    title, data, protocol : str
        Its title, its data set, and a sentence on how it split the data.
    accuracy, auc : float or None
        The published scores.
    followed : bool
        False if the method is our own, and the paper is only there for comparison.
    classes : tuple of str
        The classes of its task.
    """

    title: str
    data: str
    protocol: str
    accuracy: float | None = None
    auc: float | None = None
    followed: bool = True
    classes: tuple[str, ...] = ()

    def has_task(self, classes: Iterable[str]) -> bool:
        """Whether its scores are for exactly these classes. Beside any others they would mislead."""
        ours, theirs = (sorted(map(canonical_name, names)) for names in (classes, self.classes))
        return bool(ours) and ours == theirs


@dataclass(frozen=True)
class Variant:
    """One form of a method, in the table of --compare.

    Attributes
    ----------
    row, column : str
        Its place in the table.
    output : Output
        Its predictions for the test slices.
    facts : dict
        Numbers to show beside its scores, such as "features". They are averaged over the folds.
    published : float or None
        The accuracy that the paper gives for it.
    """

    row: str
    column: str
    output: Output
    facts: Mapping[str, float] = field(default_factory=dict)
    published: float | None = None


@dataclass(frozen=True)
class Images:
    """A grid of images for the report, with a row for each slice. Each image is scaled by its own range.

    Attributes
    ----------
    title, text : str
        The heading, and a caption.
    columns : dict
        For each column's name, its images, of shape (n, H, W).
    """

    title: str
    text: str
    columns: Mapping[str, np.ndarray | Sequence[np.ndarray]]


@dataclass(frozen=True)
class Curves:
    """A line chart for the report, over steps that count from 1.

    Attributes
    ----------
    title, text : str
        The heading, and a caption.
    step, quantity : str
        The labels of the x and y axes, such as "epoch" and "loss".
    lines : dict
        For each line's name, its values.
    """

    title: str
    text: str
    step: str
    quantity: str
    lines: Mapping[str, np.ndarray | Sequence[float]]


@dataclass(frozen=True)
class Table:
    """A table for the report.

    Attributes
    ----------
    title, text : str
        The heading, and a caption.
    rows : sequence of sequences
        The first row is the header.
    """

    title: str
    text: str
    rows: Sequence[Sequence[object]]


ReportItem = Images | Curves | Table
