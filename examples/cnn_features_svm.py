"""Name the tumour in an MRI slice with an SVM, from the features of a small CNN that is trained from scratch.

    slice -- crop to the head -- 227 x 227 -- CNN -- last pooling layer --+-- fine Gaussian SVM -- class
                                                     (216 features)       +-- the CNN's own head ("CNN alone")

This is the method of "Isolated convolutional-neural-network-based deep-feature extraction for brain tumor
classification using shallow classifier", which reports 98%. Where that paper is silent or we depart from it:

- Its text gives the networks' layer counts and feature lengths. Our layers are a reconstruction from those.
- It does not say how they are trained. We use AdamW, batch norm and augmentation, on one grey channel.
- It does not say which SVM. We take MATLAB's fine Gaussian, whose kernel is so narrow that it only
  recognises slices close to those that it has seen. So our loss also draws each class's features together.
- ImageNet's VGG16 stands in for its pretrained networks, in the table of --compare.
- Its rates fit all 2870 slices, not a test set, and its "unseen" data are three quarters seen. We keep
  patients apart, and --external drops what is shared. For its split, give --split slice --holdout 0.2.

For study, not diagnosis.
"""

import argparse
import sys
import time
from collections.abc import Iterable
from typing import ClassVar, Self, cast

import numpy as np
from scipy.special import softmax

from features import head_box
from optim import AdamW, cosine_decay
from scratchnet import Tensor, manual_seed, nn
from scratchnet.classic import PRESETS, preset, preset_name
from scratchnet.data import Augment, resize
from scratchnet.models import VGG16, IsolatedCNN, imagenet_input
from scratchnet.study import Curves, Images, Output, Paper, Pipeline, Training, Variant, main
from scratchnet.study.command import checked, whole_from
from scratchnet.study.heatmaps import uncropped
from scratchnet.study.out_of_distribution import channel_statistics
from scratchnet.study.pipeline import ReportItem, Settings, State, join_states, part_of

SIDE = 227
CROPPED = np.dtype([("image", np.uint8, (SIDE, SIDE)), ("head_found", bool)])
AUGMENT = Augment(rotate=10, scale=0.06, shift=0.03, intensity=0)
ALONE = "CNN alone"
SVM = "fine-gaussian-svm"
COMPARED = [  # from each of the paper's six families
    "fine-tree",
    "gaussian-naive-bayes",
    "fine-knn",
    "bagged-trees",
    "medium-neural-network",
    "linear-svm",
    "medium-gaussian-svm",
    SVM,
]
PUBLISHED = {
    ("19-layer CNN", ALONE): 0.9127,
    ("22-layer CNN", ALONE): 0.9267,
    ("25-layer CNN", ALONE): 0.9162,
    ("19-layer CNN", SVM): 0.92,
    ("22-layer CNN", SVM): 0.98,
}


def scatter(features: Tensor, labels: np.ndarray) -> Tensor:
    """A loss that keeps each class's features close together, which cross-entropy alone does not ask for.

    It is the share s of a feature's variance that lies within the classes, averaged over the P features.
    Two standardised rows of one class are 2 P s apart, squared. The fine Gaussian kernel
    exp(-16 |x - z|² / P) gives them exp(-32 s), which is nearly 0 unless s is small.
    """
    same_class = labels[:, None] == labels
    class_means = features.constant(same_class / same_class.sum(axis=1, keepdims=True)) @ features
    mean = features.mean(0)
    within = ((features - class_means) ** 2).sum(0)
    total = ((features - mean) ** 2).sum(0)
    return (within / (total + 0.01 * total.mean() + 1e-12)).mean()  # a constant feature counts as 0


class WithFeatures(nn.Module):
    """Gives a CNN's logits, and the features that they were computed from."""

    def __init__(self, cnn: IsolatedCNN) -> None:
        self.cnn = cnn

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        maps = self.cnn.features(x)
        return self.cnn.head(maps), maps.flatten(1)


def standardize(images: np.ndarray) -> np.ndarray:
    """(n, H, W) -> (n, 1, H, W), each with mean 0 and standard deviation 1. A blank stays 0."""
    x = images[:, None].astype(np.float32)
    x -= x.mean(axis=(2, 3), keepdims=True)
    return x / np.maximum(x.std(axis=(2, 3), keepdims=True), 1)


