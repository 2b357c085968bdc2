"""Detect a tumour in an MRI slice: segment it by fuzzy c-means, then classify with an HHO-tuned CNN.

    slice -- median --+-- equalise -- FCM -- circle -- grow --+-- mean, SD, skewness, kurtosis --+
                      |                                       |                                  |
                      +---------------------------------------+-- CNN ------------ last layer (HHO) -- class

This is the method of "Brain tumor classification using meta-heuristic optimized convolutional neural
networks", which reports 98%. Where that paper is silent or we depart from it:

- It gives no setting for any step before the CNN, and misprints FCM. We take a 3 x 3 median, and four
  sub-histograms and four clusters inside the skull. The tumour finder is our reading: features/tumour.py.
- It gives no size for its CNN, nor says what "the segmented image" holds. Ours sees the filtered slice beside
  the region's mask, cropped to the head, and averages its features with those of the mirror image.
- It has HHO update "network parameters" after gradient descent. Ours refines the last layer, on its MSE.
- Its equations are not Harris hawks, and force every weight to 0. We run the real one, and --compare scores
  it beside its repaired equation 14, random search and no search. --tune goes beyond the paper.
- It states no split, and its data hold many copies. We keep near-duplicates and similar slices together.

A healthy brain has a brightest region too, so a mask does not mean a tumour.

For study, not diagnosis.
"""

import argparse
import sys
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, ClassVar, Self, cast

import numpy as np
from numpy.lib.recfunctions import repack_fields

import features
import optim
from features.haralick import STATISTICS, pixel_statistics
from scratchnet import manual_seed, nn
from scratchnet.data import Augment, InputError, resize
from scratchnet.models.region_cnn import RegionCNN, classify, mse
from scratchnet.study import Curves, Images, Output, Paper, Pipeline, Table, Training, Variant, main
from scratchnet.study.command import whole_from
from scratchnet.study.heatmaps import uncropped
from scratchnet.study.out_of_distribution import channel_statistics
from scratchnet.study.pipeline import ReportItem, Settings, State, join_states, part_of

MOMENTS = [STATISTICS.index(name) for name in ("mean", "standard_deviation", "skewness", "kurtosis")]
SEARCHES = {"HHO": optim.harris_hawks, "random search": optim.random_search, "eq. 14": optim.blind_hawks}
REACH = 0.1  # how far a search may move each weight of the last layer
BUDGET = 12  # CNNs that --tune may train
USUAL = {"width": 16, "dropout": 0.3, "lr": 2e-3, "weight_decay": 0.05}
SPACE: dict[str, Any] = {
    "width": optim.Choice([8, 16, 32]),
    "dropout": optim.Real(0, 0.6),
    "lr": optim.Real(3e-4, 3e-2, log=True),
    "weight_decay": optim.Real(0.005, 0.5, log=True),
}


def segment(image: np.ndarray) -> tuple[np.ndarray, np.ndarray, features.Finding]:
    """The filtered slice, the equalised slice, and what is found in it. Nothing here is learnt."""
    filtered = features.median_filter(image)
    brain = features.brain_mask(filtered)  # before equalising, which would hide the dark ring of bone
    equalised = features.equalize_subhistograms(filtered, 4, brain) if brain.any() else filtered
    return filtered, equalised, cast(features.Finding, features.find_tumour(equalised, brain, clusters=4))


def record(size: int, cnn_size: int) -> np.dtype:
    """What is kept of each slice."""
    return np.dtype(
        [
            ("image", np.uint8, (size, size)),
            ("region", bool, (size, size)),
            ("view", np.uint8, (2, cnn_size, cnn_size)),  # the filtered slice and the region, cropped
            ("moments", np.float32, 4),
            ("note", "U15"),
        ]
    )


