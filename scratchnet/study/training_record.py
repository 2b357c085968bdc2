"""What a model remembers of its training set, so that it is never tested on it: hashes of images and ids.

It holds no image and no readable id. In a model file, the header has its `salt`, and these are its arrays:

image_hashes    (N, 32) uint8: the perceptual hash of each training image (data/perceptual_hash.py)
image_windows   (N, 2, 2) float32: where in the thumbnail each was taken
id_hashes       (P,) uint64: a salted hash of each patient's id

Models up to version 0.3 have three other arrays, and a model that builds on one carries the first two on:

fingerprints    a checksum of each training thumbnail
sketches        optional: a perceptual hash of each whole thumbnail, which does not survive cropping
owners          optional: for each sketch, the salted hash of its patient's id, or 0
"""

import hashlib
import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from scratchnet.data.duplicates import find_matches, is_blank
from scratchnet.data.perceptual_hash import (
    BATCH,
    BITS,
    CENTRES,
    FREQUENCIES,
    Hashes,
    in_every_pose,
    perceptual_hashes,
)
from scratchnet.data.prepare import THUMBNAIL, fingerprints

NOBODY = np.uint64(0)  # the hash of an unknown id
ROUNDS = 4000  # of PBKDF2, which make each guess at an id slower
SKETCH_LIMIT = 14  # bits in which the sketches of two copies may differ


@dataclass(frozen=True)
class TrainingRecord:
    images: Hashes
    ids: np.ndarray
    salt: str
    old_fingerprints: np.ndarray
    old_sketches: np.ndarray

    @classmethod
    def of(
        cls, thumbnails: np.ndarray, patients: np.ndarray, earlier: "TrainingRecord | None" = None
    ) -> "TrainingRecord":
        """These scans and their patient ids ("" where unknown), and all that an `earlier` model has seen."""
        earlier = earlier or cls.read({}, {"fingerprints": np.empty(0, "<u8")})
        images = perceptual_hashes(thumbnails[~is_blank(thumbnails)]) + earlier.images
        # Sorted, so that the file does not tell which slices follow each other in one head.
        images = images[np.unique(_as_bytes(images.bits), axis=0, return_index=True)[1]]
        salt = earlier.salt if len(earlier.ids) else hashlib.sha256(images.bits.tobytes()).hexdigest()[:16]
        ids = np.setdiff1d(np.concatenate([hash_ids(patients, salt), earlier.ids]), NOBODY)
        return cls(images, ids, salt, earlier.old_fingerprints, earlier.old_sketches)

    def knows_images(self, thumbnails: np.ndarray) -> np.ndarray:
        """(N,) bool: the copies of training images."""
        known = find_matches(thumbnails, self.images).found
        if len(self.old_fingerprints):
            known |= np.isin(fingerprints(thumbnails), self.old_fingerprints) & thumbnails.any(axis=(1, 2))
        if len(self.old_sketches):
            known |= _match_sketches(thumbnails, self.old_sketches) & ~is_blank(thumbnails)
        return known

    def knows_ids(self, patients: np.ndarray) -> np.ndarray:
        """(N,) bool: the ids that a training patient had too."""
        return np.isin(hash_ids(patients, self.salt), self.ids)

    def header(self) -> dict[str, Any]:
        return {"salt": self.salt}

    def arrays(self) -> dict[str, np.ndarray]:
        old = {"fingerprints": self.old_fingerprints, "sketches": self.old_sketches}
        return {
            "image_hashes": _as_bytes(self.images.bits),
            "image_windows": self.images.windows,
            "id_hashes": self.ids,
            **{name: array for name, array in old.items() if len(array)},
        }

    @classmethod
    def read(cls, header: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> "TrainingRecord":
        """From a model file of any version. Raises ValueError if its arrays are malformed."""

        def rows(name: str, dtype: str, *shape: int) -> np.ndarray:
            array = arrays.get(name, np.empty((0, *shape), dtype))
            if array.dtype != dtype or array.ndim == 0 or array.shape[1:] != shape:
                raise ValueError(f"its {name} have the wrong type or shape")
            return array

        if "image_hashes" not in arrays and "fingerprints" not in arrays:
            raise ValueError("it has no record of its training images")
        hashes, windows = rows("image_hashes", "u1", BITS // 8), rows("image_windows", "<f4", 2, 2)
        if len(windows) != len(hashes) or not np.isfinite(windows).all():
            raise ValueError("its image_hashes do not have one window each")
        sketches, owners = rows("sketches", "u1", BITS // 8), rows("owners", "<u8")
        if len(owners) not in (0, len(sketches)):
            raise ValueError("its sketches do not have one owner each")
        ids = np.setdiff1d(np.concatenate([rows("id_hashes", "<u8"), owners]), NOBODY)
        salt = str(header.get("salt", ""))
        return cls(Hashes(_as_bits(hashes), windows), ids, salt, rows("fingerprints", "<u8"), sketches)


def hash_ids(ids: np.ndarray, salt: str) -> np.ndarray:
    """(N,) 64 bits for each id, whatever its letter case, punctuation and leading zeros; NOBODY for ""."""

    def hashed(name: str) -> bytes:
        words_and_numbers = re.findall(r"\d+|[^\W\d_]+", unicodedata.normalize("NFKC", name).casefold())
        key = " ".join(part.lstrip("0") or "0" for part in words_and_numbers)
        if not key:
            return NOBODY.tobytes()
        return hashlib.pbkdf2_hmac("sha256", key.encode(errors="backslashreplace"), salt.encode(), ROUNDS, 8)

    names, index = np.unique(ids, return_inverse=True)
    return np.frombuffer(b"".join(map(hashed, names.tolist())), "<u8")[index]


def _as_bytes(bits: np.ndarray) -> np.ndarray:
    return np.packbits(bits.reshape(-1, BITS), axis=1)


def _as_bits(packed: np.ndarray) -> np.ndarray:
    return np.unpackbits(packed, axis=1).astype(bool).reshape(-1, FREQUENCIES, FREQUENCIES)


def _match_sketches(thumbnails: np.ndarray, sketches: np.ndarray) -> np.ndarray:
    """A sketch is the signs of the plain DCT of a whole thumbnail, compared by the Hamming distance."""
    cosines = np.cos(np.pi * np.outer(np.arange(FREQUENCIES), CENTRES) / THUMBNAIL).astype(np.float32)
    posed = in_every_pose(Hashes(_as_bits(sketches), np.zeros((len(sketches), 2, 2))))
    known = np.where(posed.bits, np.float32(1), np.float32(-1)).reshape(-1, BITS)
    found = np.zeros(len(thumbnails), bool)
    for start in range(0, len(thumbnails), BATCH):
        signs = np.sign(cosines @ thumbnails[start : start + BATCH] @ cosines.T).reshape(-1, BITS)
        agreement = (signs @ known.T).max(axis=1)  # equal bits minus unequal ones
        found[start : start + BATCH] = agreement >= BITS - 2 * SKETCH_LIMIT
    return found
