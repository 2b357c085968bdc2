"""Segment the tumour with an attention UNet that the Equilibrium Optimizer tunes, then classify by capsules.

                                          EO
                                          | filters, dropout, learning rate, batch size
    slice -- CLAHE -- strip the skull -- attention UNet -- mask
                                          | its features around the mask
                                          +-- CapsNet -- class capsules -- cascaded GRU -- class

This is the method called EOADL-BTSC, which reports 99% on BraTS. It does not keep patients apart, and we do:
for its protocol, give --target presence --split slice --holdout 0.3. docs/eo_capsnet.md lists where else we
depart from it.

For study, not diagnosis.
"""

import argparse
import math
import sys
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy import ndimage, special

from features import brain_mask, equalize_clahe
from optim import AdamW, Choice, Real, cosine_decay, tune
from scratchnet import Tensor, classic, manual_seed, nn
from scratchnet.data import InputError
from scratchnet.models import AttentionUNet, CapsNet, CascadedGRU
from scratchnet.study import Curves, Images, Output, Paper, Table, Training, Variant, main
from scratchnet.study.command import whole_from
from scratchnet.study.out_of_distribution import channel_statistics
from scratchnet.study.pipeline import ReportItem, State
from scratchnet.study.segmentation.inference import (
    Segmentation,
    UNetClassifier,
    as_input,
    mean_features,
    segment,
    window_features,
)
from scratchnet.study.segmentation.pipeline import (
    SegmentingPipeline,
    masked_examples,
    preset_table,
    train_head,
)
from scratchnet.study.segmentation.training import AUGMENT, dice_of_short_run, seconds_per_slice

MARGIN = 0.04  # of the slice's side, kept around the brain: a meningioma lies against the skull
HELD_OUT = 0.2  # the share of the training patients that score a short run
SEARCHES = {"eo": "EO", "random": "random search", "none": "no tuning"}
SCHEDULE = cosine_decay(warmup=0.05)
CLASSIC: dict[str, Any] = {  # the paper's rivals to the GRU
    "lda": classic.LDA,
    "logistic-regression": classic.SoftmaxRegression,
    "fine-tree": partial(classic.preset, "fine-tree"),
    "linear-svm": partial(classic.preset, "linear-svm"),
    "medium-knn": partial(classic.preset, "medium-knn"),
    "bagged-trees": partial(classic.preset, "bagged-trees"),
}
SETTINGS = {  # quick, full, paper
    "size": (128, 128, 240),
    "stride": (2, 2, 1),
    "slim": (True, True, False),
    "widths": (  # of these choices and the batch sizes, the middle one is the untuned
        [[16, 16, 32], [16, 32, 48], [16, 32, 64]],
        [[16, 32, 64, 96], [32, 48, 64, 96], [32, 48, 64, 128]],
        [[16, 24, 64], [32, 48, 128], [48, 72, 192]],
    ),
    "batch_sizes": ([6, 8, 16], [6, 8, 16], [2, 4, 8]),
    "tune": ("eo", "eo", "eo"),
    "budget": (6, 6, 30),
    "trial_scans": (600, 1500, 3000),
    "crop_epochs": (8, 48, 0),
    "epochs": (10, 28, 50),
    "threshold": (0.5, 0.3, 0.5),
    "window": (7, 7, 28),  # in cells of the UNet's last map but one
    "capsules": ([64, 8, 3], [64, 8, 3], [256, 32, 9]),  # channels, types of primary capsule, kernel size
    "capsule_epochs": (12, 5, 30),
    "gru_widths": ([32, 64], [32, 64], [128, 256]),
    "gru_epochs": (30, 10, 100),
    "least_steps": (120, 300, 300),  # for both: a small data set gets more epochs
}


def as_state(values: dict[str, Any]) -> State:
    return {name: np.array(value) for name, value in values.items()}


