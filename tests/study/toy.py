"""A pipeline that uses every hook and takes no time: a threshold segments, the nearest mean classifies."""

import os
import sys
from typing import ClassVar

import numpy as np

from scratchnet.study import Curves, Images, Output, Paper, Pipeline, Table, Variant, main


class Toy(Pipeline):
    name = "toy"
    presets: ClassVar = {
        preset: {"size": 32, "preparation": "whole"} for preset in ("quick", "full", "paper")
    }
    trains_network = learns_from_masks = True

    @staticmethod
    def add_options(parser):
        parser.add_argument("--size", type=int)

    def paper(self):
        return Paper("Toys", "toys", "No protocol.", 0.5, classes=("dark", "light"))

    def preprocess(self, images):
        return images

    def fit(self, training):
        if "DOOMED" in os.environ:
            os._exit(1)
        if training.segmenter:
            level = training.segmenter["level"]
        else:
            level = training.stage("level", lambda: self.find_level(training))["level"]
        means = [training.inputs[training.labels == k].mean(axis=0) for k in range(len(training.classes))]
        return self.load_state_dict(
            {"level": level, "means": np.reshape(means, (-1, *training.inputs.shape[1:]))}
        )

    def find_level(self, training):
        levels = np.arange(0, 255, 25)
        errors = training.resumable_map("levels")(
            lambda level: np.sum((training.inputs > level) != training.masks), levels
        )
        return {"level": levels[np.argmin(list(errors))]}

    def predict(self, inputs):
        closeness = 1 / (1 + np.abs(inputs[:, None] - self.state["means"]).mean(axis=(2, 3)))
        probabilities, masks = closeness / closeness.sum(axis=1, keepdims=True), inputs > self.state["level"]
        notes = ["" if mask.any() else "nothing found" for mask in masks]
        return Output(probabilities, masks, notes, {"Backwards": probabilities[:, ::-1]})

    def state_dict(self):
        return self.state

    def load_state_dict(self, state):
        self.state = state
        return self

    def compare(self, training, inputs):
        output = self.predict(inputs)
        yield Variant("=row", "same", output, {"scans": len(training)}, published=0.25)
        yield Variant("=row", "backwards", Output(output.stages["Backwards"]))

    def report_items(self, inputs):
        yield Images("Steps", "", {"scan": inputs, "mask": self.predict(inputs).masks})
        yield Curves("Progress", "", "step", "$cost", {"$\\a$": [3, 2, 1]})
        yield Table("Chosen", "", [["name", "value"], ["<level>", float(self.state["level"])]])

    def heatmaps(self, images):
        return (images / 255) ** 4

    def seconds_to_fit(self, sample, scans):
        return 60 * scans


class Embedding(Toy):
    """In place of a network's features: grey levels and edges, at a few quantiles."""

    def embed(self, images):
        maps = images / 255, np.abs(np.diff(images / 255, axis=1))
        return np.hstack([np.quantile(A, [0.3, 0.5, 0.7, 0.9], axis=(1, 2)).T for A in maps])


if __name__ == "__main__":
    sys.exit(main(Toy))
