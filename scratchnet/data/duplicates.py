"""Which scans show the same picture, though it was saved again, resized, turned or mirrored.

Scans are compared by thumbnails with mean 0 and length 1, for which |a - b|^2 = 2 - 2 correlation(a, b).
"""

import numpy as np

from scratchnet.data.prepare import THUMBNAIL
from scratchnet.kernels import jit

DUPLICATE = 0.999  # the correlation from which two thumbnails show one picture, saved twice
RESIZED = 0.995  # the same, if one may have been blurred by resizing. Other patients stay below 0.98.
BLANK = 5  # a thumbnail whose standard deviation is lower, of 255, shows too little to compare
SPECK = 40  # so does one that fills fewer of its 1024 pixels: the top of any two heads is the same dot


def find_originals(thumbnails: np.ndarray, correlation: float) -> np.ndarray:
    """For each scan, the first one that shows the same picture: itself, unless it is a duplicate."""
    vectors, shown = unit_vectors(thumbnails)
    original = np.arange(len(thumbnails))
    original[shown] = shown[find_duplicates(vectors, correlation)]
    return original


def unit_vectors(thumbnails: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The thumbnails that are not near blank, with mean 0 and length 1, and which scans they belong to."""
    vectors = thumbnails.reshape(len(thumbnails), THUMBNAIL**2).astype(np.float32)
    vectors -= vectors.mean(axis=1, keepdims=True)
    length = np.sqrt(np.vecdot(vectors, vectors))
    vectors /= np.maximum(length, 1)[:, None]
    peakedness = np.einsum("ij,ij,ij,ij->i", *[vectors] * 4)  # 1 / m, if m pixels are equally bright
    shown = np.flatnonzero((length >= BLANK * THUMBNAIL) & (peakedness * SPECK <= 1))
    return (vectors if len(shown) == len(vectors) else vectors[shown]), shown


def poses(side: int) -> np.ndarray:
    """(8, side^2): the order of a square's pixels after each quarter turn, as it is and mirrored."""
    square = np.arange(side**2).reshape(side, side)
    return np.array(
        [np.rot90(face, turns).ravel() for face in (square, square[:, ::-1]) for turns in range(4)]
    )


def find_duplicates(vectors: np.ndarray, correlation: float = DUPLICATE) -> np.ndarray:
    """For each unit thumbnail, the first one that shows the same picture, in any of the eight poses.

    Few pairs need comparing in full, because none of these steps lengthens a distance:
    1. Taking the means of 4 x 4 blocks, which is a projection.
    2. Sorting the corner, the edge and the centre blocks, each among themselves. No pose changes the result.
    3. Keeping one of those numbers. In its order, each thumbnail meets only its neighbours.
    """
    if len(vectors) == 0:
        return np.arange(0)
    side = THUMBNAIL // 4
    blocks = np.repeat(np.eye(4, dtype=np.float32), side, axis=0)
    coarse = vectors @ np.kron(blocks, blocks) / side  # (N, 16), along orthonormal directions
    kind = poses(4).min(axis=0)  # blocks that trade places are of a kind
    poseless = np.hstack([np.sort(coarse[:, kind == k], axis=1) for k in np.unique(kind)])
    key = poseless[:, poseless.var(axis=0).argmax()]
    order = np.argsort(key)
    levels = key[order], np.ascontiguousarray(poseless[order]), coarse[order].take(poses(4), axis=1)
    parent = np.arange(len(vectors))
    _join_close_pairs(*levels, vectors, order, poses(THUMBNAIL), 2 - 2 * correlation, parent)
    return components(parent, parent)


@jit
def _join_close_pairs(
    key: np.ndarray,  # (N,) ascending
    poseless: np.ndarray,  # (N, 16)
    coarse: np.ndarray,  # (N, 8, 16)
    vectors: np.ndarray,  # (N, 1024); row order[i] belongs to row i of the three above
    order: np.ndarray,
    pixels: np.ndarray,  # (8, 1024)
    limit: float,
    parent: np.ndarray,
) -> None:
    posed = np.empty(pixels.shape, np.float32)
    for i in range(len(order)):
        for pose in range(8):
            for c in range(pixels.shape[1]):
                posed[pose, c] = vectors[order[i], pixels[pose, c]]
        blocks, upright = coarse[i], coarse[:, 0]
        for j in range(i + 1, len(order)):
            if (key[j] - key[i]) ** 2 > limit:
                break
            if _squared_distance(poseless, i, poseless, j) > limit:
                continue
            a, b = _root(parent, order[i]), _root(parent, order[j])
            for pose in range(8 if a != b else 0):
                if (
                    _squared_distance(blocks, pose, upright, j) <= limit
                    and _squared_distance(posed, pose, vectors, order[j]) <= limit
                ):
                    parent[max(a, b)] = min(a, b)
                    break


@jit(reorder=True)
def _squared_distance(x: np.ndarray, i: int, y: np.ndarray, j: int) -> np.float32:
    total = np.float32(0)
    for c in range(x.shape[1]):
        difference = x[i, c] - y[j, c]
        total += difference * difference
    return total


@jit
def _root(parent: np.ndarray, i: int) -> int:
    """The first member of i's set. A set is a tree, and the walk to its root halves the path."""
    while parent[i] != i:
        parent[i] = parent[parent[i]]
        i = parent[i]
    return i


def components(parent: np.ndarray, partner: np.ndarray) -> np.ndarray:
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
