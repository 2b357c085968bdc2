"""What an example tells this package: its paper, its settings, and the steps of its method."""

import argparse
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

Settings = dict[str, Any]  # values that JSON can hold; "size" is the side that scans are resized to


@dataclass(frozen=True)
class Paper:
    """What the paper reports for the chosen settings, and how it measured that."""

    title: str
    data: str
    protocol: str
    accuracy: float | None = None
    auc: float | None = None


@dataclass(frozen=True)
class Training:
    """All that a pipeline may learn from. It holds no test scan."""

    inputs: np.ndarray  # rows of `Pipeline.describe`
    labels: np.ndarray  # class indices, in which every class occurs
    groups: np.ndarray  # to keep whole in any inner split


class Pipeline(ABC):
    """One method. Every fold gets a new instance, so nothing learnt in one reaches the next."""

    name: ClassVar[str]  # the example's file name, by which a saved model finds it again
    presets: ClassVar[dict[str, Settings]]  # for "quick", "full" and "paper"

    def __init__(self, settings: Settings, device: str = "cpu") -> None:
        self.settings = settings
        self.device = device

    @staticmethod
    @abstractmethod
    def add_options(parser: argparse.ArgumentParser) -> None:
        """Add the example's own options. Each one that is given replaces the preset's setting of its name."""

    @abstractmethod
    def paper(self) -> Paper: ...

    @abstractmethod
    def describe(self, images: np.ndarray) -> np.ndarray:
        """A row for each of (n, size, size) uint8 scans. It learns nothing, so it runs once for all folds."""

    @abstractmethod
    def fit(self, training: Training) -> Self: ...

    @abstractmethod
    def predict(self, inputs: np.ndarray) -> np.ndarray:
        """(n, classes) probabilities for rows of `describe`."""

    @abstractmethod
    def state_dict(self) -> dict[str, np.ndarray]:
        """What `fit` learnt. Saved models hold these arrays, so a name keeps its meaning for good."""

    @abstractmethod
    def load_state_dict(self, state: dict[str, np.ndarray]) -> Self: ...
