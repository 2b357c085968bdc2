"""VGG16 (Simonyan and Zisserman 2015), and its ImageNet weights."""

import os
from typing import Self

import numpy as np

from scratchnet import nn, ops
from scratchnet.arguments import one_of
from scratchnet.models.weights import Published, read_weights
from scratchnet.nn.init import Initialiser, he_uniform
from scratchnet.tensor import Tensor

BLOCKS = ((64, 64), (128, 128), (256, 256, 256), (512, 512, 512), (512, 512, 512))  # a pool follows each
HIDDEN = 4096
GRID = 7  # the classifier reads a 7 x 7 map, which is what a 224 x 224 image leaves

# timm's copy of torchvision's weights
WEIGHTS = Published("VGG16", "timm/vgg16.tv_in1k", "b8d8aa2dd860af9233c8c67385a8097fd6c35d3f")
TIMM_NAMES = {"pre_logits.fc1": "classifier.0", "pre_logits.fc2": "classifier.3", "head.fc": "classifier.6"}
IMAGENET_MEAN = np.array([0.485, 0.456, 0.406], np.float32)[:, None, None]
IMAGENET_SD = np.array([0.229, 0.224, 0.225], np.float32)[:, None, None]


class VGG16(nn.Module):
    """(N, 3, H, W) -> logits (N, classes), for H and W of at least 32. The keys are torchvision's.

    `features` holds the 13 convolutions and `classifier` the three dense layers, with 89% of the weights.
    With `classes=None` there is no classifier, and the output is the last map, (N, 512, H / 32, W / 32).
    `width` is the first block's number of channels, and the other blocks scale with it.
    """

    def __init__(
        self,
        classes: int | None = 1000,
        pool: str = "max",
        init: Initialiser = he_uniform,
        *,
        width: int = 64,
    ) -> None:
        one_of("VGG16: pool", pool, ("max", "average"))
        layers: list[nn.Module] = []
        channels = 3
        for block in BLOCKS:
            for usual in block:
                before, channels = channels, usual * width // 64
                layers += [nn.Conv2d(before, channels, 3, padding=1, init=init), nn.ReLU()]
            layers.append(nn.MaxPool2d(2) if pool == "max" else nn.AvgPool2d(2))
        self.features = nn.Sequential(*layers)
        self.classifier = None
        if classes is not None:
            self.classifier = nn.Sequential(
                *(nn.Linear(channels * GRID * GRID, HIDDEN, init=init), nn.ReLU(), nn.Dropout(0.5)),
                *(nn.Linear(HIDDEN, HIDDEN, init=init), nn.ReLU(), nn.Dropout(0.5)),
                nn.Linear(HIDDEN, classes, init=init),
            )

    def forward(self, x: Tensor) -> Tensor:
        if x.ndim != 4 or x.shape[1] != 3 or min(x.shape[2:]) < 32:
            raise ValueError(
                f"VGG16: images must be (N, 3, 32 or more, 32 or more), not {x.shape}; see imagenet_input"
            )
        x = self.features(x)
        return x if self.classifier is None else self.classifier(_average_onto_grid(x).flatten(1))

    @classmethod
    def pretrained(
        cls, path: str | os.PathLike[str] | None = None, *, classifier: bool = True, pool: str = "max"
    ) -> Self:
        """With ImageNet weights, in eval mode. Feed it `imagenet_input(images)`.

        `path` is a .safetensors or .npz file with timm's or torchvision's keys. Without it the weights
        (553 MB) are fetched from Hugging Face once, and kept in its cache.
        """
        model = cls(1000 if classifier else None, pool, init=nn.init.zeros)
        path = WEIGHTS.find(path)
        state = {}
        for key, array in read_weights(path, prefix="" if classifier else "features.").items():
            layer, _, kind = key.rpartition(".")
            if layer in TIMM_NAMES and kind == "weight":  # timm keeps dense layers as convolutions
                array = array.reshape(len(array), -1)
            state[f"{TIMM_NAMES.get(layer, layer)}.{kind}"] = array
        try:
            model.load_state_dict(state)
        except ValueError as error:
            raise ValueError(f"{path}: {error}") from None
        return model.eval()


def imagenet_input(images: np.ndarray) -> np.ndarray:
    """Grey (N, H, W) or RGB (N, 3, H, W) images, as uint8 or on [0, 1], scaled as ImageNet weights expect."""
    images = np.asarray(images)
    x = images[:, None] if images.ndim == 3 else images
    if x.ndim != 4 or x.shape[1] not in (1, 3):
        raise ValueError(f"imagenet_input: images must be (N, H, W) or (N, 3, H, W), not {images.shape}")
    x = x.astype(np.float32) / (255 if x.dtype == np.uint8 else 1)
    if not -0.5 < x.min() <= x.max() < 1.5:  # resizing may overshoot a little
        raise ValueError(
            f"imagenet_input: {images.dtype} images must lie on [0, 1], not [{x.min()}, {x.max()}]"
        )
    return (x - IMAGENET_MEAN) / IMAGENET_SD


def _average_onto_grid(x: Tensor) -> Tensor:
    """Adaptive average pooling: cell i of an axis of n averages floor(i n / 7) up to ceil((i + 1) n / 7)."""
    if x.shape[2:] == (GRID, GRID):
        return x
    for _ in range(2):  # columns, then rows
        n, cell = x.shape[3], np.arange(GRID)[:, None]
        inside = (cell * n // GRID <= np.arange(n)) & (np.arange(n) * GRID < (cell + 1) * n)
        means = inside / inside.sum(axis=1, keepdims=True)  # (7, n)
        x = ops.linear(x, x.constant(means)).transpose(0, 1, 3, 2)
    return x
