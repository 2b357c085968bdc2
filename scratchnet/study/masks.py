"""From a segmenter's probabilities to masks: at each scan's own size, and cleaned in three dimensions.

A test and --predict both come through here, so a run's Dice is that of the masks that a user gets.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image
from scipy import ndimage

from scratchnet.data import Scan
from scratchnet.data.framing import Frame
from scratchnet.study.answers import join_notes
from scratchnet.study.stacks import find_stacks

SURE = 0.85  # a confidence that is enough for any component that a neighbouring slice bears out
SUPPORTED, ALONE = 0.9, 0.95  # of the main component's confidence: what another needs with that, and without
SPECK = 0.0015  # a component's least size, as a share of a frame's area: a disc of about 8 mm


@dataclass(frozen=True)
class Masks(Sequence[np.ndarray]):
    """A bool mask for each scan. They are held at a bit a pixel, since a data set's would fill the memory."""

    packed: list[np.ndarray]
    shapes: list[tuple[int, ...]]
    areas: np.ndarray  # (N,) in pixels
    cleaned: np.ndarray  # (N,) bool: more than a speck was removed

    def __len__(self) -> int:
        return len(self.packed)

    def __getitem__(self, row: Any) -> Any:
        return np.unpackbits(self.packed[row], axis=1, count=self.shapes[row][1]).view(bool)

    def with_notes(self, notes: Sequence[str] | None) -> list[str]:
        """A pipeline's own `notes` on each scan, and what there is to say of its mask."""
        pairs = zip(notes or [""] * len(self), self.areas, strict=True)
        first = [note or ("" if area else "no tumour outlined") for note, area in pairs]
        return join_notes(first, ["a doubtful region was removed" if gone else "" for gone in self.cleaned])


def make_masks(scans: Sequence[Scan], frames: Any, probabilities: np.ndarray, withheld: np.ndarray) -> Masks:
    """`probabilities` is (N, h, w) uint8, 255 P(tumour) in each scan's frame. The `withheld` stay empty."""
    packed: list[Any] = [None] * len(scans)
    areas, cleaned = np.zeros(len(scans), int), np.zeros(len(scans), bool)
    for rows in _blocks(scans, frames):
        volume = np.stack([enlarge(probabilities[row], frames[row]) for row in rows])
        volume[withheld[rows]] = 0
        speck = SPECK * np.median([frames[row].height * frames[row].width for row in rows])
        for row, before, mask in zip(rows, volume, remove_false_alarms(volume, speck), strict=True):
            packed[row], areas[row] = np.packbits(mask, axis=1), np.count_nonzero(mask)
            cleaned[row] = np.count_nonzero(before > 127) - areas[row] >= speck
    return Masks(packed, [frame.shape for frame in frames], areas, cleaned)


def enlarge(patch: np.ndarray, frame: Frame) -> np.ndarray:
    """A map of the frame, over the whole scan. Thresholding only after this keeps a mask's edge smooth."""
    resized = Image.fromarray(patch).resize((frame.width, frame.height), Image.Resampling.BILINEAR)
    return frame.paste(np.asarray(resized))


def _blocks(scans: Sequence[Scan], frames: Any) -> Iterator[list[int]]:
    """The rows of each unbroken run of neighbouring slices of one size."""
    for stack in find_stacks(scans):
        block = stack[:1]
        for below, row in itertools.pairwise(stack):
            if (scans[below].slice or 0) + 1 != scans[row].slice or frames[below].shape != frames[row].shape:
                yield block
                block = []
            block.append(row)
        yield block


def remove_false_alarms(volume: np.ndarray, least_size: float) -> np.ndarray:
    """The bool mask of a (slices, H, W) volume of 255 P(tumour), without its doubtful connected components.

    A component's confidence is its mean p. In a stack, one that shows on a single slice must be SURE and no
    speck. Of the rest, the main one has the largest Σ p⁸, so a sure one outweighs a wide but doubtful one.
    Keeping it alone would lose every second lesion. So another is kept, however much smaller it is, if it is
    no speck and nearly as sure as the main one.
    """
    components, count = ndimage.label(volume > 127)
    marked = components > 0
    if not count:
        return marked
    index, p = components[marked] - 1, volume[marked] / 255
    size = np.bincount(index)
    confidence = np.bincount(index, p) / size
    depth = np.array([box[0].stop - box[0].start for box in ndimage.find_objects(components)])
    is_stack = len(volume) > 1
    is_speck = is_stack & (size < least_size)  # a lone slice may only graze a lesion
    unsupported = is_stack & (depth == 1)

    plausible = ~unsupported | ((confidence >= SURE) & ~is_speck)
    main = np.argmax(np.bincount(index, p**8) * plausible)
    bar = np.where(unsupported, ALONE * confidence[main], min(SUPPORTED * confidence[main], SURE))
    kept = plausible & ~is_speck & (confidence >= bar)
    kept[main] = plausible[main]
    return np.append(False, kept)[components]
