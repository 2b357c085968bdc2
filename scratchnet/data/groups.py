"""Which scans must stay on the same side of a split, so that no data leaks from training into the test.

Slices of one patient look alike, so a classifier that has seen one can name the rest without knowing
anything about tumours. With patient ids, a group is a patient. Without them, it is a pseudo-patient: a
cluster of similar slices. Either way, groups that share a duplicate become one.
"""

import posixpath
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from scratchnet.data.dataset import Scan
from scratchnet.data.duplicates import components, find_duplicates, unit_vectors
from scratchnet.data.errors import InputError
from scratchnet.data.prepare import THUMBNAIL

SLICES_PER_GROUP = 30
MIN_GROUPS_PER_FOLD = 10
SAMPLE = 4000  # Ward's method is quadratic, so it sees at most this many scans


@dataclass(frozen=True)
class Groups:
    index: np.ndarray  # (N,) each scan's group, from 0
    names: np.ndarray  # (N,) its name: the id of its first patient, or a made-up one
    original: np.ndarray  # (N,) the first scan that shows the same image: itself, unless it is a duplicate

    def __len__(self) -> int:
        return int(self.index.max()) + 1

    @property
    def duplicates(self) -> int:
        return int(np.sum(self.original != np.arange(len(self.original))))

    def conflicts(self, labels: np.ndarray) -> int:
        """How many images occur under more than one of the scans' (N,) labels."""
        return len(np.unique(self.original[labels != labels[self.original]]))


def find_groups(thumbnails: ArrayLike, patients: ArrayLike, folds: int = 5, seed: int = 0) -> Groups:
    """Group N scans, given their (N, 32, 32) uint8 thumbnails and their patient ids ("" where unknown)."""
    thumbnails, patients = np.asarray(thumbnails), _as_ids(patients)
    n = len(thumbnails)
    if thumbnails.shape != (n, THUMBNAIL, THUMBNAIL) or patients.shape != (n,):
        shapes = f"{thumbnails.shape} and {patients.shape}"
        raise InputError(f"find_groups needs a `thumbnail` and an id for each scan, not {shapes}")
    original = find_duplicates(thumbnails, patients, volumes=np.arange(n)).originals()
    return join_groups(thumbnails, patients, original, folds, seed)


def group_scans(scans: Sequence[Scan], thumbnails: np.ndarray, folds: int = 5, seed: int = 0) -> Groups:
    """`find_groups` for the scans of a data set, which also tell which of them are slices of one volume."""
    patients = np.array([scan.patient for scan in scans])
    original = find_duplicates(thumbnails, patients, number_volumes(scans)).originals()
    return join_groups(thumbnails, patients, original, folds, seed)


def number_volumes(scans: Sequence[Scan]) -> np.ndarray:
    """(N,) equal for the slices of a volume: one file, or a patient's numbered slices in one folder."""
    first_rows: dict[tuple[str, str], int] = {}
    volumes = np.arange(len(scans))
    for row, scan in enumerate(scans):
        if scan.in_volume:
            volumes[row] = first_rows.setdefault((scan.patient, scan.file), row)
        elif scan.patient and scan.slice is not None:
            volumes[row] = first_rows.setdefault((scan.patient, posixpath.dirname(scan.file)), row)
    return volumes


def join_groups(
    thumbnails: np.ndarray, patients: np.ndarray, original: np.ndarray, folds: int = 5, seed: int = 0
) -> Groups:
    """The groups, once each scan's `original` is known."""
    vectors, shown = unit_vectors(thumbnails)
    unknown = patients[shown] == ""
    count = max(unknown.sum() // SLICES_PER_GROUP, MIN_GROUPS_PER_FOLD * folds)
    clusters = cluster_pseudo_patients(vectors if unknown.all() else vectors[unknown], count, seed)
    names = [patient or f"blank_{i + 1}" for i, patient in enumerate(patients.tolist())]
    for i, cluster in zip(shown[unknown], clusters, strict=True):
        names[i] = f"look_alike_{cluster}"

    _, first_of_name, name = np.unique(names, return_index=True, return_inverse=True)
    first = components(original, first_of_name[name])
    index = np.unique(first, return_inverse=True)[1]
    return Groups(index, np.array(names)[first], original)


def _as_ids(patients: ArrayLike) -> np.ndarray:
    """As text, so that patient 0 is a patient. None and NaN, which tables put in empty cells, become ""."""
    cells = np.asarray(patients, object)
    return np.where(np.equal(cells, np.array(None)) | (cells != cells), "", cells).astype(str)


def cluster_pseudo_patients(vectors: np.ndarray, count: int, seed: int) -> np.ndarray:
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