def for_cnn(inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Images on [0, 1], and moments on a scale that is logarithmic for large ones, as a kurtosis may be."""
    return inputs["view"] / np.float32(255), np.arcsinh(inputs["moments"])


def hidden(cnn: RegionCNN, inputs: np.ndarray) -> np.ndarray:
    """What the CNN's last layer reads."""
    return cnn.mirrored_features(*for_cnn(inputs))


class FuzzyHawksCNN(Pipeline):
    name = "fcm_hho_cnn"
    trains_network = segments_untrained = True
    presets: ClassVar[dict[str, Settings]] = {
        "quick": {"size": 128, "cnn_size": 64, "epochs": 40, "evaluations": 3000},
        "full": {"size": 256, "cnn_size": 64, "epochs": 40, "evaluations": 3000},
        "paper": {"size": 512, "cnn_size": 128, "epochs": 40, "evaluations": 3000},
    }

    def __init__(self, settings: Settings, device: str = "cpu") -> None:
        super().__init__(settings, device)
        self.progress: dict[str, np.ndarray] = {}  # of each search, for the report
        self.tuned: dict[str, optim.Tuning] = {}
        if "budget" in settings and "tune" not in settings:
            raise InputError("--budget needs --tune")

    def preprocess(self, images: np.ndarray) -> np.ndarray:
        """Segment each slice. Without a head, the CNN sees all of it; without a region, the moments are 0."""
        side = self.settings["cnn_size"]
        rows = np.zeros(len(images), record(images.shape[-1], side))
        for row, image in zip(rows, images, strict=True):
            filtered, equalised, found = segment(image)
            head = cast(tuple | None, features.head_box(filtered))
            channels = (filtered, found.mask * np.uint8(255))
            row["image"], row["region"] = image, found.mask
            row["view"] = [resize(channel[head] if head else channel, side) for channel in channels]
            if found.seed:
                row["moments"] = pixel_statistics(equalised[None], found.mask[None], None)[0, MOMENTS]
            if not (head and found.seed):
                row["note"] = "no region found" if head else "no head found"
        return rows

    def fit(self, training: Training) -> Self:
        self.cnn, self.last = self.train(training, "HHO")
        return self

    def predict(self, inputs: np.ndarray) -> Output:
        seen = hidden(self.cnn, inputs)
        return Output(
            classify(self.last, seen),
            masks=inputs["region"],
            notes=inputs["note"].tolist(),
            stages={"Before HHO": classify(self.cnn.last_layer(), seen)},
        )

    def network_images(self, inputs: np.ndarray) -> np.ndarray:
        return inputs["view"][:, 0]

    def embed(self, images: np.ndarray) -> np.ndarray:
        """Of the slice alone, with an empty region. By its second convolution, before and after the norm."""
        layers, x = self.cnn.features.convolutions, np.stack([images, 0 * images], axis=1) / np.float32(255)
        return channel_statistics(self.cnn, x, lambda x: [layers[:end](x) for end in (4, 6)])

    def train(self, training: Training, search: str) -> tuple[RegionCNN, np.ndarray]:
        """The CNN as gradient descent left it, and its last layer as `search` refined it."""
        searching = search in SEARCHES
        chosen = self.tune(training, search) if searching and "tune" in self.settings else USUAL
        cnn, _ = self.descend(training, chosen, "cnn" if chosen == USUAL else f"cnn {search}")
        return cnn, self.refine(cnn, training, search) if searching else cnn.last_layer()

    def descend(self, training: Training, chosen: Settings, name: str = "") -> tuple[RegionCNN, nn.History]:
        """Gradient descent, with the `chosen` hyperparameters. With a `name`, it keeps a checkpoint."""
        manual_seed(training.seed)
        cnn = RegionCNN(len(training.classes), chosen["width"], chosen["dropout"]).to(self.device)
        history = nn.fit(
            cnn,
            optim.AdamW(cnn.parameters(), chosen["lr"], weight_decay=chosen["weight_decay"]),
            nn.cross_entropy,
            nn.Examples(for_cnn(training.inputs), training.labels),
            epochs=self.settings["epochs"],
            batch_size=16,
            augment=Augment(),
            schedule=optim.cosine_decay(warmup=0.1),
            checkpoint=training.checkpoint(name) if name else None,
            progress=len(training) > 500,  # fewer take a moment
        )
        return cnn, history

    def refine(self, cnn: RegionCNN, training: Training, search: str) -> np.ndarray:
        """The last layer, moved to lower the MSE on the training slices. A hawk is a move of every weight."""
        last, seen = cnn.last_layer(), hidden(cnn, training.inputs)

        def cost(moves: np.ndarray) -> np.ndarray:
            return mse(classify(last + moves.reshape(-1, *last.shape), seen), training.labels)

        unmoved, budget = np.zeros(last.size), self.settings["evaluations"]
        found = SEARCHES[search](cost, -REACH, REACH, seed=training.seed, budget=budget, start=unmoved)
        steps = np.diff(found.spent, prepend=1)  # evaluations in each iteration, after that of `unmoved`
        self.progress[search] = np.append(cost(unmoved), found.history.repeat(steps))
        return last + found.position.reshape(last.shape)

    def tune(self, training: Training, search: str) -> Settings:
        """The hyperparameters with the least MSE on a quarter of the training groups."""
        light = replace(training, inputs=repack_fields(training.inputs[["view", "moments"]]))  # for workers
        held = training.held_out(0.25)
        train, validation = light[~held], light[held]
        if min(len(train), len(validation)) < 2:
            raise InputError("--tune needs more training groups, to hold some of them out")

        def cost(chosen: Settings) -> float:
            cnn, _ = self.descend(train, chosen)
            return float(mse(classify(cnn.last_layer(), hidden(cnn, validation.inputs)), validation.labels))

        self.tuned[search] = optim.tune(
            cost,
            SPACE,
            method=SEARCHES[search],
            budget=self.settings.get("budget", BUDGET),
            start=USUAL,
            seed=training.seed,
            map=training.resumable_map(f"tune {search}"),
        )
        return self.tuned[search].settings

    def state_dict(self) -> State:
        return join_states(cnn=self.cnn.state_dict()) | {"refined_last_layer": self.last}

    def load_state_dict(self, state: State) -> Self:
        self.last, weights = state["refined_last_layer"], part_of(state, "cnn")
        width = len(weights["features.convolutions.0.weight"])
        self.cnn = RegionCNN(self.last.shape[1], width).to(self.device)
        self.cnn.load_state_dict(weights)
        return self

    # The method ends here. The rest is for the command line and the report.

    @staticmethod
    def add_options(parser: argparse.ArgumentParser) -> None:
        add, count = parser.add_argument, whole_from(1)
        add("--epochs", type=count, metavar="N", help="of gradient descent (40)")
        add("--evaluations", type=count, metavar="N", help="last layers that a search may score (3000)")
        add("--tune", action="store_true", help="first let HHO choose the CNN's hyperparameters")
        add("--budget", type=count, metavar="N", help=f"CNNs that --tune may train ({BUDGET})")

    def paper(self) -> Paper:
        title = "Brain tumor classification using meta-heuristic optimized convolutional neural networks"
        data = "253 Kaggle slices, with a tumour or none"
        return Paper(title, data, "It states no split.", 0.98, classes=("no tumour", "tumour"))

    def compare(self, training: Training, inputs: np.ndarray) -> Iterable[Variant]:
        """What the hawks add: the same training with no search, and with others that get the same budget."""
        for search in ("no search", *SEARCHES):
            cnn, last = (self.cnn, self.last) if search == "HHO" else self.train(training, search)
            fitted = classify(last, hidden(cnn, training.inputs))
            tested = classify(last, hidden(cnn, inputs))
            facts = {"training MSE x 1000": 1000 * mse(fitted, training.labels)}
            published = self.paper().accuracy if search == "HHO" else None
            yield Variant(search, "CNN", Output(tested), facts, published)

    def report_items(self, inputs: np.ndarray) -> Iterable[ReportItem]:
        filtered, equalised, found = zip(*map(segment, inputs["image"]), strict=True)
        stages = {
            "image": inputs["image"],
            "median": filtered,
            "equalised": equalised,
            "FCM": [finding.labels for finding in found],
            "segments": [finding.edges for finding in found],
            "region": inputs["region"],
        }
        yield Images("Each stage", "No true mask is used. Healthy slices get a region too.", stages)
        text = "On the training slices. Every search starts from the weights of gradient descent."
        yield Curves("Refining the last layer", text, "evaluations", "least MSE", self.progress)
        for search, tuning in self.tuned.items():
            rows = [[round(trial.cost, 4), *trial.settings.values()] for trial in tuning.trials]
            yield Table(f"Hyperparameters tried by {search}", "", [["validation MSE", *SPACE], *rows])

    def heatmaps(self, images: np.ndarray) -> np.ndarray:
        """Of the CNN as gradient descent left it, which the hawks move little."""
        inputs, third_stage = self.preprocess(images), self.cnn.features.convolutions[8]
        classes = self.predict(inputs).probabilities.argmax(axis=1)
        heat = nn.grad_cam(self.cnn, for_cnn(inputs), third_stage, classes, pooled=False)
        boxes = cast(list, features.head_box(features.median_filter(images)))
        return uncropped(heat, boxes, images.shape[-1])

    def seconds_to_fit(self, sample: Training, slices: int) -> float:
        trials = 0.75 * self.settings.get("budget", BUDGET) if "tune" in self.settings else 0
        _, history = type(self)(self.settings | {"epochs": 5}, self.device).descend(sample, USUAL)
        return min(history.seconds) / len(sample) * slices * self.settings["epochs"] * (1 + trials)


PIPELINE = FuzzyHawksCNN

if __name__ == "__main__":
    sys.exit(main(PIPELINE))
