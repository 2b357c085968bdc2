"""Exact nearest neighbours by a k-d tree (Bentley), for many rows of few features.

Each node holds the rows of a box, and is cut across the middle of the box's longest side. No row of a box is
nearer than the box itself, so a search skips every box that lies beyond the kth nearest row found so far.
With many features hardly any box does.
"""

from typing import NamedTuple

import numpy as np

from scratchnet.classic.cart import partition
from scratchnet.classic.shortlist import TIE, offer, powered_distance
from scratchnet.kernels import jit
from scratchnet.kernels.threads import blocks, in_threads

LEAF = 32  # the most rows in a leaf, unless they are all the same point


class Boxes(NamedTuple):
    """Node n holds the rows members[start[n] : end[n]]. `left` names its children, as in cart.py."""

    members: np.ndarray
    start: np.ndarray
    end: np.ndarray
    left: np.ndarray
    low: np.ndarray  # (nodes, features): the box's corners
    high: np.ndarray


def pays(rows: np.ndarray, queries: np.ndarray, k: int) -> bool:
    """Whether the search will repay building the tree, and skip most of it."""
    count, features = rows.shape
    return len(queries) >= 256 and features <= 8 and count >= (16 + k) * 3**features + 1024


def search(rows: np.ndarray, queries: np.ndarray, p: float, powers: np.ndarray, indices: np.ndarray) -> None:
    """Fill each query's list of the nearest rows, as shortlist.py keeps it."""
    n, features = rows.shape
    start, end, left = np.zeros((3, 2 * n), np.int64)
    low, high = np.empty((2, 2 * n, features))
    boxes = Boxes(np.arange(n, dtype=np.uint32), start, end, left, low, high)
    nodes = _build(rows, boxes, np.empty(n, np.uint32))
    in_order = rows.take(boxes.members, axis=0)  # a leaf's rows side by side

    def search_block(part: slice) -> None:
        stack, bounds, corner = np.empty(nodes, np.int64), np.empty(nodes), np.empty(features)
        _search(in_order, boxes, queries[part], p, powers[part], indices[part], stack, bounds, corner)

    in_threads(search_block, blocks(len(queries), 256), work=300 * powers.size)


@jit(_nrt=False)
def _build(rows: np.ndarray, boxes: Boxes, spare: np.ndarray) -> int:
    members, start, end, left, low, high = boxes
    node, nodes, end[0] = 0, 1, len(rows)
    while node < nodes:
        own, longest = members[start[node] : end[node]], 0
        for c in range(rows.shape[1]):
            least, most = np.inf, -np.inf
            for row in own:
                least, most = min(least, rows[row, c]), max(most, rows[row, c])
            low[node, c], high[node, c] = least, most
            if most - least > high[node, longest] - low[node, longest]:
                longest = c
        if len(own) > LEAF:
            middle = low[node, longest] / 2 + high[node, longest] / 2
            cut = start[node] + partition(own, rows, longest, middle, spare)
            if start[node] < cut < end[node]:
                start[nodes], end[nodes], start[nodes + 1], end[nodes + 1] = start[node], cut, cut, end[node]
                left[node], nodes = nodes, nodes + 2
        node += 1
    return nodes


@jit(_nrt=False)
def _search(
    rows: np.ndarray, boxes: Boxes, queries: np.ndarray, p: float, powers: np.ndarray, indices: np.ndarray,
    stack: np.ndarray, bounds: np.ndarray, corner: np.ndarray,
) -> None:  # fmt: skip
    """`stack` holds the nodes still to visit, the nearer child on top, and `bounds` their distances^p."""
    for i in range(len(queries)):
        query, last, waiting = queries[i], np.inf, 1
        stack[0], bounds[0] = 0, 0.0
        while waiting > 0:
            waiting -= 1
            node = stack[waiting]
            child = boxes.left[node]
            if bounds[waiting] > last * TIE:
                continue
            if child > 0:
                a, b = _to_box(query, boxes, child, p, corner), _to_box(query, boxes, child + 1, p, corner)
                stack[waiting], stack[waiting + 1] = child + (a <= b), child + (a > b)
                bounds[waiting], bounds[waiting + 1] = max(a, b), min(a, b)
                waiting += 2
                continue
            for j in range(boxes.start[node], boxes.end[node]):
                power = powered_distance(query, rows[j], p)
                if power <= last * TIE:
                    last = offer(power, boxes.members[j], powers[i], indices[i])


@jit(_nrt=False, forceinline=True)
def _to_box(query: np.ndarray, boxes: Boxes, node: int, p: float, nearest_point: np.ndarray) -> float:
    for c in range(len(query)):
        nearest_point[c] = min(max(query[c], boxes.low[node, c]), boxes.high[node, c])
    return powered_distance(query, nearest_point, p)
