"""The inputs and conventions of the GLCM and its features.

scratchnet/check/recipe.py explains the names `d`, `a` and `op`.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from scratchnet.check.recipe import Arguments, Convention, Op, switch
from scratchnet.check.recipes.images import by_name, feature


def offsets_of(a: Arguments) -> list[Any]:
    usual = [(0, 1), (1, 1), (1, 0), (1, -1)] if a["convention"] == "haralick" else [(0, 1)]
    return usual if a["offsets"] is None else np.reshape(a["offsets"], (-1, 2)).tolist()


def _offsets(name: str, meaning: str, change: Callable[[int, int], tuple[int, int]]) -> Convention:
    return Convention(name, meaning, lambda op, a: op(a | {"offsets": [change(*o) for o in offsets_of(a)]}))


def _euclidean(r: int, c: int) -> tuple[int, int]:
    shrink = max(abs(r), abs(c)) / (math.hypot(r, c) or 1)
    return round(r * shrink), round(c * shrink)


def _own_range(op: Op, a: Arguments) -> Any:
    low, high = float(a["image"].min()), float(a["image"].max())
    return op(a | {"value_range": (low, high if high > low else low + 1)})


PAIRS = [
    _offsets("direction: clockwise", "Angles turn clockwise, so 45° points down.", lambda r, c: (-r, c)),
    _offsets("direction: (x, y)", "An offset names the column first.", lambda r, c: (c, r)),
    _offsets("direction: reversed", "The neighbour indexes the matrix's rows.", lambda r, c: (-r, -c)),
    _offsets("distance: Euclidean", "A diagonal at distance 2 is rounded to (1, 1).", _euclidean),
    *switch(
        "symmetric",
        ("pairs: symmetric", "Each pair counts in both directions."),
        ("pairs: one way", "Each pair counts in one direction."),
    ),
    Convention("levels: own range", "The levels span the image's lowest to highest pixel.", _own_range),
]
MATRIX = [
    Convention(
        "axes: levels first", "The matrices are (levels, levels, offsets).", layout={"value": (1, 2, 0)}
    ),
    Convention(
        "normalised", "Each matrix sums to 1.", lambda op, a: (P := op(a)) / P.sum((1, 2), keepdims=True)
    ),
    *PAIRS,
]


def _formula(name: str, meaning: str, ending: str, value: Callable[[Op, Arguments, Any], Any]) -> Convention:
    """`value(op, a, ours)` replaces each feature whose name ends in `ending`."""

    def rewrite(op: Op, a: Arguments) -> Any:
        if not a["average"] or len(offsets_of(a)) == 1:
            return {k: value(op, a, v) if k.endswith(ending) else v for k, v in op(a).items()}
        each = [rewrite(op, a | {"offsets": [offset]}) for offset in offsets_of(a)]
        return {k: np.mean([features[k] for features in each]) for k in each[0]}

    return Convention(name, meaning, rewrite)


def _extended(name: str) -> Callable[[Op, Arguments, Any], Any]:
    """That feature of the same matrix, from the set that has every formula."""

    def value(op: Op, a: Arguments, ours: Any) -> Any:
        levels = a["levels"] or 256
        same = {"levels": levels, "value_range": (0, levels)} if a["convention"] == "skimage" else {}
        return op(a | same | {"convention": "extended"})[name]

    return value


def _root_energy(op: Op, a: Arguments, ours: Any) -> Any:
    return ours if a["convention"] == "skimage" else np.sqrt(ours)


def _in_base(base: float) -> Callable[[Op, Arguments, Any], Any]:
    """Our entropies are in bits for Haralick's set, and otherwise in nats."""
    return lambda op, a, ours: ours * math.log(2 if a["convention"] == "haralick" else math.e, base)


def _variance_of_probabilities(op: Op, a: Arguments) -> Any:
    """The variance of the shares of each |i - j|. They cannot be had from our features, so are counted."""
    image, variances = a["image"].astype(int), []
    if a["convention"] != "haralick" or a["image"].dtype != np.uint8 or a["levels"] or not a["average"]:
        return op(a)
    for r, c in offsets_of(a):
        first = image[max(-r, 0) : len(image) - max(r, 0), max(-c, 0) : image.shape[1] - max(c, 0)]
        second = image[max(r, 0) : len(image) - max(-r, 0), max(c, 0) : image.shape[1] - max(-c, 0)]
        shares = np.bincount(abs(first - second).ravel(), minlength=image.max() + 1) / first.size
        variances.append(np.var(shares))
    return op(a) | {"difference_variance": np.mean(variances)}


def _undefined_if_one_level(op: Op, a: Arguments) -> Any:
    """These divide by a spread, and our correlation is exactly 1 where there is none."""
    is_flat = np.any(op(a | {"average": False})["correlation"] == 1)
    divided = ("correlation", "information_correlation", "kurtosis", "skewness")
    return {k: np.ma.masked_array(v, is_flat and k.startswith(divided)) for k, v in op(a).items()}


FORMULAS = [
    *PAIRS,
    _formula("energy: root", "Energy is √Σ p².", "energy", _root_energy),
    _formula("energy: no root", "Energy is Σ p².", "energy", _extended("energy")),
    _formula(
        "homogeneity: squared",
        "Homogeneity is Σ p / (1 + (i − j)²).",
        "homogeneity",
        _extended("inverse_difference_moment"),
    ),
    _formula(
        "homogeneity: absolute",
        "Homogeneity is Σ p / (1 + abs(i − j)).",
        "homogeneity",
        _extended("homogeneity"),
    ),
    _formula("logs: base 2", "Entropies are in bits.", "entropy", _in_base(2)),
    _formula("logs: natural", "Entropies are in nats.", "entropy", _in_base(math.e)),
    Convention(
        "difference variance of p",
        "It is the variance of the probabilities, not of abs(i − j).",
        _variance_of_probabilities,
    ),
    Convention(
        "one level",
        "Where a side of the pairs has one level, correlation and its kin are 0 or NaN.",
        _undefined_if_one_level,
    ),
]


def _pair_side(a: Arguments) -> int:
    return np.abs(offsets_of(a)).max() + 2


def _glcm_terms(a: Arguments) -> int:
    """A feature sums over the pixels or over the matrix."""
    levels = a["levels"] or (256 if a["convention"] in ("haralick", "skimage") else 8)
    return max(a["image"].size, levels**2)


FEATURES = {
    "glcm_matrix": feature(_pair_side, conventions=MATRIX),
    "glcm_features": feature(
        _pair_side, conventions=FORMULAS, call=by_name("glcm_feature_names"), terms=_glcm_terms
    ),
}
