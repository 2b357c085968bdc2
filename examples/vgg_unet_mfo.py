"""Segment the tumour with a VGG-UNet, then classify it by deep and texture features that MFO selects.

    slice -- VGG16 encoder --+-- decoder --- mask ---- 77 GLCM and DWT features -- MFO --+
                             |                 |                                         +-- classifier
                             +----- mean under the mask --- dense layers: 1000 -- MFO ---+

This is the method of "Automatic Finding of Brain-Tumour Group Using CNN Segmentation and
Moth-Flame-Algorithm, Selected Deep and Handcrafted Features", which reports 99% on BraTS. It does not keep
patients apart, and we do: for its protocol, give --split slice. docs/vgg_unet_mfo.md lists where else we
depart from it.

For study, not diagnosis.
"""

import argparse
import sys
import warnings
from collections.abc import Callable, Iterator

import numpy as np

from features import glcm_dwt_features
from optim import AdamW, cosine_decay, select_features
from scratchnet import classic, nn
from scratchnet.models import VGG16, VGGUNet
from scratchnet.models.vgg_unet import dense_layers
from scratchnet.study import Images, Output, Paper, Table, Training, Variant, main
from scratchnet.study.out_of_distribution import channel_statistics
from scratchnet.study.pipeline import ReportItem, State
from scratchnet.study.segmentation.inference import (
    Segmentation,
    UNetClassifier,
    as_input,
    feature_maps,
    mean_features,
    segment,
)
from scratchnet.study.segmentation.pipeline import (
    SegmentingPipeline,
    add_weights_option,
    imagenet_encoder,
    preset_table,
    train_head,
)
from scratchnet.study.segmentation.training import seconds_per_slice

CLASSIFIERS: dict[str, Callable[[int], classic.Classifier]] = {  # each from a seed
    "softmax": lambda _: classic.Standardized(classic.SoftmaxRegression()),
    "tree": lambda seed: classic.DecisionTree(seed=seed),
    "forest": lambda seed: classic.RandomForest(seed=seed),
    "naive-bayes": lambda _: classic.GaussianNB(),
    "knn": lambda _: classic.preset("medium-knn"),
    "linear-svm": lambda seed: classic.preset("linear-svm", seed),
}
TEXTURES = {"mask": "binary mask", "image": "masked image"}
PUBLISHED = {("linear-svm", "deep"): 0.9575, ("knn", "fused, binary mask"): 0.99}  # on BraTS
PUBLISHED_COUNTS = {"deep": 638, "texture": 43}
SETTINGS = {  # quick, full, paper
    "size": (128, 128, 512),
    "weights": (None, "imagenet", "imagenet"),
    "encoder_width": (16, 64, 64),
    "decoder_widths": ([32, 32, 16], [64, 48, 32], [512, 256, 128, 64]),
    "frozen_blocks": (0, 2, 0),  # edges and blobs look alike in photographs and in MRI
    "crop_epochs": (12, 12, 0),
    "epochs": (8, 4, 50),
    "batch_size": (8, 8, 2),
    "lr": (3e-3, 3e-3, 1e-3),
    "encoder_lr": (5e-4, 1.5e-4, 2e-5),
    "threshold": (0.5, 0.2, 0.5),
    "dense_width": (256, 256, 4096),
    "dense_epochs": (20, 10, 10),
    "texture": ("image", "image", "mask"),
    "classifier": ("linear-svm", "linear-svm", "knn"),
}

# A dark tumour may fall into one grey level, which is no fault here.
warnings.filterwarnings("ignore", "all pixels of an image fall into one level", module="features")


def select(features: State, training: Training) -> State:
    """Of each set, moth-flame optimisation (MFO) keeps the features whose class means lie far apart."""
    labels, seed = training.labels, training.seed
    return {kind: select_features(X, labels, method="mfo", seed=seed).mask for kind, X in features.items()}


def fuse(features: State, kept: State) -> np.ndarray:
    """Serial fusion: the kept features of each set, side by side."""
    return np.hstack([X[:, kept[kind]] for kind, X in features.items() if kind in kept])


