"""Outline the tumour with an attention UNet that the Equilibrium Optimizer tunes, then name it with capsules.

                                          EO
                                          | filters, dropout, learning rate, batch size
    slice -- strip the skull -- CLAHE -- attention UNet -- outline
                                          | its features about the outline
                                          +-- CapsNet -- class capsules -- cascaded GRU -- class

This is the method called EOADL-BTSC, which reports 99% on BraTS. It does not keep patients apart, and we do:
for its protocol, give --target presence --split slice --holdout 0.3. docs/eo_capsnet.md lists where else we
depart from it.

For study, not diagnosis.
"""

import argparse
import sys
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy import ndimage, special

from features import brain_mask, equalize_clahe
from optim import AdamW, Choice, Real, cosine_decay, tune
from scratchnet import classic, nn
from scratchnet.data import InputError
from scratchnet.models import AttentionUNet, CapsNet, CascadedGRU
from scratchnet.models.tumour_features import Found, find_tumours, mean_features, window_features
from scratchnet.models.tumour_training import AUGMENT, seconds_per_scan
from scratchnet.random import generator, manual_seed
from scratchnet.study import Answers, Cell, Curves, Exhibit, Paper, Pictures, State, Table, Training, main
from scratchnet.study.options import whole_from
from scratchnet.study.segmenting import SegmentingPipeline, preset_table

MARGIN = 0.04  # of the scan's side, kept about the brain: a meningioma lies against the skull
HELD_OUT = 0.2  # the share of the training patients that score a short run
SEARCHES = {"eo": "EO", "random": "random search", "none": "no tuning"}
RANGES = {"dropout": Real(0, 0.2), "lr": Real(2e-3, 8e-3, log=True)}
SCHEDULE = cosine_decay(warmup=0.05)
CLASSIC: dict[str, Any] = {"lda": classic.LDA, "logistic-regression": classic.SoftmaxRegression}
CLASSIC |= {k: partial(classic.preset, k) for k in ("fine-tree", "linear-svm", "medium-knn", "bagged-trees")}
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
    "crop_epochs": (8, 16, 0),
    "epochs": (10, 14, 50),
    "threshold": (0.5, 0.3, 0.5),
    "window": (7, 7, 28),  # in cells of the UNet's last map but one
    "capsules": ([64, 8, 3], [64, 8, 3], [256, 32, 9]),  # channels, types of primary capsule, kernel size
    "capsule_epochs": (12, 5, 30),
    "gru_widths": ([32, 64], [32, 64], [128, 256]),
    "gru_epochs": (30, 10, 100),
}


