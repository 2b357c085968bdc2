"""What an audit measures: which scans are copies, and how well labels can be guessed without anatomy."""

import hashlib
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from scratchnet.classic import KNN
from scratchnet.data.dataset import Scan
from scratchnet.data.duplicates import components, find_originals, poses, unit_vectors
from scratchnet.data.prepare import THUMBNAIL, scale_to_bytes, thumbnail

THREADS = 4
RELATIONS = ("identical", "saved again or resized", "turned or mirrored")


@dataclass(frozen=True)
class Survey:
    """What is kept of N scans after one look at each."""

    scans: list[Scan]
    thumbnails: np.ndarray  # (N, 32, 32)
    sizes: np.ndarray  # (N, 2) rows and columns
    digests: np.ndarray  # (N,) equal where the grey pixels are

    def __add__(self, other: "Survey") -> "Survey":
        pairs = (self.thumbnails, other.thumbnails), (self.sizes, other.sizes), (self.digests, other.digests)
        return Survey(self.scans + other.scans, *map(np.concatenate, pairs))


def survey(scans: Sequence[Scan]) -> Survey:
    from tqdm import tqdm

    def look(scan: Scan) -> tuple[np.ndarray, tuple[int, ...], str]:
        image = scan.image()
        digest = hashlib.sha256(image.tobytes()).hexdigest()[:24]
        return thumbnail(scale_to_bytes(image)), image.shape, f"{digest}{image.shape}"

    with ThreadPoolExecutor(THREADS) as pool:
        seen = tqdm(pool.map(look, scans), total=len(scans), unit=" scans", leave=False, disable=None)
        return Survey(list(scans), *map(np.array, zip(*seen, strict=True)))


@dataclass(frozen=True)
class Copies:
    """For each scan, the first that has the same pixels, and the first that shows the same picture."""

    survey: Survey
    identical: np.ndarray  # (N,)
    original: np.ndarray  # (N,)

    def families(self) -> list[np.ndarray]:
        """The rows of each picture that occurs more than once."""
        order = np.argsort(self.original, kind="stable")
        starts = np.flatnonzero(np.diff(self.original[order])) + 1
        return [rows for rows in np.split(order, starts) if len(rows) > 1]

    def across(self, border: int) -> "Copies":
        """Only the copies whose picture occurs both before row `border` and from it on."""
        rows = np.arange(len(self.original))
        on_both_sides = np.isin(self.original, self.original[border:]) & (self.original < border)
        return Copies(self.survey, self.identical, np.where(on_both_sides, self.original, rows))

    def overlap(self, rows: np.ndarray, others: np.ndarray) -> tuple[int, list[tuple[int, int]]]:
        """How many of `rows` are identical to one of `others`; and each that has any copy there, with it."""
        there = dict(zip(self.original[others].tolist(), others.tolist(), strict=True))
        pairs = [(row, there[self.original[row]]) for row in rows.tolist() if self.original[row] in there]
        return int(np.isin(self.identical[rows], self.identical[others]).sum()), pairs

    def relation(self, row: int, other: int) -> str:
        if self.identical[row] == self.identical[other]:
            return RELATIONS[0]
        a, b = self.survey.thumbnails[[row, other]].reshape(2, -1).astype(float)
        likeness = a[poses(THUMBNAIL)] @ b
        return RELATIONS[1 if likeness.argmax() == 0 else 2]


def find_copies(seen: Survey, correlation: float) -> Copies:
    """Near-blank scans are nobody's copies. Nor are slices that are merely like others of their volume."""
    shown = unit_vectors(seen.thumbnails)[1]
    _, first, kind = np.unique(seen.digests[shown], return_index=True, return_inverse=True)
    identical = np.arange(len(seen.scans))
    identical[shown] = shown[first[kind]]
    original = find_originals(seen.thumbnails, correlation)
    source = np.array([id(scan.source) if scan.in_volume else -row for row, scan in enumerate(seen.scans)])
    in_several = np.isin(original, original[source != source[original]])
    return Copies(seen, identical, components(np.where(in_several, original, identical), identical))


def accuracy(guess: Callable, inputs: np.ndarray, labels: np.ndarray, fold: np.ndarray) -> float:
    """Of `guess(training inputs, training labels, test inputs)`, over the folds from 1."""
    tests = [fold == k for k in np.unique(fold[fold > 0])]
    right = [guess(inputs[~test], labels[~test], inputs[test]) == labels[test] for test in tests]
    return float(np.concatenate(right).mean())


def by_commonest_class(_: np.ndarray, labels: np.ndarray, tested: np.ndarray) -> np.ndarray:
    return np.full(len(tested), np.bincount(labels).argmax())


def by_size(sizes: np.ndarray, labels: np.ndarray, tested: np.ndarray) -> np.ndarray:
    """The commonest class among the training scans of the nearest size."""
    known, kind = np.unique(sizes, axis=0, return_inverse=True)
    votes = np.zeros((len(known), labels.max() + 1))
    np.add.at(votes, (kind, labels), 1)
    return KNN(k=1).fit(known, votes.argmax(axis=1)).predict(tested)


def by_thumbnail(thumbnails: np.ndarray, labels: np.ndarray, tested: np.ndarray) -> np.ndarray:
    """The class of the nearest training thumbnail."""
    return KNN(k=1).fit(thumbnails.reshape(len(labels), -1), labels).predict(tested.reshape(len(tested), -1))
