"""Masks keep their labels, and the data set says which of those are tumour."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from scratchnet.data.errors import AmbiguousError
from scratchnet.data.formats.volume import LruCache, Volume
from scratchnet.data.names import plain, some_of, word

# What a label's name says. The first that fits counts: "tumour cavity" is no tumour, and "brain tumour" is.
MEANINGS = [
    (False, r"background|ignore|cavit|resect|(?:non?|not)[\W_]?(?:tumo|lesion)|" + word(r"rc|bg")),
    (True, r"tumo|lesion|edema|necro|enhanc|gliom|meningiom|adenom|schwannom|blastom|metasta|cancer|cyst"),
    (
        True,
        r"neoplas|hyperintens|infiltrat|" + word(r"gtv\w*|gbm|mass|core|et|wt|tc|ed|ncr|net|netc|snfh|cc"),
    ),
    (
        False,
        r"brain|skull|matter|ventric|cortex|vessel|normal|healthy|" + word(r"csf|wm|gm|bone|skin|head|air"),
    ),
]
# On the slice where it is largest, a mask of the brain fills this much of the image, and of the head.
BRAIN_IN_IMAGE, BRAIN_IN_HEAD = 0.15, 0.55
SMALLEST_HEAD = 100  # pixels

_stacks: LruCache[np.ndarray] = LruCache(budget=1 << 24)


@dataclass(frozen=True, eq=False)
class Mask:
    """The mask of a picture, or of a whole volume. Its labels stay on disk until they are asked for."""

    path: str
    read: Callable[[], np.ndarray]  # the labels, as (rows, columns) or as (slices, rows, columns)
    image: Callable[[], np.ndarray] | Volume  # what it lies over
    tumour_labels: tuple[int, ...] | None = None  # None for all but 0
    ignore_label: int | None = None

    def labels(self, index: int) -> np.ndarray:
        """One slice. Neighbouring calls share one decoding of a volume."""
        if isinstance(self.image, Volume):
            return _stacks.get(self, self.stack, int(np.prod(self.image.shape)))[index].copy()
        return self.stack()[0]

    def stack(self) -> np.ndarray:
        """(slices, rows, columns). Unless the data say which labels are tumour, it must look like one."""
        labels = self.read()
        labels = labels.reshape(-1, *labels.shape[-2:])
        if self.tumour_labels is None:
            areas = [np.count_nonzero(one) for one in labels]
            if areas[largest := int(np.argmax(areas))] >= BRAIN_IN_IMAGE * labels[0].size:
                image = self.image.image(largest) if isinstance(self.image, Volume) else self.image()
                if covers_the_brain(labels[largest] != 0, image):
                    advice = "remove it, or give its tumour_labels in an index.csv"
                    raise AmbiguousError(f"{self.path}: this mask covers the brain, not a tumour; {advice}")
        return labels

    def tumour(self, labels: np.ndarray) -> np.ndarray:
        if self.tumour_labels is not None:
            return np.isin(labels, self.tumour_labels)
        return labels != 0 if self.ignore_label is None else (labels != 0) & (labels != self.ignore_label)


def covers_the_brain(marked: np.ndarray, image: np.ndarray) -> bool:
    """As a skull stripper's mask does. A patch that was cut from inside the head tells nothing."""
    from scipy.ndimage import binary_fill_holes

    low, high = np.percentile(image, [1, 99])
    head = binary_fill_holes(image > low + (high - low) / 10)
    if marked.shape != head.shape or not SMALLEST_HEAD < np.count_nonzero(head) < 0.95 * head.size:
        return False
    return bool(np.count_nonzero(marked & head) >= BRAIN_IN_HEAD * np.count_nonzero(head))


def says_tumour(name: str) -> bool | None:
    """Whether a label's name is that of a tumour or of something else. None if it does not say."""
    return next((is_tumour for is_tumour, words in MEANINGS if re.search(words, plain(name))), None)


def tumour_among(names: Mapping[str, list[int]], source: str) -> tuple[int, ...]:
    """The labels whose names say tumour. Those such as `Segment_1` count only if no name says it."""
    verdicts = {name: says_tumour(name) for name, labels in names.items() if any(labels)}
    unknown = [name for name, is_tumour in verdicts.items() if is_tumour is None]
    tumour = [name for name, is_tumour in verdicts.items() if is_tumour]
    if unknown and tumour:
        cause = f"cannot tell whether the label '{unknown[0]}' is tumour, as '{tumour[0]}' is"
    elif len({re.sub(r"\d", "", name) for name in unknown}) > 1:
        cause = f"cannot tell which of the labels {some_of(unknown)} are tumour"
    elif not unknown and not tumour:
        cause = f"none of its labels is a tumour ({', '.join(names)})"
    else:
        return tuple(sorted({label for name in tumour or unknown for label in names[name]} - {0}))
    raise AmbiguousError(f"{source}: {cause}; give tumour_labels in an index.csv", "tumour_labels")
