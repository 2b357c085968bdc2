"""Segment the tumour and name its type with one network: the pipeline that we recommend.

    slice -- normalise intensity -- ResNet encoder --+-- decoder -- mask
             (and its mirror image)                  |               |
                                                     +-- mean under the mask -- linear -- type

As for every pipeline, the run then cleans the masks in 3-D, and calibrates the probabilities.
It follows no paper. docs/tumour_unet.md shows what each part adds, and --compare measures that on your data.

For study, not diagnosis.
"""

import argparse
import sys
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import special

from optim import AdamW, cosine_decay
from scratchnet import nn
from scratchnet.models import ResNet, ResNetUNet
from scratchnet.study import Output, Paper, Training, Variant, main
from scratchnet.study.out_of_distribution import channel_statistics
from scratchnet.study.pipeline import State
from scratchnet.study.segmentation.inference import (
    Segmentation,
    as_input,
    features_with_mirroring,
    normalize_intensity,
    segment_with_mirroring,
)
from scratchnet.study.segmentation.pipeline import (
    SegmentingPipeline,
    add_weights_option,
    imagenet_encoder,
    masked_examples,
    preset_table,
)
from scratchnet.study.segmentation.training import (
    fit_crops_then_whole,
    joint_augment,
    joint_loss,
    seconds_per_slice,
)

SETTINGS = {  # quick, full, paper
    "preparation": ("head", "head", "head"),  # there is no paper whose own it could follow
    "size": (128, 224, 224),
    "weights": (None, "imagenet", "imagenet"),
    "encoder_width": (16, 64, 64),  # without weights
    "decoder_widths": ([32, 16], [64, 32], [64, 32]),  # the encoder has one stage more
    "under_outline": (True, True, True),
    "crop_epochs": (12, 32, 100),
    "epochs": (6, 2, 8),
    "least_scans": (300, 2000, 2000),  # in an epoch: a small data set is repeated
    "batch_size": (8, 8, 8),
    "lr": (4e-3, 2e-3, 2e-3),
    "encoder_lr": (4e-3, 3e-4, 3e-4),
    "mirror": (True, True, True),
    "threshold": (0.5, 0.5, 0.5),
    "grow_to": (0.3, 0.3, 0.3),  # the lower threshold of hysteresis
}


