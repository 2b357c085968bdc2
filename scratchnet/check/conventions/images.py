"""Conventions of image features. `a` holds the arguments, and `op(a)` is our result."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from scratchnet.check.conventions.windows import BORDERS
from scratchnet.check.recipe import Arguments, Convention, Op, switch, with_options

FLAT = Convention(
    "flat image",
    "An image of one grey has a result of its own.",
    leaves_open=lambda a: np.ptp(a["image"]) == 0,
)
DEFINITIONS = [
    with_options(f"definition: {name}", f"All of our convention={name!r}.", convention=name)
    for name in ("matlab", "skimage")
]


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
GLCM = [
    Convention(
        "axes: levels first", "The matrices are (levels, levels, offsets).", layout={"value": (1, 2, 0)}
    ),
    Convention(
        "normalised", "Each matrix sums to 1.", lambda op, a: (P := op(a)) / P.sum((1, 2), keepdims=True)
    ),
    *PAIRS,
]


def _formula(name: str, meaning: str, feature: str, value: Callable[[Op, Arguments, Any], Any]) -> Convention:
    """`value(op, a, ours)` replaces each feature whose name ends in `feature`."""

    def rewrite(op: Op, a: Arguments) -> Any:
        if not a["average"] or len(offsets_of(a)) == 1:
            return {k: value(op, a, v) if k.endswith(feature) else v for k, v in op(a).items()}
        each = [rewrite(op, a | {"offsets": [offset]}) for offset in offsets_of(a)]
        return {k: np.mean([features[k] for features in each]) for k in each[0]}

    return Convention(name, meaning, rewrite)


def _extended(feature: str) -> Callable[[Op, Arguments, Any], Any]:
    """That feature of the same matrix, from the set that has every formula."""

    def value(op: Op, a: Arguments, ours: Any) -> Any:
        levels = a["levels"] or 256
        same = {"levels": levels, "value_range": (0, levels)} if a["convention"] == "skimage" else {}
        return op(a | same | {"convention": "extended"})[feature]

    return value


def _variance_of_probabilities(op: Op, a: Arguments) -> Any:
    """The variance of the shares of each |i - j|. They cannot be had from our features, so are counted."""
    image, variances = a["image"].astype(int), []
    if a["convention"] != "haralick" or a["image"].dtype != np.uint8 or a["levels"] or not a["average"]:
        return op(a)
    for r, c in offsets_of(a):
        first = image[max(-r, 0) : len(image) - max(r, 0), max(-c, 0) : image.shape[1] - max(c, 0)]
        second = image[max(r, 0) : len(image) - max(-r, 0), max(c, 0) : image.shape[1] - max(-c, 0)]
        variances.append(
            np.var(np.bincount(abs(first - second).ravel(), minlength=image.max() + 1) / first.size)
        )
    return op(a) | {"difference_variance": np.mean(variances)}


def _open_if_one_level(op: Op, a: Arguments) -> Any:
    """These divide by a spread, and our correlation is exactly 1 where there is none."""
    is_flat = np.any(op(a | {"average": False})["correlation"] == 1)
    divided = ("correlation", "information_correlation", "kurtosis", "skewness")
    return {k: np.ma.masked_array(v, is_flat and k.startswith(divided)) for k, v in op(a).items()}


GLCM_FEATURES = [
    *PAIRS,
    _formula("energy: root", "Energy is √Σ p².", "energy", lambda op, a, ours: np.sqrt(ours)),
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
    _formula("logs: base 2", "Entropies are in bits.", "entropy", lambda op, a, ours: ours / math.log(2)),
    _formula("logs: natural", "Entropies are in nats.", "entropy", lambda op, a, ours: ours * math.log(2)),
    Convention(
        "difference variance of p",
        "It is the variance of the probabilities, not of abs(i − j).",
        _variance_of_probabilities,
    ),
    Convention(
        "one level",
        "Where a side of the pairs has one level, correlation and its kin are 0 or NaN.",
        _open_if_one_level,
    ),
]


def _ties_open(op: Op, a: Arguments) -> Any:
    """A neighbour ties with the centre if it sets its bit in the negated image too."""
    plain = a | {"uniform": False, "rotation_invariant": False}
    return np.ma.masked_array(op(a), op(plain) & op(plain | {"image": -a["image"].astype(float)}) != 0)


def _strict(op: Op, a: Arguments) -> Any:
    return 2 ** a["neighbors"] - 1 - op(a | {"image": -a["image"].astype(float)}).astype(np.int64)


LBP_CODES = [
    Convention("ties: not set", "A neighbour that equals the centre gives 0.", _strict),
    Convention("ties: by rounding", "A neighbour that equals the centre gives either bit.", _ties_open),
    Convention(
        "neighbours clockwise",
        "The bits run clockwise from the right.",
        lambda op, a: op(a | {"image": a["image"][::-1]})[::-1],
    ),
    *DEFINITIONS,
]
LBP_HISTOGRAM = [*DEFINITIONS, with_options("counts", "The histogram is not normalised.", normalize=False)]
HOG = [
    *DEFINITIONS,
    *switch(
        "interpolate",
        ("votes: shared", "A vote is shared between bins and cells."),
        ("votes: hard", "A vote goes whole to one bin of one cell."),
    ),
    with_options("signed angles", "The bins cover 360°.", signed=True),
    *[with_options(f"norm: {n}", f"Blocks are normalised by {n}.", norm=n) for n in ("L1", "L1-sqrt", "L2")],
]


def window_of(a: Arguments) -> int:
    return a.get("size") or a.get("max_size") or max(np.shape(a["weights"]))


def _border(mode: Any, left: str) -> Convention:
    def rewrite(op: Op, a: Arguments) -> Any:
        (H, W), margin = a["image"].shape, window_of(a) // 2
        return op(a | {"image": np.pad(a["image"], margin, mode)})[margin : margin + H, margin : margin + W]

    return Convention(f"border: {mode}", f"Left of the row a b c d lies {left}.", rewrite)


MEDIAN = [_border(mode, left) for mode, left in (BORDERS | {"constant": "0 0"}).items()]


def _plain_cdf(op: Op, a: Arguments) -> Any:
    image = a["image"]
    white = 1 if image.dtype.kind == "f" else np.iinfo(image.dtype).max
    share = np.searchsorted(np.sort(image, axis=None), image, "right") / image.size
    return white * share if white == 1 else np.rint(white * share).astype(image.dtype)


EQUALIZE = [Convention("darkest not black", "A pixel becomes the share at or below it.", _plain_cdf), FLAT]
CLAHE = [
    Convention(
        "tiles: (across, down)",
        "The tiles name the columns first.",
        lambda op, a: op(a | {"tiles": np.broadcast_to(a["tiles"], 2)[::-1].tolist()}),
    ),
    FLAT,
]
REGION = [with_options(f"neighbours: {n}", f"A region steps to {n} neighbours.", neighbors=n) for n in (4, 8)]

WAVELET_MODES = {"edge": "constant", "symmetric": "symmetric", "reflect": "reflect", "wrap": "periodic"}
WAVELET_BORDERS = [
    *[with_options(c.name, c.meaning, mode=WAVELET_MODES.get(c.name[8:], "zero")) for c in MEDIAN],
    with_options("border: periodization", "It wraps, with no spare coefficients.", mode="periodization"),
]
DWT = [
    Convention(
        "lh and hl swapped",
        "The first letter is the filter down the columns.",
        lambda op, a: (b := op(a)) | {"lh": b["hl"], "hl": b["lh"]},
    ),
    Convention(
        "high-pass negated",
        "The high-pass filter has the other sign.",
        lambda op, a: (b := op(a)) | {"lh": -b["lh"], "hl": -b["hl"]},
    ),
    Convention(
        "averaging",
        "The low-pass filter sums to 1, not √2.",
        lambda op, a: {k: v / 2 for k, v in op(a).items()},
    ),
    *WAVELET_BORDERS,
]
