"""The inputs of each image feature. `d` draws arrays, and `a` holds the options."""

import inspect
import math
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from scratchnet.check.conventions import glcm
from scratchnet.check.conventions import images as known
from scratchnet.check.draws import IMAGE_EDGES, Draw
from scratchnet.check.recipe import Arguments, Recipe
from scratchnet.check.running import Arrays

BANDS = ("ll", "lh", "hl", "hh")


def _beside(reference: Any, name: str) -> Any:
    """Another name of the reference's module, since scratchnet may not import `features`."""
    return getattr(inspect.getmodule(reference), name)


def _quietly(reference: Any, a: Arguments) -> Any:
    """Edge cases set off warnings that are meant for real scans."""
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return reference(**a)


def feature(least: Callable[[Arguments], Any] = lambda a: 2, **changes: Any) -> Recipe:
    """Of an image whose sides are at least `least(a)`. With the option `mask=True`, a mask is drawn too."""

    def draw(d: Draw, a: Arguments) -> Arrays:
        image = d.image(int(least(a)))
        if a.get("convention") == "skimage" and "levels" in a:  # the pixels are the levels
            top = (a["levels"] or 256) - 1
            image = np.rint(image * top).astype(np.min_scalar_type(top))
        return {"image": image} | ({"mask": d.rng.random(image.shape) < 0.8} if a.get("mask") is True else {})

    usual = {
        "edges": IMAGE_EDGES,
        "call": _quietly,
        "dtype": "uint8",
        "differentiable": False,
        "keeps_dtype": False,
    }
    return Recipe(draw, lambda a: a["image"].size).but(**usual | changes)


def _named(names: str) -> Callable[[Any, Arguments], Arrays]:
    """Each value on its own, since they differ by many powers of ten."""

    def call(reference: Any, a: Arguments) -> Arrays:
        labels = _beside(reference, names)(*[a["convention"]] if "convention" in a else [])
        return dict(zip(labels, _quietly(reference, a).T, strict=True))

    return call


def _pair_side(a: Arguments) -> int:
    return np.abs(glcm.offsets_of(a)).max() + 2


def _glcm_terms(a: Arguments) -> int:
    """A feature sums over the pixels or over the matrix."""
    levels = a["levels"] or (256 if a["convention"] in ("haralick", "skimage") else 8)
    return max(a["image"].size, levels**2)


def _circle_side(a: Arguments) -> int:
    return 2 * math.ceil(a["radius"]) + 1


def _block_side(a: Arguments) -> int:
    return np.max(np.multiply(a["cell"], a["block"] or 3))


def _pyramid(wavedec2: Any, a: Arguments) -> Arrays:
    """The last `ll`, and the details from the coarsest level on."""
    pyramid = wavedec2(**a)
    levels = reversed(list(enumerate(pyramid, start=1)))
    return {"ll": pyramid[-1].ll} | {f"{b}{k}": getattr(bands, b) for k, bands in levels for b in BANDS[1:]}


def _bands(d: Draw, a: Arguments) -> Arrays:
    """Long enough for the filter: "db4" has 8 taps, and "haar" 2."""
    taps = 2 * int("".join(filter(str.isdigit, a["wavelet"])) or 1)
    return {name: d.numbers(*d.shape(d.h + taps, d.w + taps)) for name in BANDS}


def _inverse(reference: Any, a: Arguments) -> np.ndarray:
    """Of one level, to even sides."""
    taps = len(_beside(reference, "wavelet_filters")(a["wavelet"])[0])
    shape = tuple(2 * n - (a["mode"] != "periodization") * (taps - 2) for n in a["ll"].shape)
    bands = _beside(reference, "Bands")(*[a[name] for name in BANDS], shape, a["wavelet"], a["mode"])
    return reference([bands] if reference.__name__ == "waverec2" else bands)


def _tissues(d: Draw, a: Arguments) -> Arrays:
    """A clear peak in the histogram for each cluster, so that any start finds the same centres."""
    shape, count = d.shape(8 + 2 * d.h, 8 + 2 * d.w), a["clusters"]
    return {"image": ((d.rng.integers(count, size=shape) + 0.5 + 0.08 * d.normal(*shape)) / count).clip(0, 1)}


