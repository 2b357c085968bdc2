"""The hashes of whole thumbnails that model.py still saves. training_record.py matches them."""

import numpy as np

from scratchnet.data.duplicates import is_blank
from scratchnet.data.perceptual_hash import BITS, CENTRES, FREQUENCIES
from scratchnet.data.prepare import THUMBNAIL

NO_SKETCHES = np.empty((0, BITS // 8), np.uint8)


def sketch(thumbnails: np.ndarray) -> np.ndarray:
    cosines = np.cos(np.pi * np.outer(np.arange(FREQUENCIES), CENTRES) / THUMBNAIL).astype(np.float32)
    coefficients = cosines @ thumbnails[~is_blank(thumbnails)] @ cosines.T
    return np.packbits(coefficients.reshape(-1, BITS) > 0, axis=1)