class TumourUNet(SegmentingPipeline):
    name = "tumour_unet"
    presets = preset_table(SETTINGS)
    segmenter_settings = ("size", "decoder_widths", "under_outline", "mirror", "threshold", "grow_to")

    def preprocess(self, images: np.ndarray) -> np.ndarray:
        return normalize_intensity(images)

    # Training: the mask and the class are learnt together.

    def fit_segmenter(self, training: Training) -> None:
        self.learn("unet", self.fit_unet, training)

    def fit_unet(self, training: Training) -> State:
        settings, unet = self.settings, self.new_unet()
        unet.classifier = nn.Linear(unet.features, max(len(training.classes), 1)).to(self.device)

        def adam(parameters: list[nn.Parameter]) -> AdamW:
            """A pretrained encoder is only fine-tuned, so it gets a lower learning rate."""
            optimizer = AdamW(parameters, settings["lr"], weight_decay=0.05)
            return optimizer.scale_lr(unet.encoder.parameters(), settings["encoder_lr"] / settings["lr"])

        if len(training) < settings["least_scans"]:
            training = training[np.resize(np.arange(len(training)), settings["least_scans"])]
        losses = fit_crops_then_whole(
            unet,
            joint_loss,
            joint_augment,
            masked_examples(training),
            new_optimizer=adam,
            crop_epochs=settings["crop_epochs"],
            epochs=settings["epochs"],
            batch_size=settings["batch_size"],
            schedule=cosine_decay(warmup=0.05),
            checkpoint=training.checkpoint("unet"),
        )
        return unet.state_dict() | {"history": np.array(losses)}

    def fit_classifier(self, training: Training) -> None:
        if training.segmenter:
            self.learn("classifier", self.fit_new_classes, training)

    def fit_new_classes(self, training: Training) -> State:
        """A reused network keeps its masks and features. Only the last layer learns this data's classes."""
        linear = nn.Linear(self.unet.features, len(training.classes)).to(self.device)
        examples = nn.Examples(self.features(training.inputs), training.labels)
        optimizer = AdamW(linear.parameters(), lr=1e-2, weight_decay=0.05)
        nn.fit(
            linear, optimizer, nn.cross_entropy, examples, epochs=40, schedule=cosine_decay(), progress=False
        )
        return linear.state_dict()

    # Inference, with test-time augmentation.

    def segment(self, images: np.ndarray) -> Segmentation:
        return segment_with_mirroring(self.unet, images, self.settings["threshold"], self.settings["mirror"])

    def features(self, images: np.ndarray) -> np.ndarray:
        return features_with_mirroring(self.unet, images, self.settings["mirror"])

    def classify(self, images: np.ndarray, segmented: Segmentation) -> Output:
        scores = nn.predict(self.unet.classifier, segmented.features)
        return Output(special.softmax(scores, axis=1))

    @property
    def has_classes(self) -> bool:
        return self.unet.classifier.weight.shape[0] > 1

    def embed(self, images: np.ndarray) -> np.ndarray:
        return channel_statistics(self.unet, as_input(images), lambda x: self.unet.encode(x)[:2])

    def heatmaps(self, images: np.ndarray) -> np.ndarray:
        """For the class predicted with test-time augmentation, which one pass alone may not give."""
        inputs, last_stage = self.preprocess(images), self.unet.encoder.stages()[-1]
        classes = nn.predict(self.unet.classifier, self.features(inputs)).argmax(axis=1)
        return nn.grad_cam(self.unet, as_input(inputs), last_stage, classes, pooled=False)

    # The network, new or with the weights that have been learnt.

    def build(self) -> None:
        self.unet = self.new_unet()
        if "classifier" in self.parts:
            classes = len(self.parts["classifier"]["bias"])
            self.unet.classifier = self.restored(nn.Linear(self.unet.features, classes), "classifier")

    def new_unet(self) -> ResNetUNet:
        widths, learnt = self.settings["decoder_widths"], self.parts.get("unet")
        depths = [2] * (len(widths) + 1)
        if learnt:
            encoder = ResNet(depths, width=len(learnt["encoder.bn1.bias"]))
        elif self.settings["weights"]:
            encoder = imagenet_encoder(ResNet.pretrained, self.settings["weights"], stages=len(depths))
        else:
            encoder = ResNet(depths, self.settings["encoder_width"])
        classes = len(learnt["classifier.bias"]) if learnt else 1
        unet = ResNetUNet(classes, widths, encoder, masked_pooling=self.settings["under_outline"])
        return self.restored(unet, "unet")

    # The method ends here. The rest is for the command line and the report.

    @staticmethod
    def add_options(parser: argparse.ArgumentParser) -> None:
        SegmentingPipeline.add_options(parser)
        add_weights_option(parser, "ResNet-18")

    def paper(self) -> Paper:
        return Paper(
            "Deepak and Ameer 2019",
            "Figshare's slices, as glioma, meningioma or pituitary tumour",
            "That is Deepak and Ameer's pretrained GoogLeNet, with patients apart.",
            accuracy=0.98,
            followed=False,
            classes=("glioma", "meningioma", "pituitary"),
        )

    def compare(self, training: Training, inputs: np.ndarray) -> Iterator[Variant]:
        """An ablation: the recipe without one part at a time. Each new training takes as long."""
        settings, column = self.settings, "tumour_unet"
        yield Variant("the whole recipe", column, self.predict_in_batches(inputs))
        variant = type(self)(settings | {"mirror": False}, self.device).load_state_dict(self.state_dict())
        yield Variant("no mirror image", column, variant.predict_in_batches(inputs))
        if training.segmenter or training.init:
            return
        crop_epochs, epochs = settings["crop_epochs"], settings["epochs"]
        retrained: dict[str, dict] = {
            "no ImageNet weights": {"weights": None, "encoder_lr": settings["lr"]},
            "mean over the whole slice": {"under_outline": False},
            "crops only": {"crop_epochs": crop_epochs + 4 * epochs, "epochs": 0},
            "whole slices only": {"crop_epochs": 0, "epochs": epochs + crop_epochs // 4},
        }
        if not training.classes:
            del retrained["mean over the whole slice"]  # only the class depends on it
        for name, change in retrained.items():
            if settings | change != settings:
                variant = type(self)(settings | change, self.device)
                variant.fit(replace(training, folder=training.folder and training.folder / name))
                yield Variant(name, column, variant.predict_in_batches(inputs))

    def seconds_to_fit(self, sample: Training, slices: int) -> float:
        unet = ResNetUNet(1, self.settings["decoder_widths"]).to(self.device)
        slices = max(slices, self.settings["least_scans"])
        return slices * (self.cost_in_epochs(sample) + 0.2) * seconds_per_slice(unet, sample.inputs[:1])


PIPELINE = TumourUNet

if __name__ == "__main__":
    sys.exit(main(PIPELINE))
