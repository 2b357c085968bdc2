"""The best split of a tree's node, by Gini impurity.

A node whose classes have the weights wₖ, in all W, has the impurity W (1 - Σ (wₖ / W)²) = W - Σ wₖ² / W. Call
Σ wₖ² / W its purity. A split leaves the total weight as it is, so its gain is

    purity(left) + purity(right) - purity(node).

With the rows in the order of one feature, a pass from each end gives the purities on both sides of every cut.
Only that order matters, so values are replaced once by their ranks, which sort faster than floats do.
"""

from typing import NamedTuple

import numpy as np

from scratchnet.kernels import jit

TIE = 1 + 1e-12  # purities within this ratio differ only by rounding
FEW = 64  # up to this many rows, comparing all pairs sorts faster than radix sort


class Scratch(NamedTuple):
    """Working memory. The first three have an entry for each row of the node, in the node's order."""

    ranks: np.ndarray
    classes: np.ndarray
    weights: np.ndarray
    order: np.ndarray  # positions in the node, by rising rank
    spare: np.ndarray
    piles: np.ndarray  # for radix sort
    purities: np.ndarray
    totals: np.ndarray  # a weight for each class

    @staticmethod
    def of(rows: int, classes: int) -> "Scratch":
        ranks, row_classes, order, spare = np.empty((4, rows), np.uint32)
        (weights, purities), piles = np.empty((2, rows)), np.empty(257, np.uint32)
        return Scratch(ranks, row_classes, weights, order, spare, piles, purities, np.empty(classes))


def ranks_of(rows: np.ndarray) -> np.ndarray:
    """(features, rows): how many distinct values of its feature lie below each value."""
    columns = np.ascontiguousarray(rows.T)
    ranks = np.empty(columns.shape, np.uint32)
    _number(columns, np.argsort(columns, axis=1), ranks)
    return ranks


@jit
def _number(columns: np.ndarray, order: np.ndarray, ranks: np.ndarray) -> None:
    for f in range(len(columns)):
        rank, previous = 0, columns[f, order[f, 0]]
        for row in order[f]:
            rank += columns[f, row] > previous
            ranks[f, row], previous = rank, columns[f, row]


@jit(_nrt=False)
def best_cut(
    column: np.ndarray, members: np.ndarray, least: int, to_beat: float, s: Scratch
) -> tuple[float, int]:
    """The highest purity of two sides of at least `least` rows, and how many of `s.order` go left.

    That count is 0 if no cut beats `to_beat`, and -1 if the feature is constant. The lowest cut wins a tie.
    """
    m = len(members)
    lowest, highest = column[members[0]], column[members[0]]
    for k in range(m):
        s.ranks[k] = column[members[k]]
        lowest, highest = min(lowest, s.ranks[k]), max(highest, s.ranks[k])
    if lowest == highest:
        return to_beat, -1
    if m <= FEW and highest < 2**32 // FEW:
        _sort_by_counting(s.ranks[:m], s.order, s.spare)
    else:
        _radix_sort(s.ranks[:m], highest, s.order, s.spare, s.piles)

    s.totals[:] = 0
    squares = W = 0.0
    for k in range(m - 1, 0, -1):
        squares, W = _add_row(s.order[k], squares, W, s)
        s.purities[k] = squares / W  # of the rows from k on

    s.totals[:] = 0
    squares = W = 0.0
    left = 0
    for k in range(1, m - least + 1):
        squares, W = _add_row(s.order[k - 1], squares, W, s)
        purity = squares / W + s.purities[k]
        if purity > to_beat * TIE and k >= least and s.ranks[s.order[k - 1]] < s.ranks[s.order[k]]:
            to_beat, left = purity, k
    return to_beat, left


@jit(_nrt=False, forceinline=True)
def _add_row(position: int, squares: float, W: float, s: Scratch) -> tuple[float, float]:
    """Σ wₖ² and W after one more row, by (wₖ + w)² = wₖ² + w (2 wₖ + w)."""
    w, k = s.weights[position], s.classes[position]
    w_k = s.totals[k]
    s.totals[k] = w_k + w
    return squares + w * (2 * w_k + w), W + w


@jit(_nrt=False)
def _sort_by_counting(ranks: np.ndarray, order: np.ndarray, keys: np.ndarray) -> None:
    """A row's place is the number of rows with a lower key. That is counted in vectors, without a branch."""
    m = len(ranks)
    for i in range(m):
        keys[i] = ranks[i] * FEW + i  # no two are equal
    for i in range(m):
        place, key = np.int32(0), keys[i]
        for j in range(m):
            place = np.int32(place + (keys[j] < key))
        order[place] = i


@jit(_nrt=False)
def _radix_sort(
    ranks: np.ndarray, highest: int, order: np.ndarray, spare: np.ndarray, starts: np.ndarray
) -> None:
    """Deal the rows into 256 piles by their rank's lowest byte, gather them, and go on to the next byte."""
    m, shift = len(ranks), 0
    for k in range(m):
        order[k] = k
    while highest >> shift:
        starts[:] = 0
        for k in range(m):
            starts[((ranks[k] >> shift) & 255) + 1] += 1
            spare[k] = order[k]
        for pile in range(256):
            starts[pile + 1] += starts[pile]
        for k in range(m):
            pile = (ranks[spare[k]] >> shift) & 255
            order[starts[pile]] = spare[k]
            starts[pile] += 1
        shift += 8