class EOCapsNet(SegmentingPipeline):
    name, presets = "eo_capsnet", preset_table(SETTINGS)
    segmenter_settings = ("size", "stride", "slim", "threshold")
    segmenter_parts = ("chosen", "unet")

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
        )

    def describe(self, images: np.ndarray) -> np.ndarray:
        reach = 2 * round(MARGIN * images.shape[-1]) + 1
        return equalize_clahe(images) * ndimage.maximum_filter(brain_mask(images), (1, reach, reach))

    def fit_segmenter(self, training: Training) -> None:
        if not training.init:  # a given UNet keeps its settings
            self.learn("chosen", self.search, training)
        self.learn("unet", self.fit_unet, training)

    def fit_unet(self, training: Training) -> State:
        return self.train_unet(self.new_unet(self.chosen), training, **adam(self.chosen))

    def search(self, training: Training) -> State:
        s, dice = self.settings, []
        chosen = {"widths": s["widths"][1], "batch_size": s["batch_sizes"][1], "dropout": 0.0, "lr": 4e-3}
        if s["tune"] != "none":
            if len(np.unique(training.held_out(HELD_OUT))) < 2:
                raise InputError("too few training patients to hold some out for a search; give --tune none")
            space = {"widths": Choice(s["widths"]), "batch_size": Choice(s["batch_sizes"]), **RANGES}
            plan = {"method": s["tune"], "budget": s["budget"], "map": training.resumable_map("trials")}
            found = tune(partial(self.short_run, training), space, start=chosen, seed=training.seed, **plan)
            chosen, dice = found.settings, [1 - trial.cost for trial in found.trials]
        return {name: np.array(value) for name, value in (chosen | {"history": dice}).items()}

    def short_run(self, training: Training, chosen: dict[str, Any]) -> float:
        """1 - Dice on held-out patients, after one pass over some of the others' scans, at half the size."""
        manual_seed(training.seed)
        held, unet = training.held_out(HELD_OUT), self.new_unet(chosen)
        rows = np.resize(generator().permutation(np.flatnonzero(~held)), self.settings["trial_scans"])
        images, masks = (np.asarray(x)[:, ::2, ::2] for x in (training.inputs, training.masks))
        few = replace(training, inputs=images, masks=masks, folder=None)[rows]
        self.train_unet(unet, few, **adam(chosen), crop_epochs=0, epochs=1, progress=False)
        found, truth = find_tumours(unet, images[held]).masks > 0.5, masks[held]
        return 1 - 2 * np.sum(found & truth) / max(found.sum() + truth.sum(), 1)

    def find(self, images: np.ndarray) -> Found:
        """The outlines and, as features, the class capsules: (n, classes, 16)."""
        read = (lambda *seen: self.capsnet(self.window(*seen))) if "capsnet" in self.parts else mean_features
        return find_tumours(self.unet, images, self.settings["threshold"], read)

    def fit_classifier(self, training: Training) -> None:
        self.learn("capsnet", self.fit_capsnet, training)
        self.learn("gru", self.fit_gru, training)

    def fit_capsnet(self, training: Training) -> State:
        def look(inputs: tuple, labels: tuple, random: np.random.Generator) -> tuple:
            """Every batch is moved afresh, and the capsules get what the UNet then sees."""
            moved = AUGMENT(inputs[0], generator=random)
            return find_tumours(self.unet, moved, read=self.window).features, labels

        net, rows = self.new_capsnet(len(training.classes)), nn.Examples(training.inputs, training.labels)
        plan = {"epochs": self.settings["capsule_epochs"], "checkpoint": training.checkpoint("capsnet")}
        nn.fit(net, AdamW(net.parameters()), net.loss, rows, **plan, augment=look, schedule=SCHEDULE)
        return net.state_dict()

    def fit_gru(self, training: Training) -> State:
        gru, capsules = self.new_gru(len(training.classes)), self.find(training.inputs).features
        rows, optimizer = nn.Examples(capsules, training.labels), AdamW(gru.parameters(), lr=3e-3)
        plan = {"epochs": self.settings["gru_epochs"], "checkpoint": training.checkpoint("gru")}
        nn.fit(gru, optimizer, nn.cross_entropy, rows, **plan, schedule=SCHEDULE, progress=False)
        return gru.state_dict()

    def classify(self, images: np.ndarray, found: Found) -> Answers:
        lengths = np.linalg.norm(found.features, axis=2) + 1e-9
        alone = {"capsules alone": lengths / lengths.sum(axis=1, keepdims=True)}
        return Answers(special.softmax(nn.predict(self.gru, found.features), axis=1), stages=alone)

    def compare(self, training: Training, inputs: np.ndarray) -> Iterator[Cell]:
        """A column for each search in place of EO, and a row for each classifier in place of the GRU."""
        given = {self.settings["tune"]: "given UNet"} if training.segmenter or training.init else None
        for search, column in (given or SEARCHES).items():
            variant = self
            if search != self.settings["tune"]:
                apart = replace(training, folder=training.folder and training.folder / search)
                variant = type(self)(self.settings | {"tune": search}, self.device).fit(apart)
            answers = variant.answer(inputs)
            yield Cell("capsules + GRU" if training.classes else "outline", column, answers)
            if training.classes:
                yield Cell("capsules alone", column, Answers(answers.stages["capsules alone"]))
                X, test = (variant.find(x).features.reshape(len(x), -1) for x in (training.inputs, inputs))
                for name, new in CLASSIC.items():
                    yield Cell(name, column, Answers(new().fit(X, training.labels).predict_proba(test)))

    def exhibits(self, inputs: np.ndarray) -> Iterator[Exhibit]:
        yield Pictures("What the UNet sees", "", {"prepared": inputs, "outline": self.find(inputs).masks})
        yield Table("The UNet's settings", "", [[*self.chosen], [*self.chosen.values()]])
        if len(dice := self.histories.get("chosen", [])):
            yield Curves("The search", "It starts untuned.", "short run", "Dice", {"held-out patients": dice})
        yield from super().exhibits(inputs)

    def seconds_to_fit(self, sample: Training, scans: int) -> float:
        s, unet = self.settings, self.new_unet({"widths": self.settings["widths"][1], "dropout": 0.0})
        trials = 0 if sample.segmenter or sample.init or s["tune"] == "none" else s["budget"]
        work = scans * (self.passes(sample) + s["capsule_epochs"] / 2) + trials * s["trial_scans"] / 4
        return work * seconds_per_scan(unet, sample.inputs[:2])

    def new_unet(self, chosen: dict[str, Any]) -> AttentionUNet:
        options = {name: self.settings[name] for name in ("slim", "stride")}
        return self.restored(AttentionUNet(1, chosen["widths"], chosen["dropout"], **options), "unet")

    def new_capsnet(self, classes: int) -> CapsNet:
        channels, side = sum(self.unet.channels[-2:]) + 1, self.settings["window"]
        sizes = dict(zip(("width", "types", "kernel_size"), self.settings["capsules"], strict=True))
        return self.restored(CapsNet(classes, channels, side, **sizes), "capsnet")

    def new_gru(self, classes: int) -> nn.Sequential:
        """It standardises the capsules' numbers, and reads each class's 16 as one group."""
        gru = CascadedGRU(classes, groups=classes, hidden=self.settings["gru_widths"])
        return self.restored(nn.Sequential(nn.Flatten(), nn.BatchNorm(16 * classes), gru), "gru")

    def build(self) -> None:
        self.chosen = {name: value.tolist() for name, value in self.parts["chosen"].items()}
        self.unet = self.new_unet(self.chosen)
        self.window = partial(window_features, side=self.settings["window"])
        if "capsnet" in self.parts:
            classes = self.parts["capsnet"]["classes.weight"].shape[1]
            self.capsnet, self.gru = self.new_capsnet(classes), self.new_gru(classes)


def adam(chosen: dict[str, Any]) -> dict[str, Any]:
    optimizer = partial(AdamW, lr=chosen["lr"])
    return {"new_optimizer": optimizer, "batch_size": chosen["batch_size"], "schedule": SCHEDULE}


PIPELINE = EOCapsNet

if __name__ == "__main__":
    sys.exit(main(PIPELINE))
