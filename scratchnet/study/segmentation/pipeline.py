"""The base class of pipelines that train a UNet to segment the tumour, then classify by its features."""

import argparse
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any, ClassVar, Self, TypeVar

import numpy as np

from scratchnet import nn
from scratchnet.data import InputError
from scratchnet.nn.training import Optimizer
from scratchnet.study.command import a_path, whole_from
from scratchnet.study.pipeline import (
    Curves,
    Output,
    Pipeline,
    ReportItem,
    Settings,
    State,
    Training,
    join_states,
    part_of,
)
from scratchnet.study.segmentation.inference import Segmentation, Segmenter
from scratchnet.study.segmentation.training import NewOptimizer, Schedule, train_segmenter

Network = TypeVar("Network", bound=nn.Module)


def preset_table(rows: Mapping[str, tuple[Any, Any, Any]]) -> dict[str, Settings]:
    """The three presets, from each setting's values in quick, full and paper."""
    presets = enumerate(("quick", "full", "paper"))
    return {preset: {name: values[k] for name, values in rows.items()} for k, preset in presets}


def masked_examples(training: Training) -> nn.Examples:
    """The slices, with their masks and labels as targets."""
    return nn.Examples(training.inputs, (np.asarray(training.masks), training.labels))


def train_head(
    head: nn.Sequential, optimizer: Optimizer, features: np.ndarray, labels: np.ndarray, **plan: Any
) -> State:
    """Train a small classifier on fixed features. `plan` holds the `epochs` and other options of `nn.fit`.

    Its batch norm starts at the features' mean and variance. On a small set, running averages would lag.
    """
    norm = next(layer for layer in head if isinstance(layer, nn.BatchNorm))
    rows = features.reshape(len(features), -1)
    norm.load_state_dict({"running_mean": rows.mean(axis=0), "running_var": rows.var(axis=0)}, strict=False)
    nn.fit(head, optimizer, nn.cross_entropy, nn.Examples(features, labels), progress=False, **plan)
    return head.state_dict()


class SegmentingPipeline(Pipeline):
    """A pipeline that is trained in stages: first a segmenter, then a classifier on what that finds.

    Each stage calls `learn`, which stores its weights in `parts` under the stage's name. `build` then makes
    the networks from the parts so far, as it does when a model is loaded. --segmenter and --init start from
    another model's parts. On data without labels, training stops after the segmenter.
    """

    trains_network = learns_from_masks = True
    segmenter_parts: ClassVar[tuple[str, ...]] = ("unet",)

    def __init__(self, settings: Settings, device: str = "cpu") -> None:
        super().__init__(settings, device)
        self.parts: dict[str, State] = {}
        self.histories: dict[str, np.ndarray] = {}

    @staticmethod
    def add_options(parser: argparse.ArgumentParser) -> None:
        add = parser.add_argument
        add("--crop-epochs", type=whole_from(0), metavar="N", help="of the UNet, on crops around the tumour")
        add("--epochs", type=whole_from(1), metavar="N", help="of the UNet, on whole slices after those")

    @abstractmethod
    def fit_segmenter(self, training: Training) -> None:
        """`learn` the `segmenter_parts`. With --init, they are there already, to be trained further."""

    @abstractmethod
    def fit_classifier(self, training: Training) -> None:
        """Learn from `segment` on the labelled training slices. Their true masks have been removed."""

    @abstractmethod
    def build(self) -> None:
        """Make the networks and classifiers of the parts that have been learnt."""

    @abstractmethod
    def segment(self, images: np.ndarray) -> Segmentation:
        """The masks, and the features that `classify` needs."""

    @abstractmethod
    def classify(self, images: np.ndarray, found: Segmentation) -> Output: ...

    def fit(self, training: Training) -> Self:
        given = training.segmenter or training.init
        if given:
            self.parts = {name: part_of(given, name) for name in self.segmenter_parts}
            self.build()
        if not training.segmenter:
            self.fit_segmenter(training)
        if training.classes:
            self.fit_classifier(replace(training, masks=None).labelled)
        return self

    def predict(self, inputs: np.ndarray) -> Output:
        found = self.segment(inputs)
        output = self.classify(inputs, found) if self.has_classes else Output(np.empty((len(inputs), 0)))
        return replace(output, masks=found.masks)

    @property
    def has_classes(self) -> bool:
        return len(self.parts) > len(self.segmenter_parts)

    def learn(self, part: str, fit: Callable[[Training], State], training: Training) -> None:
        """One stage, which a resumed run skips. An array "history" goes to the report, not to the model."""
        self.parts[part] = training.stage(part, lambda: fit(training))
        if "history" in self.parts[part]:
            self.histories[part] = self.parts[part].pop("history")
        self.build()

    def restored(self, network: Network, part: str) -> Network:
        """The network on the device, with that part's weights if it has been learnt."""
        if part in self.parts:
            network.load_state_dict(self.parts[part])
        return network.to(self.device)

    def train_unet(
        self,
        unet: Segmenter,
        training: Training,
        new_optimizer: NewOptimizer,
        batch_size: int,
        schedule: Schedule,
    ) -> State:
        """Train for the epochs in the settings, with a checkpoint."""
        losses = train_segmenter(
            unet,
            masked_examples(training),
            new_optimizer=new_optimizer,
            crop_epochs=self.settings["crop_epochs"],
            epochs=self.settings["epochs"],
            batch_size=batch_size,
            schedule=schedule,
            checkpoint=training.checkpoint("unet"),
        )
        return unet.state_dict() | {"history": np.array(losses)}

    def cost_in_epochs(self, training: Training) -> float:
        """What the UNet's training costs, in epochs on whole slices."""
        return 0 if training.segmenter else self.settings["crop_epochs"] / 4 + self.settings["epochs"]

    def report_items(self, inputs: np.ndarray) -> Iterator[ReportItem]:
        if "unet" in self.histories:
            text = "{crop_epochs} epochs on crops, then {epochs} on whole slices.".format(**self.settings)
            yield Curves("Training the UNet", text, "epoch", "loss", {"training": self.histories["unet"]})

    def state_dict(self) -> State:
        return join_states(**self.parts)

    def load_state_dict(self, state: State) -> Self:
        """The path of --weights is dropped, since a saved model may be passed on to others."""
        if self.settings.get("weights") not in (None, "imagenet"):
            self.settings = self.settings | {"weights": "a local file"}
        names = dict.fromkeys(key.split("/")[0] for key in state)
        self.parts = {name: part_of(state, name) for name in names}
        self.build()
        return self


def add_weights_option(parser: argparse.ArgumentParser, network: str) -> None:
    """An empty path is refused, since the setting would then mean: start from random weights."""
    text = f"{network}'s ImageNet weights, in place of a download"
    parser.add_argument("--weights", type=a_path, metavar="FILE", help=text)


def imagenet_encoder(pretrained: Callable[..., Network], weights: str, **options: Any) -> Network:
    """`pretrained(path, **options)` for the setting "weights", which is "imagenet" or a file."""
    try:
        return pretrained(None if weights == "imagenet" else weights, **options)
    except (ImportError, OSError, ValueError) as error:
        raise InputError(f"{error} (--weights FILE). --preset quick needs no weights") from None
