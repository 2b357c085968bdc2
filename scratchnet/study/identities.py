"""How a model knows its patients by their ids, without holding one.

For each sketch it keeps a salted hash of the patient's id. An id such as TCGA_CS_4941 names one person
wherever it occurs. But any two data sets may both have a patient_01, so such an id counts only where the
pictures bear it out: a patient's new slices tend to be closest to that same patient's old ones.
"""

import hashlib
import re

import numpy as np

from scratchnet.data.names import plain
from scratchnet.study.sketches import SAME_PICTURE, closest

NOBODY = np.uint64(0)
ROUNDS = 4000  # make each guess at an id slower
COMMON_WORDS = re.compile(
    r"patient|participant|person|subject|subj?|pat|pt|case|study|series|scan|image|img|volume|vol|id|anon[a-z]*"
    r"|train(ing)?|test(ing)?|data|dicom|exam|visit|flair|phantom|synthetic|brain|head|mri?"
    r"|tumou?r|glioma|meningioma|pituitary|[a-z]"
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


def match_ids(
    ids: np.ndarray, thumbnails: np.ndarray, sketches: np.ndarray, owners: np.ndarray, salt: str
) -> tuple[np.ndarray, np.ndarray]:
    """Two of (N,) bool: the scans whose id is among `owners`, and those of them that are the same person."""
    from scipy.special import pdtrc

    hashes = hash_ids(ids, salt)
    shared = np.isin(hashes, owners[owners != NOBODY])
    same = shared & [not is_generic(name) for name in ids.tolist()]
    by_chance, hits = 0.0, 0
    for patient in np.unique(hashes[shared & ~same]):
        nearest, bits = closest(thumbnails[hashes == patient], sketches)
        by_chance += np.mean(owners == patient)
        if owners[nearest] == patient:
            if bits <= SAME_PICTURE:  # the very picture under the very id: the numbering is the same
                return shared, shared
            same, hits = same | (hashes == patient), hits + 1
    is_one_numbering = hits and pdtrc(hits - 1, by_chance) < 0.05  # Poisson's P(so many hits or more)
    return shared, shared if is_one_numbering else same
