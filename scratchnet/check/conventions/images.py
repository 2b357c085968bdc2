"""Conventions of the other image features. `a` holds the arguments, and `op(a)` is our result."""

from typing import Any

import numpy as np

from scratchnet.check.conventions.windows import BORDERS, border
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


def _window(a: Arguments) -> int:
    return a.get("size") or a.get("max_size") or max(np.shape(a["weights"]))


def _border(mode: Any) -> Convention:
    def rewrite(op: Op, a: Arguments) -> Any:
        (H, W), margin = a["image"].shape, _window(a) // 2
        return op(a | {"image": np.pad(a["image"], margin, mode)})[margin : margin + H, margin : margin + W]

    return border(mode, rewrite)


MEDIAN = [_border(mode) for mode in BORDERS]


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

# The wavelets' name of each border, which is PyWavelets'.
WAVELET_MODES = {"edge": "constant", "wrap": "periodic", "constant": "zero"}
WAVELET_BORDERS = [
    *[border(mode, lambda op, a, m=mode: op(a | {"mode": WAVELET_MODES.get(m, m)})) for mode in BORDERS],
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
