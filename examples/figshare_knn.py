"""Name the tumour in an MRI slice from its texture: GLCM + HOG + LBP, then the nearest neighbour.

    slice --+-- 13 GLCM and grey-level statistics --+
            +-- 36 HOG, one block of 2 x 2 cells ---+-- standardise -- 1-NN -- class
            +-- 59 uniform LBP bins ----------------+

This is the method of "Brain tumor magnetic resonance images classification based machine learning paradigms",
which reports 91.1%. Where that paper is silent or we depart from it:

- It counts its features but does not define them. We take MATLAB's defaults, since it used MATLAB, and the
  13 statistics that MATLAB scripts for this task commonly compute. 36 HOG values mean a single block.
- It names Figshare as its source, but its class counts are those of Kaggle's four-class Training folder.
- It splits slices at random, so a test slice's nearest neighbour is often the same patient's next slice.
  We keep patients apart. For its protocol, give --split slice --holdout 0.2 --preset paper.

--classifier takes any preset of MATLAB's Classification Learner, and --compare scores them all on every
combination of the sets, as the paper's two tables do. --select and --tune go beyond the paper.

For study, not diagnosis.
"""

import argparse
import itertools
import re
import sys
from collections.abc import Callable, Iterable
from typing import Any, ClassVar, Self

import numpy as np

from features import glcm_features, hog_descriptor, lbp_histogram
from scratchnet.classic import PRESETS, Classifier, preset, preset_name
from scratchnet.data import InputError
from scratchnet.kernels import Array, to_device
from scratchnet.study import Answers, Cell, Paper, Pipeline, Settings, State, Table, Training, main
from scratchnet.study.options import checked, whole_from
from scratchnet.study.training import join_states, part_of


