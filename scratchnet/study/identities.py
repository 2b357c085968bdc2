"""How a model knows its patients by their ids, without holding one.

For each sketch it keeps a salted hash of the patient's id. An id such as TCGA_CS_4941 names one person
wherever it occurs. But any two data sets may both have a patient_01, so such an id counts only where the
pictures bear it out: a patient's new slices tend to be closest to that same patient's old ones.
"""

import hashlib
import re
from dataclasses import dataclass

import numpy as np

from scratchnet.data.duplicates import unit_vectors
from scratchnet.data.names import plain
from scratchnet.study.sketches import SAME_PICTURE, closest, sketch

NOBODY = np.uint64(0)
ROUNDS = 4000  # make each guess at an id slower
COMMON_WORDS = re.compile(
    r"patient|participant|person|subject|subj?|pat|pt|case|study|series|scan|image|img|volume|vol|id|anon[a-z]*"
    r"|train(ing)?|test(ing)?|data|dicom|exam|visit|flair|phantom|synthetic|brain|head|mri?"
    r"|tumou?r|glioma|meningioma|pituitary|healthy|normal|control|ctrl|hc|sample|[a-z]"
)


def hash_ids(ids: np.ndarray, salt: str) -> np.ndarray:
    """(N,) 64 bits for each id, whatever its letter case and punctuation; NOBODY for ""."""

    def hashed(name: str) -> bytes:
        key = " ".join(_parts(name)).encode(errors="backslashreplace")
        return hashlib.pbkdf2_hmac("sha256", key, salt.encode(), ROUNDS, 8) if key else bytes(8)

    names, index = np.unique(ids, return_inverse=True)
    return np.frombuffer(b"".join(map(hashed, names.tolist())), "<u8")[index]


def is_generic(name: str) -> bool:
    """Whether it holds no more than common words and small numbers, as `7`, `P003` and `sub-01` do."""
    parts = _parts(name)
    return all(len(part) < 5 if part.isdigit() else COMMON_WORDS.fullmatch(part) for part in parts)


def _parts(name: str) -> list[str]:
    """Words and numbers. Spreadsheets drop a number's leading zeros."""
    return [part.lstrip("0") or "0" for part in re.findall(r"\d+|[^\W\d_]+", plain(name))]


@dataclass(frozen=True)
class Acquaintances:
    """The pictures and patients that a model has learnt from."""

    sketches: np.ndarray
    owners: np.ndarray  # of each sketch: a hashed id, or NOBODY
    salt: str

    def match_ids(self, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Two of (N,) bool: the ids that are among the owners, and those of them that name one person."""
        shared = np.isin(hash_ids(ids, self.salt), self.owners[self.owners != NOBODY])
        return shared, shared & [not is_generic(name) for name in ids.tolist()]

    def bear_out(self, ids: np.ndarray, thumbnails: np.ndarray) -> np.ndarray:
        """(N,) bool, for scans whose generic ids are among the owners: those of the same person."""
        from scipy.special import pdtrc

        hashes, everyone = hash_ids(ids, self.salt), np.ones(len(ids), bool)
        alike, by_chance = [], 0.0
        for patient in np.unique(hashes):
            nearest, bits = closest(thumbnails[hashes == patient], self.sketches)
            by_chance += np.mean(self.owners == patient)
            if self.owners[nearest] == patient:
                if bits <= SAME_PICTURE:  # the very picture under the very id: the numbering is the same
                    return everyone
                alike.append(patient)
        # pdtrc(k - 1, mean) is Poisson's P(k or more).
        is_one_numbering = alike and pdtrc(len(alike) - 1, by_chance) < 0.05
        return everyone if is_one_numbering else np.isin(hashes, np.array(alike, hashes.dtype))


def recollect(
    thumbnails: np.ndarray, ids: np.ndarray, earlier: Acquaintances | None, salt: str = ""
) -> Acquaintances:
    """These scans, and all that an `earlier` model has learnt from. Its salt is kept, if it has one."""
    salt = (earlier and earlier.salt) or salt
    sketches, owners = sketch(thumbnails), hash_ids(ids, salt)[unit_vectors(thumbnails)[1]]
    if earlier:
        sketches, owners = np.r_[sketches, earlier.sketches], np.r_[owners, earlier.owners]
    _, rows = np.unique(np.c_[sketches.view("<u8"), owners], axis=0, return_index=True)
    return Acquaintances(sketches[rows], owners[rows], salt)
