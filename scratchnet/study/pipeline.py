"""What an example tells this package: its paper, its settings, and the steps of its method."""

import argparse
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import numpy as np

from scratchnet.study.answers import Answers, join_answers
from scratchnet.study.class_names import class_meaning
from scratchnet.study.exhibits import Exhibit
from scratchnet.study.training import State, Training

Settings = dict[str, Any]  # values that JSON can hold; "size" is the side that scans are resized to
BATCH_BYTES = 1 << 24  # of inputs, for one call of `predict`


@dataclass(frozen=True)
class Paper:
    """What the paper reports for the chosen settings, and how it measured that."""

    title: str
    data: str
    protocol: str
    accuracy: float | None = None
    auc: float | None = None
    followed: bool = True  # False if the method is our own, and the paper is only there to compare with
    classes: tuple[str, ...] = ()  # those of its task

    def has_task(self, classes: Iterable[str]) -> bool:
        """Whether its figures are for these very classes. For any others they would mislead."""
        ours, theirs = (sorted(map(class_meaning, names)) for names in (classes, self.classes))
        return bool(ours) and ours == theirs


@dataclass(frozen=True)
class Cell:
    """One variant's answers, at its place in the table of --compare."""

    row: str
    column: str
    answers: Answers
    facts: Mapping[str, float] = field(default_factory=dict)  # such as "features"; averaged over the folds
    published: float | None = None  # the paper's accuracy


class Pipeline(ABC):
    """One method. Every fold gets a new instance, so nothing learnt in one reaches the next."""

    name: ClassVar[str]  # the example's file name, by which a saved model finds it again
    presets: ClassVar[dict[str, Settings]]  # for "quick", "full" and "paper"
    # With a network, fold 1 is the default, the model is the first fold's, and the shortcut control is run.
    trains_network: ClassVar[bool] = False
    learns_from_masks: ClassVar[bool] = False  # then it needs them, or --segmenter, and may go without labels
    segments_untrained: ClassVar[bool] = False  # it gives masks, though it learns from none
    fits_at_once = False  # then its calibration can afford more inner folds
    segmenter_settings: ClassVar[tuple[str, ...]] = ("size",)  # those that --segmenter and --init bring along

    def __init__(self, settings: Settings, device: str = "cpu") -> None:
        self.settings = settings
        self.device = device

    @classmethod
    def segments(cls) -> bool:
        """Whether it gives masks. Then it is tested on all slices of a patient."""
        return cls.learns_from_masks or cls.segments_untrained

    @property
    def preparation(self) -> str:
        """How scans are scaled and framed for it (data/framing.py)."""
        return self.settings.get("preparation", "head")

    @staticmethod
    @abstractmethod
    def add_options(parser: argparse.ArgumentParser) -> None:
        """Add the example's own options. Each one that is given replaces the preset's setting of its name."""

    @abstractmethod
    def paper(self) -> Paper: ...

    @abstractmethod
    def describe(self, images: np.ndarray) -> np.ndarray:
        """A row for each of (n, size, size) uint8 scans. It learns nothing, so it runs once for all folds.

        A row may have any shape, or be a record of a structured array.
        """

    @abstractmethod
    def fit(self, training: Training) -> Self:
        """Learn from `training` alone. `manual_seed(training.seed)` has just been called."""

    @abstractmethod
    def predict(self, inputs: np.ndarray) -> Answers:
        """For rows of `describe`. No scan's answer may depend on the others."""

    @abstractmethod
    def state_dict(self) -> State:
        """What `fit` learnt. Saved models hold these arrays, so a name keeps its meaning for good."""

    @abstractmethod
    def load_state_dict(self, state: State) -> Self: ...

    def refit(self, training: Training) -> "Pipeline":
        """For calibration without a network, after `fit`: the same method, fitted on a part of its scans."""
        return type(self)(self.settings, self.device).fit(training)

    def network_images(self, inputs: np.ndarray) -> np.ndarray:
        """(n, H, W) uint8: what its network sees of these rows of `describe`."""
        return inputs

    def embed(self, images: np.ndarray) -> np.ndarray:
        """With a network: (n, d) features of `network_images`, to tell scans of another kind by."""
        raise NotImplementedError

    def compare(self, training: Training, inputs: np.ndarray) -> Iterable[Cell]:
        """For --compare, after `fit`: variants that learn from `training`, and their answers for `inputs`."""
        return ()

    def exhibits(self, inputs: np.ndarray) -> Iterable[Exhibit]:
        """For the report, after `fit` and any `compare`: the method at work on a few test scans."""
        return ()

    def heatmaps(self, images: np.ndarray) -> np.ndarray | None:
        """For scans as `describe` gets them: `nn.grad_cam` of its class, (n, h, w) over each of them."""
        return None

    def seconds_to_fit(self, sample: Training, scans: int) -> float:
        """For --preset paper: about how long `fit` takes on that many scans, from a trial on a few."""
        return 0.0

    def answer(self, inputs: np.ndarray) -> Answers:
        """`predict`, a batch at a time, so that its working memory does not grow with the data set."""
        return join_answers([self.predict(batch).compact() for batch in _batches(inputs)])

    def embeddings(self, images: np.ndarray) -> np.ndarray:
        """`embed`, a batch at a time."""
        return np.concatenate([self.embed(batch) for batch in _batches(images)])


def _batches(inputs: np.ndarray) -> list[np.ndarray]:
    step = max(BATCH_BYTES // inputs[:1].nbytes, 1)
    return np.split(inputs, range(step, len(inputs), step))
