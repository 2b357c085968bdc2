"""Training a UNet to outline tumours, in the time that a CPU allows.

A tumour fills about a fiftieth of a slice. So the first epochs see only crops about it, of half the slice's
side, which teach nearly as much at a quarter of the cost. The last epochs see whole slices, and unlearn what
the crops taught wrongly: that there is always a tumour, and that it is large.
"""

import functools
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from scratchnet import nn, ops, random
from scratchnet.data import Augment, InputError
from scratchnet.models.tumour_features import (
    Segmenter,
    as_input,
    count_mean_features,
    find_tumours,
    mean_features,
)
from scratchnet.models.unet import crop_like
from scratchnet.nn.inference import run
from scratchnet.nn.training import Optimizer
from scratchnet.tensor import Tensor

NewOptimizer = Callable[[list[nn.Parameter]], Optimizer]
AUGMENT = Augment(rotate=20, scale=0.15, intensity=0.15)
CLASS_WEIGHT = 0.3  # of the class's loss, beside the outline's
JITTER = 0.4  # how far a crop's centre may lie from the tumour's, as a share of the crop's side


class WithClasses(nn.Module):
    """A UNet, and for its training only, a linear guess at the class from the features of what it outlines.

    Outlines alone would teach the encoder to ignore all that tells one kind of tumour from another.
    """

    def __init__(self, unet: Segmenter, classes: int) -> None:
        self.unet = unet
        self.guess = nn.Linear(count_mean_features(unet), classes).to(unet.head.weight.device)

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        maps = self.unet.encode(x)
        logits = self.unet.decode(maps)
        features = mean_features(maps, ops.sigmoid(logits.detach()))
        return crop_like(logits, x), self.guess(ops.dropout(features, 0.2, self.training))


def outline_and_class_loss(outputs: tuple[Tensor, Tensor], masks: np.ndarray, labels: np.ndarray) -> Tensor:
    """Cross-entropy and Dice on the pixels. An empty mask has no Dice, so with one the sums are pooled.

    A slice with a negative label has no class, and teaches only the mask.
    """
    logits, scores = outputs
    dice = nn.dice_loss(ops.sigmoid(logits), masks, pooled=not masks.any(axis=(1, 2)).all())
    loss = nn.binary_cross_entropy_with_logits(logits, masks) + dice
    if len(classified := np.flatnonzero(labels >= 0)):
        loss = loss + nn.cross_entropy(scores[classified], labels[classified]) * CLASS_WEIGHT
    return loss


def train_segmenter(unet: Segmenter, examples: nn.Examples, **plan: Any) -> list[float]:
    """`fit_crops_then_whole` for a UNet that has no class scores of its own."""
    model = WithClasses(unet, int(examples.targets[1].max(initial=0)) + 1)
    return fit_crops_then_whole(model, outline_and_class_loss, _augment, examples, **plan)


def fit_crops_then_whole(
    model: nn.Module,
    loss: Callable[..., Tensor],
    augment: Callable[..., Any],
    examples: nn.Examples,
    *,
    new_optimizer: NewOptimizer,
    crop_epochs: int,
    epochs: int,
    batch_size: int,
    schedule: Callable[[int, int], float],
    checkpoint: Path | None = None,
    progress: bool = True,
) -> list[float]:
    """Train on `Examples(images, (masks, labels))`, with (n, H, W) uint8 images. Returns each epoch's loss.

    `crop_epochs` on crops come first, then `epochs` on whole slices; one `schedule` spans both.
    A batch of crops holds twice `batch_size`. `augment(inputs, targets, generator, crop)` makes each batch.
    """
    has_tumour = examples.targets[0].any(axis=(1, 2))
    if not has_tumour.any():
        raise InputError("every training mask is empty, so there is no outline to learn")
    optimizer = new_optimizer(model.parameters())
    crop_steps = crop_epochs * examples.count_batches(2 * batch_size)
    steps = crop_steps + epochs * examples.count_batches(batch_size)

    def train(rows: nn.Examples, crop: bool) -> list[float]:
        name = "crops" if crop else "whole"
        history = nn.fit(
            model,
            optimizer,
            loss,
            rows,
            epochs=crop_epochs if crop else epochs,
            batch_size=2 * batch_size if crop else batch_size,
            augment=functools.partial(augment, crop=crop),
            schedule=lambda step, _: schedule(step if crop else crop_steps + step, steps),
            checkpoint=checkpoint and checkpoint.with_stem(f"{checkpoint.stem}-{name}"),
            progress=progress,
        )
        return history.loss

    # The crops come from every slice with tumour and a third of the others, repeated to fill an epoch.
    mostly_tumour = np.concatenate([np.flatnonzero(has_tumour), np.flatnonzero(~has_tumour)[::3]])
    losses = train(examples[np.resize(mostly_tumour, len(examples))], crop=True) if crop_epochs else []
    return losses + (train(examples, crop=False) if epochs else [])


def dice_of_short_run(
    unet: Segmenter, examples: nn.Examples, held: np.ndarray, scans: int, **plan: Any
) -> float:
    """Dice on the `held` examples, after one pass over `scans` of the others, all at half the size.

    `plan` holds the `new_optimizer`, `batch_size` and `schedule` of `train_segmenter`.
    """
    (images,), (masks, labels) = examples.inputs, examples.targets
    images, masks = images[:, ::2, ::2], masks[:, ::2, ::2]
    rows = np.resize(random.generator().permutation(np.flatnonzero(~held)), scans)
    halved = nn.Examples(images, (masks, labels))
    train_segmenter(unet, halved[rows], crop_epochs=0, epochs=1, progress=False, **plan)
    found, truth = find_tumours(unet, images[held]).masks > 0.5, masks[held]
    return 2 * np.sum(found & truth) / max(found.sum() + truth.sum(), 1)


def seconds_per_scan(unet: nn.Module, images: np.ndarray) -> float:
    """What a scan costs in an epoch on whole slices. The first pass loads the kernels, and is not timed."""
    for _ in range(2):
        start = time.perf_counter()
        outputs = run(unet, (as_input(images),))
        (outputs[0] if isinstance(outputs, tuple) else outputs).mean().backward()
    return (time.perf_counter() - start) / len(images)


def _augment(inputs: Any, targets: Any, generator: np.random.Generator, crop: bool) -> Any:
    images, (masks, labels) = AUGMENT(as_input(inputs[0]), targets, generator)
    if crop:
        images, masks = crop_near_tumours(images, masks, generator)
    return (images,), (masks, labels)


def crop_near_tumours(
    images: np.ndarray, masks: np.ndarray, generator: np.random.Generator, anywhere: float = 0.0
) -> tuple[np.ndarray, np.ndarray]:
    """Of each image and its mask, half the height and width: near the tumour, or else near the middle.

    The share `anywhere` of the crops is cut near the middle, wherever the tumour is.
    """
    shape = np.array(masks.shape[1:])
    height, width = side = shape // 2
    centres = np.array([np.argwhere(mask).mean(axis=0) if mask.any() else shape / 2 for mask in masks])
    if anywhere:
        centres[generator.random(len(masks)) < anywhere] = shape / 2
    centres += generator.uniform(-JITTER, JITTER, centres.shape) * side
    corners = np.clip(centres - side / 2, 0, shape - side).astype(int)
    crops = [np.s_[n, ..., i : i + height, j : j + width] for n, (i, j) in enumerate(corners)]
    return np.stack([images[crop] for crop in crops]), np.stack([masks[crop] for crop in crops])