def batches(inputs: np.ndarray) -> list[np.ndarray]:
    """The cropped images, 32 at a time, so that few are held as floats."""
    return np.split(inputs["image"], range(32, len(inputs), 32))


def run_cnn(cnn: IsolatedCNN, inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The CNN's own class probabilities, and its features."""
    outputs = [nn.predict(WithFeatures(cnn), standardize(images)) for images in batches(inputs)]
    logits, features = zip(*outputs, strict=True)
    return softmax(np.vstack(logits), axis=1), np.vstack(features)


def run_vgg(vgg: VGG16, inputs: np.ndarray) -> np.ndarray:
    """The mean of each of VGG16's last 512 maps."""
    pooled = nn.Sequential(vgg, nn.GlobalAvgPool2d())
    return np.vstack([nn.predict(pooled, imagenet_input(images), batch_size=4) for images in batches(inputs)])


class CNNFeaturesSVM(Pipeline):
    name = "cnn_features_svm"
    trains_network = True
    presets: ClassVar[dict[str, Settings]] = {
        "quick": {"size": 128, "layers": 22, "compactness": 3.0, "epochs": 24},
        "full": {"size": 256, "layers": 22, "compactness": 3.0, "epochs": 30},
        "paper": {"size": 512, "layers": 22, "compactness": 3.0, "epochs": 100},
    }

    @property
    def classifier_name(self) -> str:
        """The 19-layer CNN's 6144 features stay so scattered that the fine kernel would name one class."""
        usual = "medium-gaussian-svm" if self.settings["layers"] == 19 else SVM
        return self.settings.get("classifier", usual)

    def preprocess(self, images: np.ndarray) -> np.ndarray:
        """Crop each slice to the head's extreme points. Where there is no head, all of it is kept."""
        rows = np.empty(len(images), CROPPED)
        for row, image, box in zip(rows, images, cast(list, head_box(images)), strict=True):
            row["image"] = resize(image[box] if box else image, SIDE)
            row["head_found"] = box is not None
        return rows

    def fit(self, training: Training) -> Self:
        self.cnn, self.history = self.train(training, self.settings["layers"])
        _, features = run_cnn(self.cnn, training.inputs)
        self.classifier = preset(self.classifier_name, training.seed).fit(features, training.labels)
        return self

    def predict(self, inputs: np.ndarray) -> Output:
        alone, features = run_cnn(self.cnn, inputs)
        notes = ["" if found else "no head found" for found in inputs["head_found"]]
        return Output(self.classifier.predict_proba(features), notes=notes, stages={ALONE: alone})

    def network_images(self, inputs: np.ndarray) -> np.ndarray:
        return inputs["image"]

    def embed(self, images: np.ndarray) -> np.ndarray:
        """By the outputs of the second and third convolutions."""

        def maps(x: Tensor) -> list[Tensor]:
            second = self.cnn.features[:5](x)
            return [second, self.cnn.features[5:8](second)]

        return channel_statistics(self.cnn, standardize(images), maps)

    def train(self, training: Training, layers: int) -> tuple[IsolatedCNN, nn.History]:
        """Train one of the CNNs from scratch, or resume from its checkpoint."""

        def loss(outputs: tuple[Tensor, Tensor], labels: np.ndarray) -> Tensor:
            logits, features = outputs
            return nn.cross_entropy(logits, labels) + self.settings["compactness"] * scatter(features, labels)

        manual_seed(training.seed)
        cnn = IsolatedCNN(layers, len(training.classes), 1, SIDE, batch_norm=True).to(self.device)
        history = nn.fit(
            WithFeatures(cnn),
            AdamW(cnn.parameters(), lr=1e-3, weight_decay=0.05),
            loss,
            nn.Examples(training.inputs["image"], training.labels),
            epochs=self.settings["epochs"],
            augment=lambda inputs, labels, _: (standardize(AUGMENT(inputs[0])), labels),
            schedule=cosine_decay(warmup=0.1),
            checkpoint=training.checkpoint(f"cnn-{layers}"),
            progress=training.folder is not None,  # not in a trial, nor on a cluster
        )
        return cnn, history

    def state_dict(self) -> State:
        return join_states(cnn=self.cnn.state_dict(), classifier=self.classifier.state_dict())

    def load_state_dict(self, state: State) -> Self:
        classes = len(state["cnn/head.6.bias"])  # of the last layer
        self.cnn = IsolatedCNN(self.settings["layers"], classes, 1, SIDE, batch_norm=True).to(self.device)
        self.cnn.load_state_dict(part_of(state, "cnn"))
        self.classifier = preset(self.classifier_name)
        self.classifier.load_state_dict(part_of(state, "classifier"))
        return self

    # The method ends here. The rest is for the command line and the report.

    @staticmethod
    def add_options(parser: argparse.ArgumentParser) -> None:
        presets = f"one of {', '.join(PRESETS)}"
        weight = checked(float, lambda x: 0 <= x <= 100, "a number from 0 to 100")
        add = parser.add_argument
        add("--layers", type=int, choices=[19, 22, 25], help="of the CNN: 6144, 216 or 24 features (22)")
        add("--classifier", type=checked(preset_name, bool, presets), metavar="NAME", help=presets)
        add("--epochs", type=whole_from(1), metavar="N", help="of the CNN's training (the preset's)")
        add("--compactness", type=weight, metavar="X", help="the loss's weight on scatter in a class (3)")

    def paper(self) -> Paper:
        return Paper(
            "Isolated convolutional-neural-network-based deep-feature extraction for brain tumor"
            " classification using shallow classifier",
            "2870 slices in 4 classes: Kaggle's Training folder",
            "It names a random 20% test set, but its rates fit all 2870 slices, the CNN's training ones too.",
            PUBLISHED.get((f"{self.settings['layers']}-layer CNN", self.classifier_name)),
            classes=("glioma", "meningioma", "no tumour", "pituitary"),
        )

    def compare(self, training: Training, inputs: np.ndarray) -> Iterable[Variant]:
        """The paper's Figures 4 and 5: every network's features, under every family of classifiers."""

        def classifiers(network: str, train: np.ndarray, test: np.ndarray) -> Iterable[Variant]:
            for kind in dict.fromkeys([*COMPARED, self.classifier_name]):
                start = time.perf_counter()
                classifier = preset(kind, training.seed).fit(train, training.labels)
                facts = {"features": train.shape[1], "training seconds": time.perf_counter() - start}
                output = Output(classifier.predict_proba(test))
                yield Variant(network, kind, output, facts, PUBLISHED.get((network, kind)))

        for layers in (19, 22, 25):
            network = f"{layers}-layer CNN"
            trained = layers == self.settings["layers"]
            cnn, history = (self.cnn, self.history) if trained else self.train(training, layers)
            _, train = run_cnn(cnn, training.inputs)
            alone, test = run_cnn(cnn, inputs)
            facts = {"features": train.shape[1], "training seconds": sum(history.seconds)}
            yield Variant(network, ALONE, Output(alone), facts, PUBLISHED[network, ALONE])
            yield from classifiers(network, train, test)

        try:
            vgg = VGG16.pretrained(classifier=False).to(self.device)
        except (ImportError, OSError) as error:
            print(f"The table will have no row for VGG16. {error}", file=sys.stderr)
        else:
            yield from classifiers("VGG16, pretrained", run_vgg(vgg, training.inputs), run_vgg(vgg, inputs))

    def report_items(self, inputs: np.ndarray) -> Iterable[ReportItem]:
        text = "Test slices, cropped to the head's extreme points and resized."
        yield Images("What the CNN sees", text, {"cropped": inputs["image"]})
        text = "Cross-entropy plus the weighted scatter within the classes, on augmented training slices."
        yield Curves("Training the CNN", text, "epoch", "loss", {"training": self.history.loss})

    def heatmaps(self, images: np.ndarray) -> np.ndarray:
        """The SVM has no gradient, so this explains its class by the score of the CNN's own head."""
        inputs, second_stage = self.preprocess(images), self.cnn.features[6]
        classes = self.predict(inputs).probabilities.argmax(axis=1)
        heat = nn.grad_cam(self.cnn, standardize(inputs["image"]), second_stage, classes, pooled=False)
        return uncropped(heat, cast(list, head_box(images)), images.shape[-1])

    def seconds_to_fit(self, sample: Training, slices: int) -> float:
        trial = type(self)(self.settings | {"epochs": 3}, self.device)
        _, history = trial.train(sample, self.settings["layers"])
        return min(history.seconds) / len(sample) * slices * self.settings["epochs"]


PIPELINE = CNNFeaturesSVM

if __name__ == "__main__":
    sys.exit(main(PIPELINE))
