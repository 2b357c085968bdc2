"""Which scans must stay on the same side of a split.

Slices of one patient look alike, so a classifier that has seen one can name the rest without knowing
anything about tumours. With patient ids, a group is a patient. Without them, it is a cluster of look-alike
slices. Either way, groups that share a duplicate become one.

Scans are compared by thumbnails with mean 0 and length 1, for which |a - b|^2 = 2 - 2 correlation(a, b).
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from scratchnet.data.errors import InputError
from scratchnet.data.prepare import THUMBNAIL
from scratchnet.kernels import jit

DUPLICATE = 0.999  # the correlation from which two thumbnails show one picture, saved twice
BLANK = 5  # a thumbnail whose standard deviation is lower, of 255, shows too little to compare
SLICES_PER_GROUP = 30
MIN_GROUPS_PER_FOLD = 10
SAMPLE = 4000  # Ward's method is quadratic, so it sees at most this many scans


@dataclass(frozen=True)
class Groups:
    index: np.ndarray  # (N,) each scan's group, from 0
    names: np.ndarray  # (N,) its name: the id of its first patient, or a made-up one
    original: np.ndarray  # (N,) the first scan that shows the same picture: itself, unless it is a duplicate

    def __len__(self) -> int:
        return int(self.index.max()) + 1

    @property
    def duplicates(self) -> int:
        return int(np.sum(self.original != np.arange(len(self.original))))


def find_groups(thumbnails: ArrayLike, patients: ArrayLike, folds: int = 5, seed: int = 0) -> Groups:
    """Group N scans, given their (N, 32, 32) uint8 thumbnails and their patient ids ("" where unknown)."""
    thumbnails, patients = np.asarray(thumbnails), _as_ids(patients)
    n = len(thumbnails)
    if thumbnails.shape != (n, THUMBNAIL, THUMBNAIL) or patients.shape != (n,):
        shapes = f"{thumbnails.shape} and {patients.shape}"
        raise InputError(f"find_groups needs a `thumbnail` and an id for each scan, not {shapes}")
    vectors, shown = _unit_vectors(thumbnails)
    original = np.arange(n)
    original[shown] = shown[find_duplicates(vectors)]

    unknown = patients[shown] == ""
    count = max(unknown.sum() // SLICES_PER_GROUP, MIN_GROUPS_PER_FOLD * folds)
    clusters = cluster_look_alikes(vectors if unknown.all() else vectors[unknown], count, seed)
    names = [patient or f"blank_{i + 1}" for i, patient in enumerate(patients.tolist())]
    for i, cluster in zip(shown[unknown], clusters, strict=True):
        names[i] = f"look_alike_{cluster}"

    _, first_of_name, name = np.unique(names, return_index=True, return_inverse=True)
    first = _components(original, first_of_name[name])
    index = np.unique(first, return_inverse=True)[1]
    return Groups(index, np.array(names)[first], original)


def _as_ids(patients: ArrayLike) -> np.ndarray:
    """As text, so that patient 0 is a patient. None and NaN, which tables put in empty cells, become ""."""
    cells = np.asarray(patients, object)
    return np.where(np.equal(cells, np.array(None)) | (cells != cells), "", cells).astype(str)


def _unit_vectors(thumbnails: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The thumbnails that are not near blank, with mean 0 and length 1, and which scans they belong to."""
    vectors = thumbnails.reshape(len(thumbnails), THUMBNAIL**2).astype(np.float32)
    vectors -= vectors.mean(axis=1, keepdims=True)
    length = np.sqrt(np.vecdot(vectors, vectors))
    vectors /= np.maximum(length, 1)[:, None]
    shown = np.flatnonzero(length >= BLANK * THUMBNAIL)
    return (vectors if len(shown) == len(vectors) else vectors[shown]), shown


def find_duplicates(vectors: np.ndarray) -> np.ndarray:
    """For each unit thumbnail, the first one that shows the same picture.

    A projection never lengthens a distance. So two thumbnails whose 4 x 4 block means lie far apart cannot be
    duplicates, and after sorting by one block, each needs comparing with its neighbours in that order only.
    """
    side = THUMBNAIL // 4
    blocks = np.repeat(np.eye(4, dtype=np.float32), side, axis=0)
    coarse = vectors @ np.kron(blocks, blocks) / side  # (N, 16), along orthonormal directions
    order = np.argsort(coarse[:, 1])  # a block at the head's edge, which varies most
    parent = np.arange(len(vectors))
    _join_close_pairs(vectors, coarse[order], order, 2 - 2 * DUPLICATE, parent)
    return _components(parent, parent)


@jit
def _join_close_pairs(
    vectors: np.ndarray, coarse: np.ndarray, order: np.ndarray, limit: float, parent: np.ndarray
) -> None:
    for i in range(len(order)):
        for j in range(i + 1, len(order)):
            if (coarse[j, 1] - coarse[i, 1]) ** 2 > limit:
                break
            if _squared_distance(coarse, i, j) <= limit:
                a, b = _root(parent, order[i]), _root(parent, order[j])
                if a != b and _squared_distance(vectors, order[i], order[j]) <= limit:
                    parent[max(a, b)] = min(a, b)


@jit(reorder=True)
def _squared_distance(rows: np.ndarray, i: int, j: int) -> np.float32:
    total = np.float32(0)
    for c in range(rows.shape[1]):
        difference = rows[i, c] - rows[j, c]
        total += difference * difference
    return total


@jit
def _root(parent: np.ndarray, i: int) -> int:
    """The first member of i's set. A set is a tree, and the walk to its root halves the path."""
    while parent[i] != i:
        parent[i] = parent[parent[i]]
        i = parent[i]
    return i


def _components(parent: np.ndarray, partner: np.ndarray) -> np.ndarray:
    """The first member of each one's set, once the sets in `parent` also join every i to `partner[i]`."""
    first = parent.copy()
    _join_partners(first, partner)
    return first


@jit
def _join_partners(parent: np.ndarray, partner: np.ndarray) -> None:
    for i in range(len(parent)):
        a, b = _root(parent, i), _root(parent, partner[i])
        parent[max(a, b)] = min(a, b)
    for i in range(len(parent)):
        parent[i] = _root(parent, i)


def cluster_look_alikes(vectors: np.ndarray, count: int, seed: int) -> np.ndarray:
    """About `count` clusters by Ward's method. Scans outside its sample follow the nearest one inside."""
    if len(vectors) <= count:
        return 1 + np.arange(len(vectors))
    from scipy.cluster.hierarchy import fcluster, ward
    from scipy.spatial.distance import squareform

    order = np.random.default_rng(seed).permutation(len(vectors))
    chosen = np.sort(order[:SAMPLE])
    sample = vectors[chosen]
    correlations = squareform(sample @ sample.T, checks=False)
    tree = ward(np.sqrt(np.maximum(2 - 2 * correlations, 0)))
    clusters = np.empty(len(vectors), np.int64)
    clusters[chosen] = fcluster(tree, min(count, SAMPLE // 2), "maxclust")
    for start in range(SAMPLE, len(vectors), 1000):
        rows = order[start : start + 1000]
        clusters[rows] = clusters[chosen[np.argmax(vectors[rows] @ sample.T, axis=1)]]
    return clusters
