"""Growing a classification tree (CART, by Breiman and others), and sending rows down it.

A tree is a table with a row for each node, level by level. A row x at node n goes on to node left[n] if
x[feature[n]] ≤ threshold[n], and to left[n] + 1 if not. A leaf's `left` is 0.
"""

from typing import NamedTuple

import numpy as np

from scratchnet.classic.splitting import Scratch, best_cut, ranks_of
from scratchnet.kernels import jit
from scratchnet.kernels.threads import stop_if_abandoned

NO_LIMIT = 1 << 62
VALUES_PER_CALL = 1 << 23  # that `_grow` examines before it returns to Python, which can notice Ctrl-C


class Tree(NamedTuple):
    feature: np.ndarray
    threshold: np.ndarray
    left: np.ndarray
    size: np.ndarray  # the training rows that reached the node
    gain: np.ndarray  # the impurity that its split removed
    shares: np.ndarray  # (nodes, classes): each class's share of its weight


class Limits(NamedTuple):
    features: int  # that a split may choose from
    depth: int = NO_LIMIT
    splits: int = NO_LIMIT
    rows_to_split: int = 2
    rows_in_leaf: int = 1


class Data(NamedTuple):
    X: np.ndarray
    ranks: np.ndarray
    classes: np.ndarray
    weights: np.ndarray


class Grower:
    """A training set, ranked once for all the trees that will grow on it."""

    def __init__(self, rows: np.ndarray, classes: np.ndarray, limits: Limits) -> None:
        self.rows, self.ranks, self.classes = rows, ranks_of(rows), classes
        self.class_count, self.limits = classes.max() + 1, limits

    def grow(self, weights: np.ndarray, rng: np.random.Generator) -> Tree:
        """A tree on the rows whose weight is above 0."""
        members = np.flatnonzero(weights).astype(np.uint32)
        most = 2 * min(len(members) - 1, self.limits.splits) + 1
        feature, left, size = np.zeros((3, most), np.int64)
        tree = Tree(feature, np.zeros(most), left, size, np.zeros(most), np.zeros((most, self.class_count)))
        scratch = Scratch.of(len(members), self.class_count)
        data = Data(self.rows, self.ranks, self.classes, weights.astype(np.float64))
        start, features = np.zeros(most, np.int64), np.arange(self.rows.shape[1])
        levels = 1 + VALUES_PER_CALL // (len(members) * self.limits.features)
        tree.size[0], first, nodes, depth = len(members), 0, 1, 0
        while first < nodes:
            stop_if_abandoned()
            depths = depth, depth + levels
            first, nodes = _grow(
                tree, data, members, start, features, first, nodes, depths, self.limits, rng, scratch
            )
            depth += levels
        return Tree(*(column[:nodes].copy() for column in tree))


@jit
def _grow(
    tree: Tree, data: Data, members: np.ndarray, start: np.ndarray, features: np.ndarray,
    first: int, nodes: int, depths: tuple[int, int], limits: Limits, rng: np.random.Generator, s: Scratch,
) -> tuple[int, int]:  # fmt: skip
    """Split the levels in the range `depths`. The newest level holds the nodes from `first` up to `nodes`.

    Returns those two, as they are afterwards. A node's rows lie side by side in `members`, from start[node].
    As in MATLAB, a level that would pass the limit on splits keeps those that gain most.
    """
    X = data.X
    for depth in range(*depths):
        if first == nodes:
            break
        end, allowed = nodes, 0 if depth >= limits.depth else limits.splits - nodes // 2
        for node in range(first, end):
            own = members[start[node] : start[node] + tree.size[node]]
            purity = _describe(tree.shares[node], data, own, s)
            if allowed > 0 and len(own) >= limits.rows_to_split and purity > 0:
                _find_split(tree, node, purity, data, own, features, limits, rng, s)
        _keep_best(tree.left[first:end], tree.gain[first:end], allowed)
        for node in range(first, end):
            if tree.left[node]:
                own = members[start[node] : start[node] + tree.size[node]]
                on_left = partition(own, X, tree.feature[node], tree.threshold[node], s.spare)
                tree.left[node], tree.size[nodes], tree.size[nodes + 1] = nodes, on_left, len(own) - on_left
                start[nodes], start[nodes + 1] = start[node], start[node] + on_left
                nodes += 2
        first = end
    return first, nodes