class EOCapsNet(SegmentingPipeline):
    name = "eo_capsnet"
    presets = preset_table(SETTINGS)
    segmenter_settings = ("size", "stride", "slim", "threshold")
    segmenter_parts = ("chosen", "unet")

    def preprocess(self, images: np.ndarray) -> np.ndarray:
        """Equalise the contrast by CLAHE, and strip the skull. The brain is found before equalising."""
        reach = 2 * round(MARGIN * images.shape[-1]) + 1
        brain = ndimage.maximum_filter(brain_mask(images), (1, reach, reach))
        return equalize_clahe(images) * brain

    # First the mask: EO chooses the UNet's settings, and the UNet is trained with them.

    def fit_segmenter(self, training: Training) -> None:
        if not training.init:  # a reused UNet keeps its settings
            self.learn("chosen", self.search, training)
        self.learn("unet", self.fit_unet, training)

    def search(self, training: Training) -> State:
        """The settings whose short run segments best, and every short run's Dice as the history."""
        if self.settings["tune"] == "none":
            return as_state(self.untuned())
        held = training.held_out(HELD_OUT)
        if held.all() or not held.any():
            raise InputError("too few training patients to hold some out for a search; give --tune none")

        def cost(chosen: dict[str, Any]) -> float:
            manual_seed(training.seed)
            return 1 - dice_of_short_run(
                self.new_unet(chosen),
                masked_examples(training),
                held,
                self.settings["trial_scans"],
                new_optimizer=partial(AdamW, lr=chosen["lr"]),
                batch_size=chosen["batch_size"],
                schedule=SCHEDULE,
            )

        space: dict[str, Any] = {
            "widths": Choice(self.settings["widths"]),
            "batch_size": Choice(self.settings["batch_sizes"]),
            "dropout": Real(0, 0.2),
            "lr": Real(2e-3, 8e-3, log=True),
        }
        best = tune(
            cost,
            space,
            method=self.settings["tune"],
            budget=self.settings["budget"],
            start=self.untuned(),
            seed=training.seed,
            map=training.resumable_map("trials"),
        )
        return as_state(best.settings | {"history": [1 - trial.cost for trial in best.trials]})

    def untuned(self) -> dict[str, Any]:
        widths, batch_size = self.settings["widths"][1], self.settings["batch_sizes"][1]
        return {"widths": widths, "batch_size": batch_size, "dropout": 0.0, "lr": 4e-3}

    def fit_unet(self, training: Training) -> State:
        adam = partial(AdamW, lr=self.chosen["lr"])
        unet = self.new_unet(self.chosen)
        return self.train_unet(unet, training, adam, self.chosen["batch_size"], SCHEDULE)

    def segment(self, images: np.ndarray) -> Segmentation:
        """The masks and, once there is a CapsNet, its class capsules as features: (n, classes, 16)."""
        read = self.capsules if "capsnet" in self.parts else mean_features
        return segment(self.unet, images, self.settings["threshold"], read)

    def embed(self, images: np.ndarray) -> np.ndarray:
        return channel_statistics(self.unet, as_input(images), lambda x: self.unet.encode(x)[:2])

    # Then the class: CapsNet reads the UNet's maps around the tumour, and the GRU reads the capsules.

    def fit_classifier(self, training: Training) -> None:
        self.learn("capsnet", self.fit_capsnet, training)
        self.learn("gru", self.fit_gru, training)

    def window(self, maps: list[Tensor], tumour: Tensor) -> Tensor:
        """What CapsNet reads: a square of the UNet's deepest maps, around the tumour."""
        return window_features(maps, tumour, self.settings["window"])

    def capsules(self, maps: list[Tensor], tumour: Tensor) -> Tensor:
        return self.capsnet(self.window(maps, tumour))

    def fit_capsnet(self, training: Training) -> State:
        def augment(inputs: tuple, labels: tuple, random: np.random.Generator) -> tuple:
            """Each batch of images is augmented, and the capsules get the UNet's features of the result."""
            moved = AUGMENT(inputs[0], generator=random)
            return segment(self.unet, moved, read=self.window).features, labels

        capsnet = self.new_capsnet(len(training.classes))
        nn.fit(
            capsnet,
            AdamW(capsnet.parameters()),
            capsnet.loss,
            nn.Examples(training.inputs, training.labels),
            epochs=self.enough_epochs("capsule_epochs", training),
            augment=augment,
            schedule=SCHEDULE,
            checkpoint=training.checkpoint("capsnet"),
        )
        return capsnet.state_dict()

    def fit_gru(self, training: Training) -> State:
        gru = self.new_gru(len(training.classes))
        return train_head(
            gru,
            AdamW(gru.parameters(), lr=3e-3),
            self.segment(training.inputs).features,
            training.labels,
            epochs=self.enough_epochs("gru_epochs", training),
            schedule=SCHEDULE,
            checkpoint=training.checkpoint("gru"),
        )

    def enough_epochs(self, setting: str, training: Training) -> int:
        steps = math.ceil(len(training) / 32)  # in an epoch of nn.fit
        return max(self.settings[setting], math.ceil(self.settings["least_steps"] / steps))

    def classify(self, images: np.ndarray, segmented: Segmentation) -> Output:
        """The GRU gives the class. The capsules alone would give it by their lengths."""
        probabilities = special.softmax(nn.predict(self.gru, segmented.features), axis=1)
        lengths = np.linalg.norm(segmented.features, axis=2) + 1e-9
        return Output(probabilities, stages={"capsules alone": lengths / lengths.sum(axis=1, keepdims=True)})

    # The networks, new or with the weights that have been learnt.

    def build(self) -> None:
        self.chosen = {name: value.tolist() for name, value in self.parts["chosen"].items()}
        self.unet = self.new_unet(self.chosen)
        if "capsnet" in self.parts:
            classes = self.parts["capsnet"]["classes.weight"].shape[1]
            self.capsnet, self.gru = self.new_capsnet(classes), self.new_gru(classes)

    def new_unet(self, chosen: dict[str, Any]) -> AttentionUNet:
        slim, stride = self.settings["slim"], self.settings["stride"]
        unet = AttentionUNet(1, chosen["widths"], chosen["dropout"], slim=slim, stride=stride)
        return self.restored(unet, "unet")

    def new_capsnet(self, classes: int) -> CapsNet:
        channels = sum(self.unet.channels[-2:]) + 1  # two maps and the mask
        width, types, kernel = self.settings["capsules"]
        side = self.settings["window"]
        capsnet = CapsNet(classes, channels, side, width=width, types=types, kernel_size=kernel)
        return self.restored(capsnet, "capsnet")

    def new_gru(self, classes: int) -> nn.Sequential:
        """It standardises the capsules' numbers, and reads each class's 16 as one group."""
        gru = CascadedGRU(classes, groups=classes, hidden=self.settings["gru_widths"])
        return self.restored(nn.Sequential(nn.Flatten(), nn.BatchNorm(16 * classes), gru), "gru")

    # The method ends here. The rest is for the command line and the report.

    @staticmethod
    def add_options(parser: argparse.ArgumentParser) -> None:
        SegmentingPipeline.add_options(parser)
        add = parser.add_argument
        add("--tune", type=str.lower, choices=SEARCHES, help="how the UNet's settings are chosen (eo)")
        add("--budget", type=whole_from(1), metavar="N", help="short runs that the search may make")

    def paper(self) -> Paper:
        return Paper(
            "Equilibrium Optimizer Algorithm with Deep Learning-based Brain Tumor Segmentation and "
            "Classification (EOADL-BTSC)",
            "slices of BraTS 2019, as normal or abnormal",
            "That is its balanced accuracy on 30% of its slices. It names no split by patient.",
            accuracy=0.9915,
            classes=("normal", "abnormal"),
        )

    def compare(self, training: Training, inputs: np.ndarray) -> Iterator[Variant]:
        """A column for each search in place of EO, and a row for each classifier in place of the GRU."""
        if training.segmenter or training.init:
            yield from self.variants("given UNet", training, inputs)
            return
        for search, column in SEARCHES.items():
            variant = self
            if search != self.settings["tune"]:
                folder = training.folder and training.folder / search
                variant = type(self)(self.settings | {"tune": search}, self.device)
                variant.fit(replace(training, folder=folder))
            yield from variant.variants(column, training, inputs)

    def variants(self, column: str, training: Training, inputs: np.ndarray) -> Iterator[Variant]:
        output = self.predict_in_batches(inputs)
        if not training.classes:
            yield Variant("mask", column, output)
            return
        yield Variant("capsules + GRU", column, output)
        yield Variant("capsules alone", column, Output(output.stages["capsules alone"]))
        train = self.segment(training.inputs).features.reshape(len(training), -1)
        test = self.segment(inputs).features.reshape(len(inputs), -1)
        for name, new_classifier in CLASSIC.items():
            classifier = new_classifier().fit(train, training.labels)
            yield Variant(name, column, Output(classifier.predict_proba(test)))

    def report_items(self, inputs: np.ndarray) -> Iterator[ReportItem]:
        yield Images("What the UNet sees", "", {"prepared": inputs, "mask": self.segment(inputs).masks})
        yield Table("The UNet's settings", "", [list(self.chosen), list(self.chosen.values())])
        dice = self.histories.get("chosen", ())
        if len(dice):
            yield Curves("The search", "It starts untuned.", "short run", "Dice", {"held-out patients": dice})
        yield from super().report_items(inputs)

    def heatmaps(self, images: np.ndarray) -> np.ndarray:
        network = UNetClassifier(self.unet, self.window, nn.Sequential(self.capsnet, self.gru))
        return network.heatmaps(self.preprocess(images), [self.unet.stem, *self.unet.down][-2])

    def seconds_to_fit(self, sample: Training, slices: int) -> float:
        work = slices * (self.cost_in_epochs(sample) + self.settings["capsule_epochs"] / 2)
        if self.settings["tune"] != "none" and not (sample.segmenter or sample.init):
            work += self.settings["budget"] * self.settings["trial_scans"] / 4
        return work * seconds_per_slice(self.new_unet(self.untuned()), sample.inputs[:2])


PIPELINE = EOCapsNet

if __name__ == "__main__":
    sys.exit(main(PIPELINE))
