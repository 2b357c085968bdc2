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

For study, not diagnosis.
"""

import argparse
import re
import sys
from collections.abc import Callable
from typing import ClassVar, Self

import numpy as np

from features import glcm_features, hog_descriptor, lbp_histogram
from scratchnet.classic import KNN, Standardizer
from scratchnet.kernels import Array, to_device
from scratchnet.study import Answers, Paper, Pipeline, Settings, Training, main


def one_block_hog(images: Array) -> np.ndarray:
    """Cells of half the image's side: 2 x 2 cells of 9 directions."""
    return hog_descriptor(images, cell=images.shape[-1] // 2)


EXTRACTORS: dict[str, Callable] = {"glcm": glcm_features, "hog": one_block_hog, "lbp": lbp_histogram}
ALL = "+".join(EXTRACTORS)

# Accuracy and AUC of the paper's "fine KNN". For single sets, its text gives only another classifier's.
PUBLISHED = {
    "glcm+hog": (0.887, 0.94),
    "glcm+lbp": (0.803, 0.85),
    "hog+lbp": (0.889, 0.94),
    "glcm+hog+lbp": (0.911, 0.96),
}


def feature_sets(text: str) -> str:
    """One spelling for each of the seven combinations: `LBP, GLCM` becomes `glcm+lbp`."""
    names = set(re.findall(r"[^+, ]+", text.lower().replace("all", ALL)))
    if not names or not names <= EXTRACTORS.keys():
        raise argparse.ArgumentTypeError(f"expected glcm, hog, lbp, or several joined by +, not '{text}'")
    return "+".join(name for name in EXTRACTORS if name in names)


class TextureKNN(Pipeline):
    name = "figshare_knn"
    presets: ClassVar[dict[str, Settings]] = {
        "quick": {"size": 128, "features": ALL},
        "full": {"size": 256, "features": ALL},
        "paper": {"size": 512, "features": ALL},
    }

    @staticmethod
    def add_options(parser: argparse.ArgumentParser) -> None:
        parser.add_argument("--features", type=feature_sets, metavar="SETS", help=f"any of the sets in {ALL}")

    def paper(self) -> Paper:
        return Paper(
            "Brain tumor magnetic resonance images classification based machine learning paradigms",
            "2870 slices in 4 classes, with the counts of Kaggle's Training folder",
            "It tests on 20% of its slices, drawn at random, and does not keep patients apart.",
            *PUBLISHED.get(self.settings["features"], ()),
        )

    def describe(self, images: np.ndarray) -> np.ndarray:
        """The chosen feature sets, side by side: (n, 108) for all three."""
        batch = to_device(images, self.device)
        return np.hstack([EXTRACTORS[name](batch) for name in self.settings["features"].split("+")])

    def fit(self, training: Training) -> Self:
        return self.load_state_dict({"features": training.inputs, "labels": training.labels})

    def predict(self, inputs: np.ndarray) -> Answers:
        return Answers(self.knn.predict_proba(self.standardizer.transform(inputs)))

    def state_dict(self) -> dict[str, np.ndarray]:
        return self.state

    def load_state_dict(self, state: dict[str, np.ndarray]) -> Self:
        """A nearest-neighbour model is nothing but its training rows, so loading it is fitting it."""
        self.state = state
        # Unstandardised, the variance (thousands) would drown the LBP bins (below 1) in every distance.
        self.standardizer = Standardizer().fit(state["features"])
        points = self.standardizer.transform(state["features"])
        self.knn = KNN(k=1, device=self.device).fit(points, state["labels"])
        return self


PIPELINE = TextureKNN

if __name__ == "__main__":
    sys.exit(main(PIPELINE))