@jit(_nrt=False)
def _describe(shares: np.ndarray, data: Data, own: np.ndarray, s: Scratch) -> float:
    """Note the classes and weights of a node's rows. Return its purity, or 0 if there is one class only."""
    classes, weights = data.classes, data.weights
    W, purity, mixed = 0.0, 0.0, False
    for k, row in enumerate(own):
        s.classes[k], s.weights[k] = classes[row], weights[row]
        shares[classes[row]] += weights[row]
        W += weights[row]
        mixed |= classes[row] != classes[own[0]]
    for c in range(len(shares)):
        shares[c] /= W
        purity += W * shares[c] * shares[c]
    return purity if mixed else 0.0


@jit(_nrt=False)
def _find_split(
    tree: Tree, node: int, purity: float, data: Data, own: np.ndarray,
    features: np.ndarray, limits: Limits, rng: np.random.Generator, s: Scratch,
) -> None:  # fmt: skip
    """Try features in random order: as many as the limit says, and more while all were constant."""
    X, best, varied = data.X, 0.0, False
    for tried in range(len(features)):
        if tried >= limits.features and varied:
            break
        drawn = tried + int(rng.random() * (len(features) - tried))
        features[tried], features[drawn] = features[drawn], features[tried]
        f = features[tried]
        best, on_left = best_cut(data.ranks[f], own, limits.rows_in_leaf, best, s)
        varied |= on_left >= 0
        if on_left > 0:
            below, above = X[own[s.order[on_left - 1]], f], X[own[s.order[on_left]], f]
            middle = below / 2 + above / 2
            tree.feature[node], tree.threshold[node] = f, middle if below <= middle < above else below
            tree.gain[node], tree.left[node] = max(best - purity, 0.0), 1  # `_grow` numbers the children


@jit(_nrt=False)
def _keep_best(wanted: np.ndarray, gain: np.ndarray, allowed: int) -> None:
    """Strike out the weakest of a level's wanted splits until only `allowed` are left."""
    count = 0
    for mark in wanted:
        count += mark
    for _ in range(count - allowed):
        weakest = -1
        for k in range(len(wanted)):
            if wanted[k] and (weakest < 0 or gain[k] <= gain[weakest]):
                weakest = k
        wanted[weakest], gain[weakest] = 0, 0


@jit(_nrt=False)
def partition(own: np.ndarray, X: np.ndarray, feature: int, threshold: float, spare: np.ndarray) -> int:
    """Move the rows that go left to the front, and count them."""
    on_left = on_right = 0
    for row in own:
        own[on_left], spare[on_right] = row, row  # both are written and one is kept, which needs no branch
        goes_left = X[row, feature] <= threshold
        on_left, on_right = on_left + goes_left, on_right + 1 - goes_left
    for k in range(on_right):
        own[on_left + k] = spare[k]
    return on_left


def with_merged_leaves(tree: Tree) -> Tree:
    """MATLAB's last step: from the bottom up, undo each split into two leaves that name the same class."""
    left, winner = tree.left.copy(), tree.shares.argmax(axis=1)
    kept = np.ones(len(left), bool)
    for node in np.flatnonzero(left)[::-1]:
        a, b = left[node], left[node] + 1
        if left[a] == left[b] == 0 and winner[a] == winner[b]:
            left[node], kept[a], kept[b] = 0, False, False
    new_number = np.cumsum(kept) - 1
    merged = tree._replace(left=new_number[left], gain=tree.gain * (left > 0))
    return Tree(*(column[kept] for column in merged))


@jit(_nrt=False)
def add_leaf_shares(tree: Tree, root: int, weight: float, X: np.ndarray, votes: np.ndarray) -> None:
    """Add to each row's votes `weight` times the class shares of the leaf that it reaches from `root`."""
    for i in range(len(X)):
        node = root
        while tree.left[node]:
            node = tree.left[node] + (X[i, tree.feature[node]] > tree.threshold[node])
        for c in range(votes.shape[1]):
            votes[i, c] += weight * tree.shares[node, c]
