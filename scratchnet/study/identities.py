"""A `TrainingRecord` in the layout that model.py still saves."""

import numpy as np

from scratchnet.data.duplicates import is_blank
from scratchnet.data.perceptual_hash import perceptual_hashes
from scratchnet.data.prepare import THUMBNAIL
from scratchnet.study.sketches import sketch
from scratchnet.study.training_record import NOBODY, TrainingRecord, hash_ids


class Acquaintances(TrainingRecord):
    def __init__(self, sketches: np.ndarray, owners: np.ndarray, salt: str) -> None:
        nothing = perceptual_hashes(np.empty((0, THUMBNAIL, THUMBNAIL), np.uint8))
        super().__init__(nothing, owners[owners != NOBODY], salt, np.empty(0, "<u8"), sketches)
        self.sketches, self.owners = sketches, owners


def recollect(
    thumbnails: np.ndarray, ids: np.ndarray, earlier: Acquaintances | None, salt: str = ""
) -> Acquaintances:
    """These scans, and all that an `earlier` model has learnt from. Its salt is kept, if it has one."""
    salt = (earlier and earlier.salt) or salt
    sketches, owners = sketch(thumbnails), hash_ids(ids, salt)[~is_blank(thumbnails)]
    if earlier:
        sketches, owners = np.r_[sketches, earlier.sketches], np.r_[owners, earlier.owners]
    return Acquaintances(sketches, owners, salt)
