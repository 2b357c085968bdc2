"""Boosting: small trees in turn, each with more weight on the rows that those before it got wrong."""

import math
from collections.abc import Callable, Iterator
from typing import ClassVar

import numpy as np

from scratchnet.arguments import one_of, positive_number, whole_number
from scratchnet.classic.cart import Grower, Limits, Tree, add_leaf_shares
from scratchnet.classic.trees import Trees

PERFECT = 1e-10  # an error below this counts as this, so that a tree's weight stays finite
LIGHTEST = 1e-100  # the least weight of a row, so that its square does not underflow

Round = tuple[Tree, float, float]  # a tree, its error e and its weight α


class Boosting(Trees):
    """Keeps the trees that beat guessing. `errors_` holds their errors e, and `tree_weights_` their α."""

    learned: ClassVar = Trees.learned | {"errors_": "float trees"}
    n_estimators: int
    learning_rate: float
    max_splits: int
    seed: int

    def _fit(self, rows: np.ndarray, classes: np.ndarray, groups: np.ndarray) -> None:
        grower = Grower(rows, classes, Limits(rows.shape[1], splits=int(self.max_splits)))
        rng = np.random.default_rng(self.seed)
        rounds = list(self._rounds(grower, rng)) if len(self.classes_) > 1 else []
        if not rounds:  # no tree beats guessing, so one plain tree gives what there is to know
            rounds = [(grower.grow(np.ones(len(rows)), rng), 1 - 1 / len(self.classes_), 1.0)]
        trees, errors, weights = zip(*rounds, strict=True)
        self._keep(trees, weights)
        self.errors_ = np.array(errors)

    def _rounds(self, grower: Grower, rng: np.random.Generator) -> Iterator[Round]:
        raise NotImplementedError

    def _samme(self, grower: Grower, rng: np.random.Generator) -> Iterator[Round]:
        """Each tree names one of the K classes, and is wrong on rows of total weight e. Then

            α = rate · (ln((1 - e) / e) + ln(K - 1)),

        and the weights of those rows grow by the factor exp(α). With two classes this is AdaBoost.M1.
        """
        y, K = grower.classes, grower.class_count
        log_w = np.zeros(len(y))
        for _ in range(self.n_estimators):
            w = _normalised(log_w)
            tree = grower.grow(w, rng)
            tree = tree._replace(shares=np.eye(K)[tree.shares.argmax(axis=1)])
            wrong = _leaf_shares(tree, grower.rows).argmax(axis=1) != y
            e = max(w[wrong].sum(), PERFECT)
            if e >= 1 - 1 / K - PERFECT:
                return
            alpha = self.learning_rate * math.log((1 - e) / e * (K - 1))
            yield tree, e, alpha
            if e == PERFECT:
                return
            log_w += alpha * wrong

    def _m2(self, grower: Grower, grow: Callable[[np.ndarray], Tree]) -> Iterator[Round]:
        """AdaBoost.M2 weighs each row and wrong class k by a d. Leaf shares h have the pseudo-loss

            e = ½ Σ d (1 - h(x, y) + h(x, k)),    and    α = rate · ½ ln((1 - e) / e).

        Each d then shrinks by the factor exp(-α (h(x, y) - h(x, k))), and the next tree sees each row's sum.
        """
        true = np.eye(grower.class_count, dtype=bool)[grower.classes]
        log_d = np.where(true, -np.inf, 0.0)
        for _ in range(self.n_estimators):
            d = _normalised(log_d)
            tree = grow(d.sum(axis=1))
            h = _leaf_shares(tree, grower.rows)
            lead = h[true][:, None] - h
            e = max((d * (1 - lead)).sum() / 2, PERFECT)
            if e >= 0.5 - PERFECT:
                continue
            alpha = self.learning_rate * math.log((1 - e) / e) / 2
            yield tree, e, alpha
            if e == PERFECT:
                return
            log_d -= alpha * lead

    def _check_settings(self) -> None:
        whole_number("n_estimators", self.n_estimators, 1)
        if positive_number("learning_rate", self.learning_rate) > 1e6:  # the weights must stay finite
            raise ValueError(f"learning_rate must be at most 1e6, not {self.learning_rate}")
        whole_number("max_splits", self.max_splits, 1)
        whole_number("seed", self.seed, 0)


class AdaBoost(Boosting):
    """AdaBoost (Freund and Schapire) on trees of at most `max_splits` splits.

    `algorithm` is "SAMME", as in scikit-learn, or "M2", as in MATLAB. For two classes both libraries use M1.
    """

    def __init__(
        self,
        n_estimators: int = 50,
        learning_rate: float = 1.0,
        max_splits: int = 1,
        algorithm: str = "SAMME",
        seed: int = 0,
    ) -> None:
        self.n_estimators, self.learning_rate, self.max_splits = n_estimators, learning_rate, max_splits
        self.algorithm, self.seed = algorithm, seed

    def _rounds(self, grower: Grower, rng: np.random.Generator) -> Iterator[Round]:
        if self.algorithm == "SAMME" or grower.class_count == 2:
            return self._samme(grower, rng)
        return self._m2(grower, lambda weights: grower.grow(weights, rng))

    def _check_settings(self) -> None:
        super()._check_settings()
        one_of("algorithm", self.algorithm, ("SAMME", "M2"))


class RUSBoost(Boosting):
    """AdaBoost.M2 with random undersampling (Seiffert and others), for classes of unequal size.

    Each tree grows on as many rows of every class as the smallest class has. They are drawn with replacement,
    in proportion to their weights, and the tree is then judged on all rows.
    """

    def __init__(
        self, n_estimators: int = 50, learning_rate: float = 1.0, max_splits: int = 1, seed: int = 0
    ) -> None:
        self.n_estimators, self.learning_rate = n_estimators, learning_rate
        self.max_splits, self.seed = max_splits, seed

    def _rounds(self, grower: Grower, rng: np.random.Generator) -> Iterator[Round]:
        members = [np.flatnonzero(grower.classes == k) for k in range(grower.class_count)]
        smallest = min(map(len, members))

        def grow(weights: np.ndarray) -> Tree:
            drawn = [rng.choice(own, smallest, p=weights[own] / weights[own].sum()) for own in members]
            return grower.grow(np.bincount(np.concatenate(drawn), minlength=len(weights)), rng)

        return self._m2(grower, grow)


def _normalised(log_weights: np.ndarray) -> np.ndarray:
    weights = np.maximum(np.exp(log_weights - log_weights.max()), LIGHTEST)
    return weights / weights.sum()


def _leaf_shares(tree: Tree, rows: np.ndarray) -> np.ndarray:
    shares = np.zeros((len(rows), tree.shares.shape[1]))
    add_leaf_shares(tree, 0, 1.0, rows, shares)
    return shares
