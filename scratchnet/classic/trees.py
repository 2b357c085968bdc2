"""The decision tree and the random forest. How a tree grows is in cart.py."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from scratchnet.arguments import whole_number
from scratchnet.classic.cart import NO_LIMIT, Grower, Limits, Tree, add_leaf_shares, with_merged_leaves
from scratchnet.classic.estimator import Classifier
from scratchnet.classic.saving import require_indices, require_positive
from scratchnet.classic.settings import feature_count, flag
from scratchnet.kernels.threads import blocks, in_threads


class Trees(Classifier):
    """The weighted mean, over some trees, of the class shares in the leaf that a row reaches.

    The nodes of all trees stand in one table (see cart.py), in which tree t starts at roots_[t].
    """

    any_scale = True
    learned: ClassVar = {
        "feature_": "int nodes",
        "threshold_": "float nodes",
        "left_": "int nodes",
        "size_": "int nodes",
        "gain_": "float nodes",
        "shares_": "float nodes classes",
        "roots_": "int trees",
        "tree_weights_": "float trees",
    }

    def _keep(self, trees: Sequence[Tree], weights: ArrayLike) -> None:
        lengths = [len(tree.left) for tree in trees]
        self.roots_, self.tree_weights_ = np.cumsum([0, *lengths[:-1]]), np.array(weights, np.float64)
        columns = map(np.concatenate, zip(*trees, strict=True))
        self.feature_, self.threshold_, left, self.size_, self.gain_, self.shares_ = columns
        self.left_ = np.where(left > 0, left + np.repeat(self.roots_, lengths), 0)

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        rows = self._new_rows(X)
        table = Tree(self.feature_, self.threshold_, self.left_, self.size_, self.gain_, self.shares_)
        votes = np.zeros((len(rows), len(self.classes_)))

        def vote(part: slice) -> None:
            for root, weight in zip(self.roots_, self.tree_weights_, strict=True):
                add_leaf_shares(table, root, weight, rows[part], votes[part])

        in_threads(vote, blocks(len(rows), 2048), work=50 * len(rows) * len(self.roots_))
        return votes / votes.sum(axis=1, keepdims=True)

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each feature's share of the impurity that a tree's splits remove, averaged over the trees."""
        self._require_fitted()
        tree_of_node = np.searchsorted(self.roots_, np.arange(len(self.gain_)), side="right") - 1
        removed = np.bincount(tree_of_node, self.gain_)
        share = self.gain_ * (self.tree_weights_ / np.where(removed > 0, removed, 1))[tree_of_node]
        importances = np.bincount(self.feature_, share, self.n_features_in_)
        return importances / (importances.sum() or 1)

    def _check_state(self) -> None:
        nodes = len(self.left_)
        require_indices("feature_", self.feature_, self.n_features_in_)
        require_indices("roots_", self.roots_, nodes)
        require_positive("tree_weights_", self.tree_weights_)
        if ((self.left_ != 0) & ((self.left_ <= np.arange(nodes)) | (self.left_ >= nodes - 1))).any():
            raise ValueError("left_ must name children that come after their parent, and within the table")
        if (self.shares_ < 0).any() or not np.allclose(self.shares_.sum(axis=1), 1):
            raise ValueError("shares_ must hold probabilities")


class DecisionTree(Trees):
    """CART: split the rows at the cut of one feature that lowers Gini impurity most, and so on in each part.

        max_depth, max_splits   None sets no limit. A level that would pass max_splits keeps its best splits.
        min_samples_split       the fewest rows in a node that is split
        min_samples_leaf        the fewest rows in a leaf
        max_features            how many features, drawn anew for each split, it may choose from
        merge_leaves            undo splits into two leaves that name the same class, as MATLAB does

    A cut lies midway between two values. Of equally good cuts the lowest wins, and of equally good features
    the first in an order drawn from `seed`. The order of the rows plays no part.
    """

    def __init__(
        self,
        max_depth: int | None = None,
        max_splits: int | None = None,
        min_samples_split: int = 2,
        min_samples_leaf: int = 1,
        max_features: float | str | None = None,
        merge_leaves: bool = False,
        seed: int = 0,
    ) -> None:
        self.max_depth, self.max_splits, self.max_features = max_depth, max_splits, max_features
        self.min_samples_split, self.min_samples_leaf = min_samples_split, min_samples_leaf
        self.merge_leaves, self.seed = merge_leaves, seed

    def _fit(self, rows: np.ndarray, classes: np.ndarray, groups: np.ndarray) -> None:
        grower = Grower(rows, classes, _limits(self, rows.shape[1]))
        tree = grower.grow(np.ones(len(rows)), np.random.default_rng(self.seed))
        self._keep([with_merged_leaves(tree) if self.merge_leaves else tree], [1])

    def _check_settings(self) -> None:
        flag("merge_leaves", self.merge_leaves)
        whole_number("seed", self.seed, 0)


class RandomForest(Trees):
    """Breiman's forest: the mean of many deep trees, which err in different ways.

    Each tree grows on n rows drawn with replacement (if `bootstrap`), and each split chooses among a few
    features drawn at random. The other settings are those of `DecisionTree`.
    """

    def __init__(
        self,
        n_estimators: int = 100,
        max_depth: int | None = None,
        max_splits: int | None = None,
        min_samples_split: int = 2,
        min_samples_leaf: int = 1,
        max_features: float | str | None = "sqrt",
        bootstrap: bool = True,
        seed: int = 0,
    ) -> None:
        self.n_estimators, self.bootstrap, self.seed = n_estimators, bootstrap, seed
        self.max_depth, self.max_splits, self.max_features = max_depth, max_splits, max_features
        self.min_samples_split, self.min_samples_leaf = min_samples_split, min_samples_leaf

    def _fit(self, rows: np.ndarray, classes: np.ndarray, groups: np.ndarray) -> None:
        n, grower = len(rows), Grower(rows, classes, _limits(self, rows.shape[1]))

        def grow(number: int) -> Tree:
            rng = np.random.default_rng([self.seed, number])  # its own stream, whichever thread grows it
            draws = np.bincount(rng.integers(0, n, n), minlength=n) if self.bootstrap else np.ones(n)
            return grower.grow(draws, rng)

        work = 50 * n * grower.limits.features * self.n_estimators
        self._keep(in_threads(grow, range(self.n_estimators), work), np.ones(self.n_estimators))

    def _check_settings(self) -> None:
        whole_number("n_estimators", self.n_estimators, 1)
        flag("bootstrap", self.bootstrap)
        whole_number("seed", self.seed, 0)


def _limits(model: DecisionTree | RandomForest, features: int) -> Limits:
    return Limits(
        feature_count(model.max_features, features),
        NO_LIMIT if model.max_depth is None else whole_number("max_depth", model.max_depth, 1),
        NO_LIMIT if model.max_splits is None else whole_number("max_splits", model.max_splits, 1),
        whole_number("min_samples_split", model.min_samples_split, 2),
        whole_number("min_samples_leaf", model.min_samples_leaf, 1),
    )