def _blobs(d: Draw, a: Arguments) -> Arrays:
    count, features = d.shape(a["clusters"] * (8 + d.w), 1 + d.k // 2)
    return {"rows": np.arange(count)[:, None] % a["clusters"] + 0.1 * d.normal(count, features)}


def _clusters(reference: Any, a: Arguments) -> Arrays:
    found = _quietly(reference, a)
    return {"centers": found.centers, "memberships": found.memberships}


def _head(d: Draw, a: Arguments) -> Arrays:
    from scratchnet.data import make_phantoms  # the readers load with it

    scans = make_phantoms(patients=1, slices=1, size=d.shape(64 + d.w)[0], seed=int(d.rng.integers(1 << 30)))
    return {"image": scans.images[0] / 255}


def _box(head_box: Any, a: Arguments) -> np.ndarray:
    """(top, bottom, left, right), where the ends are not part of it."""
    return np.array([(side.start, side.stop) for side in head_box(**a) or ()]).ravel()


FILTER = feature(lambda a: 1, terms=lambda a: 1, conventions=known.MEDIAN, keeps_dtype=True)
EQUALIZER = feature(keeps_dtype=True, rounds_pixels=True, conventions=[known.FLAT])
WAVELETS = feature(dtype="float32", keeps_dtype=True, conventions=known.WAVELET_BORDERS)
INVERSE = Recipe(
    _bands,
    lambda a: a["ll"].size,
    known.WAVELET_BORDERS[-1:],
    call=_inverse,
    differentiable=False,
    defaults={"wavelet": "haar", "mode": "symmetric"},
)
# An iteration stops short of its limit, by an amount that its own rule decides.
CLUSTERS = feature(
    draw=_tissues, terms=lambda a: 1, call=_clusters, edges=["column-major"], least_tolerance=1e-4
)
HEAD = feature(draw=_head, edges=["column-major"])

FEATURES = {
    "glcm_matrix": feature(_pair_side, conventions=glcm.MATRIX),
    "glcm_features": feature(
        _pair_side, conventions=glcm.FEATURES, call=_named("glcm_feature_names"), terms=_glcm_terms
    ),
    "dwt_features": feature(lambda a: 8, call=_named("dwt_feature_names"), edges=["noise", "column-major"]),
    "glcm_dwt_features": feature(
        lambda a: 8, call=_named("glcm_dwt_feature_names"), edges=["noise", "column-major"]
    ),
    "lbp_codes": feature(_circle_side, conventions=known.LBP_CODES),
    "lbp_histogram": feature(_circle_side, conventions=known.LBP_HISTOGRAM),
    "hog_descriptor": feature(_block_side, conventions=known.HOG),
    "median_filter": FILTER,
    "weighted_median_filter": FILTER,
    "switched_median_filter": FILTER,
    "adaptive_median_filter": FILTER,
    "equalize_histogram": EQUALIZER.but(conventions=known.EQUALIZE),
    "equalize_subhistograms": EQUALIZER,
    "equalize_clahe": EQUALIZER.but(
        draw=feature(lambda a: 2 * np.max(a["tiles"])).draw, conventions=known.CLAHE
    ),
    "dwt2": WAVELETS.but(
        conventions=known.DWT, call=lambda dwt2, a: dict(zip(BANDS, dwt2(**a), strict=True))
    ),
    "wavedec2": WAVELETS.but(call=_pyramid),
    "idwt2": INVERSE,
    "waverec2": INVERSE,
    "otsu_threshold": feature(lambda a: 8, conventions=[known.FLAT]),
    "grow_region": feature(lambda a: max(a["seed"]) + 1, conventions=known.REGION),
    "fuzzy_cmeans": CLUSTERS,
    "fuzzy_cmeans_rows": CLUSTERS.but(draw=_blobs, dtype="float64"),
    "brain_mask": HEAD,
    "crop_to_head": HEAD.but(keeps_dtype=True),
    "head_box": HEAD.but(call=_box),
    "find_tumour": HEAD.but(call=lambda find_tumour, a: find_tumour(**a).mask),
}
