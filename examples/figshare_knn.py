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
  We keep patients apart, and frame each slice on the head.
  For its protocol, give --split slice --holdout 0.2 --preset paper.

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
from scratchnet.classic import KNN, PRESETS, Classifier, Standardizer, preset, preset_name
from scratchnet.data import InputError
from scratchnet.kernels import Array, to_device
from scratchnet.study import Output, Paper, Pipeline, Table, Training, Variant, main
from scratchnet.study.command import checked, whole_from
from scratchnet.study.pipeline import Settings, State, join_states, part_of


def one_block_hog(images: Array) -> np.ndarray:
    """Cells of half the image's side: 2 x 2 cells of 9 directions."""
    return hog_descriptor(images, cell=images.shape[-1] // 2)


EXTRACTORS: dict[str, Callable] = {"glcm": glcm_features, "hog": one_block_hog, "lbp": lbp_histogram}
ALL = "+".join(EXTRACTORS)
WIDTHS = {"glcm": 13, "hog": 36, "lbp": 59}
SEARCH_OPTIONS = ("select", "objective", "tune", "budget")
DIMENSION = 9  # of the region that the features fill: a first guess, which calibration corrects

# Accuracy and AUC, for the cells of its tables that the paper's text gives.
PUBLISHED: dict[Any, tuple[float, float]] = {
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


class NearestNeighbour:
    """The 1-NN on standardised features, with probabilities that say how clear its choice was.

    If the nearest training row of class k lies at the distance d_k, that class's density there is about
    1 / d_k^dimension (Duda, Hart and Stork, Pattern Classification, 4.4). So p_k ∝ (min d / d_k)^dimension.
    """

    def __init__(self, dimension: float, device: str) -> None:
        self.dimension, self.device = dimension, device

    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        self.X, self.y, self.standardizer = X, y, Standardizer().fit(X)
        Z = self.standardizer.transform(X)
        self.by_class = [KNN(1, device=self.device).fit(Z[y == k], y[y == k]) for k in np.unique(y)]
        return self

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        Z = self.standardizer.transform(X)
        d = np.hstack([knn.kneighbors(Z)[0] for knn in self.by_class])
        closeness = np.divide(d.min(axis=1, keepdims=True), d, out=np.ones_like(d), where=d > 0)
        density = closeness**self.dimension
        return density / density.sum(axis=1, keepdims=True)


class TextureKNN(Pipeline):
    name = "figshare_knn"
    presets: ClassVar[dict[str, Settings]] = {
        "quick": {"size": 128, "features": ALL, "dimension": DIMENSION},
        "full": {"size": 144, "features": ALL, "dimension": DIMENSION},
        "paper": {"size": 512, "features": ALL, "dimension": DIMENSION},
    }

    def __init__(self, settings: Settings, device: str = "cpu") -> None:
        super().__init__(settings, device)
        self.sets = settings["features"].split("+")
        self.kind = settings.get("classifier", "fine-knn")
        self.fits_at_once = self.kind.endswith("knn")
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
        cell = None if self.search else (self.kind, self.settings["features"])
        accuracy, auc = PUBLISHED.get(cell, (None, None))
        return Paper(
            "Brain tumor magnetic resonance images classification based machine learning paradigms",
            "2870 slices in 4 classes, with the counts of Kaggle's Training folder",
            "It tests on 20% of its slices, drawn at random, and does not keep patients apart.",
            accuracy,
            auc,
            classes=("glioma", "meningioma", "no tumour", "pituitary"),
        )

    def preprocess(self, images: np.ndarray) -> np.ndarray:
        """Extract the chosen sets of features, side by side: (n, 108) for all three."""
        batch = to_device(images, self.device)
        return np.hstack([EXTRACTORS[name](batch) for name in self.sets])

    def fit(self, training: Training) -> Self:
        X, y, seed = training.inputs, training.labels, training.seed
        kept, tuned = np.arange(X.shape[1]), {}
        if self.search:
            from optim import refine_preset  # here, so that a plain run starts sooner

            found = refine_preset(
                self.kind, X, y, training.groups, **self.search, seed=seed, map=training.map
            )
            kept, tuned, self.trials = found.kept, found.settings, found.trials
        return self.fit_classifier(training, kept, tuned)

    def fit_classifier(self, training: Training, kept: np.ndarray, tuned: Settings) -> Self:
        """On the columns `kept`, with the settings `tuned`."""
        self.kept, self.tuned = kept, tuned
        self.classifier = self.new_classifier(self.kind, training.seed, **tuned)
        self.classifier.fit(training.inputs[:, kept], training.labels)
        return self

    def refit(self, training: Training) -> Self:
        """Without repeating the search, which would be as slow in each inner fold."""
        return type(self)(self.settings, self.device).fit_classifier(training, self.kept, self.tuned)

    def new_classifier(self, kind: str, seed: int = 0, **tuned: Any) -> Any:
        if kind == "fine-knn" and not tuned:
            return NearestNeighbour(self.settings.get("dimension", np.inf), self.device)
        return self.new_preset(kind, seed, **tuned)

    def new_preset(self, kind: str, seed: int = 0, **tuned: Any) -> Classifier:
        """Most presets standardise, or the variance (thousands) would drown the LBP bins (below 1)."""
        model = preset(kind, seed, **tuned)
        if "classifier__device" in model.get_params():  # only the KNNs can use a GPU
            model.set_params(device=self.device)
        return model

    def predict(self, inputs: np.ndarray) -> Output:
        return Output(self.classifier.predict_proba(inputs[:, self.kept]))

    def compare(self, training: Training, inputs: np.ndarray) -> Iterable[Variant]:
        """The paper's Tables 1 and 2: every preset as it is, on every combination of the feature sets."""

        def variant(kind: str, sets: tuple[str, ...]) -> Variant:
            columns, name = np.isin(self.set_of_column, sets), "+".join(sets)
            classifier = self.new_classifier(kind, training.seed)
            classifier.fit(training.inputs[:, columns], training.labels)
            output = Output(classifier.predict_proba(inputs[:, columns]))
            accuracy, _ = PUBLISHED.get((kind, name), (None, None))
            return Variant(kind, name, output, published=accuracy)

        combinations = [sets for n in (1, 2, 3) for sets in itertools.combinations(self.sets, n)]
        kinds, sets = zip(*itertools.product(PRESETS, combinations), strict=True)
        return training.map(variant, kinds, sets)

    def report_items(self, inputs: np.ndarray) -> Iterable[Table]:
        text = "Each fold chooses anew, on its own training slices. This is the first that was run."
        if "select" in self.search:
            rows = [[name, np.sum(self.set_of_column[self.kept] == name), WIDTHS[name]] for name in self.sets]
            yield Table("Selected features", text, [["set", "kept", "of"], *rows])
        if "tune" in self.search:
            rows = [[f"{trial.cost:.1%}", *trial.settings.values()] for trial in self.trials]
            yield Table("Settings tried", text, [["error in inner folds", *self.trials[0].settings], *rows])

    def state_dict(self) -> State:
        if isinstance(self.classifier, NearestNeighbour):  # it is nothing but its training rows
            return {"kept": self.kept, "features": self.classifier.X, "labels": self.classifier.y}
        return {"kept": self.kept} | join_states(classifier=self.classifier.state_dict())

    def load_state_dict(self, state: State) -> Self:
        self.kept = state.get("kept", np.arange(len(self.set_of_column)))
        if "features" in state:
            self.classifier = self.new_classifier(self.kind).fit(state["features"], state["labels"])
        else:
            self.classifier = self.new_preset(self.kind).load_state_dict(part_of(state, "classifier"))
        return self


PIPELINE = TextureKNN

if __name__ == "__main__":
    sys.exit(main(PIPELINE))