def one_block_hog(images: Array) -> np.ndarray:
    """Cells of half the image's side: 2 x 2 cells of 9 directions."""
    return hog_descriptor(images, cell=images.shape[-1] // 2)


EXTRACTORS: dict[str, Callable] = {"glcm": glcm_features, "hog": one_block_hog, "lbp": lbp_histogram}
ALL = "+".join(EXTRACTORS)
WIDTHS = {"glcm": 13, "hog": 36, "lbp": 59}
SEARCH_OPTIONS = ("select", "objective", "tune", "budget")

PUBLISHED = {  # accuracy and AUC, for the cells of its tables that the paper's text gives
    ("subspace-knn", "glcm"): (0.608, 0.81),
    ("subspace-knn", "hog"): (0.85, 0.97),
    ("subspace-knn", "lbp"): (0.805, 0.94),
    ("fine-knn", "glcm+hog"): (0.887, 0.94),
    ("fine-knn", "glcm+lbp"): (0.803, 0.85),
    ("fine-knn", "hog+lbp"): (0.889, 0.94),
    ("fine-knn", "glcm+hog+lbp"): (0.911, 0.96),
}


def feature_sets(text: str) -> str:
    """One spelling for each of the seven combinations: `LBP, GLCM` becomes `glcm+lbp`."""
    names = set(re.findall(r"[^+, ]+", text.lower().replace("all", ALL)))
    if not names or not names <= EXTRACTORS.keys():
        raise argparse.ArgumentTypeError(f"expected glcm, hog, lbp, or several joined by +, not '{text}'")
    return "+".join(name for name in EXTRACTORS if name in names)


def new_classifier(kind: str, device: str, seed: int = 0, **settings: Any) -> Classifier:
    """A preset. Most standardise, lest the variance (thousands) drown the LBP bins (below 1)."""
    model = preset(kind, seed, **settings)
    if "classifier__device" in model.get_params():  # only the KNNs can use a GPU
        model.set_params(device=device)
    return model


class TextureKNN(Pipeline):
    name = "figshare_knn"
    presets: ClassVar[dict[str, Settings]] = {
        "quick": {"size": 128, "features": ALL},
        "full": {"size": 256, "features": ALL},
        "paper": {"size": 512, "features": ALL},
    }

    def __init__(self, settings: Settings, device: str = "cpu") -> None:
        super().__init__(settings, device)
        self.sets = settings["features"].split("+")
        self.kind = settings.get("classifier", "fine-knn")
        self.set_of_column = np.repeat(self.sets, [WIDTHS[name] for name in self.sets])
        self.search = {name: settings[name] for name in SEARCH_OPTIONS if name in settings}
        if "objective" in settings and "select" not in settings:
            raise InputError("--objective needs --select")
        if "budget" in settings and "tune" not in settings and settings.get("objective") != "wrapper":
            raise InputError("--budget needs --tune, or --select with --objective wrapper")

    @staticmethod
    def add_options(parser: argparse.ArgumentParser) -> None:
        add = parser.add_argument
        presets = f"fine-knn, or another of {', '.join(PRESETS)}"
        search: dict[str, Any] = {"type": str.lower, "choices": ["mfo", "eo", "hho", "random"], "nargs": "?"}
        add("--features", type=feature_sets, metavar="SETS", help=f"any of the sets in {ALL}")
        add("--classifier", type=checked(preset_name, bool, presets), metavar="NAME", help=presets)
        add("--select", **search, const="mfo", help="keep the features that this search picks (mfo)")
        add("--objective", type=str.lower, choices=["distance", "wrapper"], help="of --select (distance)")
        add("--tune", **search, const="eo", help="let this search choose the classifier's settings (eo)")
        add("--budget", type=whole_from(1), metavar="N", help="candidates: 30 for --tune, 300 for a wrapper")

    def paper(self) -> Paper:
        published = () if self.search else PUBLISHED.get((self.kind, self.settings["features"]), ())
        return Paper(
            "Brain tumor magnetic resonance images classification based machine learning paradigms",
            "2870 slices in 4 classes, with the counts of Kaggle's Training folder",
            "It tests on 20% of its slices, drawn at random, and does not keep patients apart.",
            *published,
        )

    def describe(self, images: np.ndarray) -> np.ndarray:
        """The chosen feature sets, side by side: (n, 108) for all three."""
        batch = to_device(images, self.device)
        return np.hstack([EXTRACTORS[name](batch) for name in self.sets])

    def fit(self, training: Training) -> Self:
        X, y, seed = training.inputs, training.labels, training.seed
        if self.kind == "fine-knn" and not self.search:
            return self.load_state_dict({"features": X, "labels": y})
        self.kept, tuned = np.arange(X.shape[1]), {}
        if self.search:
            from optim import refine_preset  # here, so that a plain run starts sooner

            found = refine_preset(
                self.kind, X, y, training.groups, **self.search, seed=seed, map=training.map
            )
            self.kept, tuned, self.trials = found.kept, found.settings, found.trials
        self.classifier = new_classifier(self.kind, self.device, seed, **tuned).fit(X[:, self.kept], y)
        self.state = {"kept": self.kept} | join_states(classifier=self.classifier.state_dict())
        return self

    def predict(self, inputs: np.ndarray) -> Answers:
        return Answers(self.classifier.predict_proba(inputs[:, self.kept]))

    def compare(self, training: Training, inputs: np.ndarray) -> Iterable[Cell]:
        """The paper's Tables 1 and 2: every preset as it is, on every combination of the feature sets."""

        def cell(kind: str, sets: tuple[str, ...]) -> Cell:
            columns, name = np.isin(self.set_of_column, sets), "+".join(sets)
            classifier = new_classifier(kind, self.device, training.seed)
            classifier.fit(training.inputs[:, columns], training.labels)
            answers = Answers(classifier.predict_proba(inputs[:, columns]))
            accuracy, _ = PUBLISHED.get((kind, name), (None, None))
            return Cell(kind, name, answers, published=accuracy)

        combinations = [sets for n in (1, 2, 3) for sets in itertools.combinations(self.sets, n)]
        kinds, sets = zip(*itertools.product(PRESETS, combinations), strict=True)
        return training.map(cell, kinds, sets)

    def exhibits(self, inputs: np.ndarray) -> Iterable[Table]:
        text = "Each fold chooses anew, on its own training scans. This is the first that was run."
        if "select" in self.search:
            rows = [[name, np.sum(self.set_of_column[self.kept] == name), WIDTHS[name]] for name in self.sets]
            yield Table("Selected features", text, [["set", "kept", "of"], *rows])
        if "tune" in self.search:
            rows = [[f"{trial.cost:.1%}", *trial.settings.values()] for trial in self.trials]
            yield Table("Settings tried", text, [["error in inner folds", *self.trials[0].settings], *rows])

    def state_dict(self) -> State:
        return self.state

    def load_state_dict(self, state: State) -> Self:
        self.state, self.classifier = state, new_classifier(self.kind, self.device)
        if "features" in state:  # a nearest neighbour is nothing but its training rows: loading is fitting
            self.kept = np.arange(len(self.set_of_column))
            self.classifier.fit(state["features"], state["labels"])
        else:
            self.kept = state["kept"]
            self.classifier.load_state_dict(part_of(state, "classifier"))
        return self


PIPELINE = TextureKNN

if __name__ == "__main__":
    sys.exit(main(PIPELINE))
