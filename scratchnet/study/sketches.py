"""A hash that survives re-encoding, by which a model knows its training scans in another data set.

A sketch is the signs of a thumbnail's 16 x 16 slowest cosine waves (its DCT). The 2317 Figshare slices that
were resized and saved again in Kaggle's four-class set differ from their originals in at most 7 of these 256
bits. Slices of different patients, in Figshare and in TCGA-LGG, differ in at least 19.
"""

import numpy as np

from scratchnet.data import Dataset, Scan, scale_to_bytes, thumbnail
from scratchnet.data.duplicates import unit_vectors
from scratchnet.data.prepare import THUMBNAIL

WAVES = 16
BITS = WAVES**2
SAME_PICTURE = 14  # bits in which two copies may differ
NO_SKETCHES = np.empty((0, BITS // 8), np.uint8)


def sketch(thumbnails: np.ndarray) -> np.ndarray:
    """32 bytes for each thumbnail that is not near blank."""
    signs = _signs(thumbnails[unit_vectors(thumbnails)[1]])
    return np.packbits(signs > 0, axis=1)


def recognise(thumbnails: np.ndarray, sketches: np.ndarray) -> np.ndarray:
    """(N,) bool: the scans that were sketched, though they may since have been turned or mirrored."""
    known = _unpacked(sketches)
    found = np.zeros(len(thumbnails), bool)
    for start in range(0, len(thumbnails), 1000):
        some = thumbnails[start : start + 1000]
        for view in (np.rot90(side, k, (1, 2)) for side in (some, some[:, :, ::-1]) for k in range(4)):
            agreement = (_signs(view) @ known.T).max(axis=1, initial=0)  # equal bits minus unequal ones
            found[start : start + 1000] |= agreement >= BITS - 2 * SAME_PICTURE
    return found


def closest(thumbnails: np.ndarray, sketches: np.ndarray) -> tuple[int, int]:
    """The sketch that is most like any of these thumbnails, and the number of bits in which they differ."""
    agreement = (_signs(thumbnails) @ _unpacked(sketches).T).max(axis=0)
    return int(agreement.argmax()), int(BITS - agreement.max()) // 2


def known_patients(dataset: Dataset, unchosen: list[Scan], sketches: np.ndarray) -> np.ndarray:
    """(N,) bool: the scans of each patient who has a sketched slice among `unchosen`."""
    scans = of_its_patients(dataset, unchosen)
    sketched = recognise(read_thumbnails(scans), sketches)
    return np.isin(dataset.patients, [scans[row].patient for row in np.flatnonzero(sketched)])


def of_its_patients(dataset: Dataset, scans: list[Scan]) -> list[Scan]:
    patients = {scan.patient for scan in dataset.scans} - {""}
    return [scan for scan in scans if scan.patient in patients]


def read_thumbnails(scans: list[Scan]) -> np.ndarray:
    thumbnails = [thumbnail(scale_to_bytes(scan.image())) for scan in scans]
    return np.array(thumbnails, np.uint8).reshape(-1, THUMBNAIL, THUMBNAIL)


def _unpacked(sketches: np.ndarray) -> np.ndarray:
    return np.unpackbits(sketches, axis=1) * np.float32(2) - 1


def _signs(thumbnails: np.ndarray) -> np.ndarray:
    """(N, 256) of +1 and -1."""
    angles = np.pi * np.outer(np.arange(WAVES), np.arange(THUMBNAIL) + 0.5) / THUMBNAIL
    cosines = np.cos(angles).astype(np.float32)
    return np.where(cosines @ thumbnails @ cosines.T > 0, np.float32(1), np.float32(-1)).reshape(-1, BITS)