class VGGUNetMFO(SegmentingPipeline):
    name = "vgg_unet_mfo"
    presets = preset_table(SETTINGS)
    segmenter_settings = ("size", "encoder_width", "decoder_widths", "frozen_blocks", "threshold")

    def preprocess(self, images: np.ndarray) -> np.ndarray:
        return images

    # First the mask.

    def fit_segmenter(self, training: Training) -> None:
        self.learn("unet", self.fit_unet, training)

    def fit_unet(self, training: Training) -> State:
        unet = self.new_unet()
        for block in unet.blocks()[: self.settings["frozen_blocks"]]:
            for parameter in block.parameters():
                parameter.requires_grad = False

        def adam(parameters: list[nn.Parameter]) -> AdamW:
            """A pretrained encoder is only fine-tuned, so it gets a lower learning rate."""
            lr, encoder_lr = self.settings["lr"], self.settings["encoder_lr"]
            return AdamW(parameters, lr).scale_lr(unet.features.parameters(), encoder_lr / lr)

        return self.train_unet(unet, training, adam, self.settings["batch_size"], cosine_decay(warmup=0.05))

    def segment(self, images: np.ndarray) -> Segmentation:
        return segment(self.unet, images, self.settings["threshold"])

    def embed(self, images: np.ndarray) -> np.ndarray:
        return channel_statistics(self.unet, as_input(images), lambda x: self.unet.encode(x)[:2])

    # Then the class: two sets of features, MFO's selection from each, and a classifier on both.

    def fit_classifier(self, training: Training) -> None:
        saved = training.stage("found", lambda: self.segment(training.inputs)._asdict())
        self.segmented = Segmentation(**saved)
        self.learn("dense", self.fit_dense_layers, training)

        features = self.feature_sets(training.inputs, self.segmented, self.settings["texture"])
        self.learn("kept", lambda _: select(features, training), training)

        fused = fuse(features, self.parts["kept"])
        classifier = CLASSIFIERS[self.settings["classifier"]](training.seed)
        self.learn("classifier", lambda _: classifier.fit(fused, training.labels).state_dict(), training)

    def fit_dense_layers(self, training: Training) -> State:
        means, width = self.segmented.features, self.settings["dense_width"]
        dense = dense_layers(means.shape[1], width, len(training.classes)).to(self.device)
        return train_head(
            dense,
            AdamW(dense.parameters(), lr=0.1 / width),
            means,
            training.labels,
            epochs=self.settings["dense_epochs"],
            schedule=cosine_decay(),
            checkpoint=training.checkpoint("dense"),
        )

    def feature_sets(self, images: np.ndarray, segmented: Segmentation, texture: str) -> State:
        """(n, 1000) and (n, 77). An empty mask leaves a black image, whose features are finite."""
        tumours = (segmented.masks > 0.5) * (images if texture == "image" else np.uint8(255))
        deep = nn.predict(self.dense[:-1], segmented.features)
        return {"deep": deep, "texture": glcm_dwt_features(tumours)}

    def classify(self, images: np.ndarray, segmented: Segmentation) -> Output:
        features = self.feature_sets(images, segmented, self.settings["texture"])
        return Output(self.classifier.predict_proba(fuse(features, self.parts["kept"])))

    # The networks, new or with the weights that have been learnt.

    def build(self) -> None:
        self.unet = self.new_unet()
        if "dense" in self.parts:
            width, means = self.parts["dense"]["1.weight"].shape  # of the first dense layer
            classes = len(self.parts["dense"]["8.bias"])  # of the last
            self.dense = self.restored(dense_layers(means, width, classes), "dense")
        if "classifier" in self.parts:
            self.classifier = CLASSIFIERS[self.settings["classifier"]](0)
            self.classifier.load_state_dict(self.parts["classifier"])

    def new_unet(self) -> VGGUNet:
        if "unet" in self.parts:  # its own width, since --weights overrules the preset's
            encoder = VGG16(None, "average", width=len(self.parts["unet"]["features.0.bias"]))
        elif self.settings["weights"]:
            encoder = imagenet_encoder(
                VGG16.pretrained, self.settings["weights"], classifier=False, pool="average"
            )
        else:
            encoder = VGG16(None, "average", width=self.settings["encoder_width"])
        return self.restored(VGGUNet(self.settings["decoder_widths"], encoder), "unet")

    # The method ends here. The rest is for the command line and the report.

    @staticmethod
    def add_options(parser: argparse.ArgumentParser) -> None:
        SegmentingPipeline.add_options(parser)
        add = parser.add_argument
        add("--classifier", type=str.lower, choices=CLASSIFIERS, help="of the fused features (linear-svm)")
        add("--texture", type=str.lower, choices=TEXTURES, help="of the masked image, or the paper's mask")
        add_weights_option(parser, "VGG16")

    def paper(self) -> Paper:
        return Paper(
            "Automatic Finding of Brain-Tumour Group Using CNN Segmentation and Moth-Flame-Algorithm, "
            "Selected Deep and Handcrafted Features",
            "FLAIR slices of BraTS 2015, as low or high grade",
            "It cross-validates on slices, does not say that it keeps patients apart, and reports the best "
            "of six classifiers.",
            accuracy=0.99,
            auc=0.9804,
            classes=("HGG", "LGG"),
        )

    def compare(self, training: Training, inputs: np.ndarray) -> Iterator[Variant]:
        """The paper's table: each classifier on all deep features, the selected, and those with texture."""
        if not training.classes:
            return
        segmented = self.segment(inputs)
        columns = {}  # the training features, the test features, and which of them to keep
        for texture, source in TEXTURES.items():
            train = self.feature_sets(training.inputs, self.segmented, texture)
            test = self.feature_sets(inputs, segmented, texture)
            kept = select(train, training)
            columns["deep"] = train, test, {"deep": np.ones_like(kept["deep"])}
            columns["deep, selected"] = train, test, {"deep": kept["deep"]}
            columns[f"fused, {source}"] = train, test, kept
        for name, new_classifier in CLASSIFIERS.items():
            for column, (train, test, kept) in columns.items():
                classifier = new_classifier(training.seed).fit(fuse(train, kept), training.labels)
                output = Output(classifier.predict_proba(fuse(test, kept)))
                counts = {f"{kind} features": int(np.sum(kept.get(kind, 0))) for kind in train}
                yield Variant(name, column, output, counts, PUBLISHED.get((name, column)))

    def report_items(self, inputs: np.ndarray) -> Iterator[ReportItem]:
        maps = {f"block {k}": level for k, level in enumerate(feature_maps(self.unet, inputs), start=1)}
        columns = {"slice": inputs, **maps, "mask": self.segment(inputs).masks}
        yield Images("The encoder's feature maps", "The mean of each block's channels.", columns)
        yield from super().report_items(inputs)
        if "kept" in self.parts:
            rows: list[list] = [["features", "all", "kept", "kept in the paper"]]
            for kind, kept in self.parts["kept"].items():
                rows.append([kind, len(kept), int(kept.sum()), PUBLISHED_COUNTS[kind]])
            yield Table("Features selected by MFO", "", rows)

    def heatmaps(self, images: np.ndarray) -> np.ndarray:
        """The classifier has no gradient, so this explains its class by the dense layers' score."""
        classes, fourth_block = self.predict(images).probabilities.argmax(axis=1), self.unet.blocks()[3]
        network = UNetClassifier(self.unet, mean_features, self.dense)
        return network.heatmaps(images, fourth_block[-1], classes)

    def seconds_to_fit(self, sample: Training, slices: int) -> float:
        unet = VGGUNet(self.settings["decoder_widths"]).to(self.device)
        return slices * (self.cost_in_epochs(sample) + 0.5) * seconds_per_slice(unet, sample.inputs[:1])


PIPELINE = VGGUNetMFO

if __name__ == "__main__":
    sys.exit(main(PIPELINE))
