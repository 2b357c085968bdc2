"""GLCM, LBP and HOG against scikit-image, and Haralick's features against mahotas."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numba
import numpy as np
from mahotas.features import haralick
from skimage.feature import graycomatrix, hog, local_binary_pattern

from benchmarks._timing import close, race
from features import glcm_features, glcm_matrix, glcm_offsets, hog_descriptor, lbp_codes, lbp_histogram
from scratchnet.data import make_phantoms

ANGLES = [0, 45, 90, 135]
OFFSETS = glcm_offsets([1], ANGLES, "skimage")


def skimage_glcm(image: np.ndarray, levels: int, angles: list[int] = ANGLES) -> np.ndarray:
    level = image if levels == 256 else image // (256 // levels)
    return graycomatrix(level, [1], np.radians(angles), levels)[:, :, 0].transpose(2, 0, 1)


def skimage_lbp_histogram(image: np.ndarray) -> np.ndarray:
    codes = local_binary_pattern(image, 8, 1, "nri_uniform")
    return np.bincount(codes.astype(np.intp).ravel(), minlength=59) / codes.size


def same_but_for_ties(ours: np.ndarray, theirs: np.ndarray) -> bool:
    """Where a neighbour equals the centre, scikit-image's bit depends on its rounding."""
    return np.mean(ours != theirs) < 0.05


def same_size(ours: np.ndarray, theirs: np.ndarray) -> bool:
    return np.shape(ours) == np.shape(theirs)


def contests(side: int) -> dict[str, tuple[Callable[..., Any], ...]]:
    """By name: our function, the peer's, and what their results must have in common."""
    fine, one_block = partial(hog, cells_per_block=(2, 2)), (side // 2, side // 2)
    our_hog = partial(hog_descriptor, block=2, convention="skimage")
    four_offsets = partial(glcm_matrix, offsets=OFFSETS)
    return {
        "LBP codes": (
            partial(lbp_codes, convention="skimage"),
            partial(local_binary_pattern, P=8, R=1),
            same_but_for_ties,
        ),
        "LBP histogram": (partial(lbp_histogram, convention="skimage"), skimage_lbp_histogram, close(0.05)),
        "HOG, 8×8 cells": (our_hog, fine, close(1e-5)),
        "HOG, one block": (
            partial(our_hog, cell=one_block),
            partial(fine, pixels_per_cell=one_block),
            close(1e-3),  # scikit-image adds up a cell in float32
        ),
        "HOG, interpolated against hard votes": (hog_descriptor, fine, same_size),
        "GLCM, 8 levels, 1 offset": (glcm_matrix, partial(skimage_glcm, levels=8, angles=[0]), close(0)),
        "GLCM, 8 levels, 4 offsets": (four_offsets, partial(skimage_glcm, levels=8), close(0)),
        "GLCM, 256 levels, 4 offsets": (
            partial(four_offsets, levels=256),
            partial(skimage_glcm, levels=256),
            close(0),
        ),
        "Haralick's 13": (
            partial(glcm_features, convention="haralick", average=False),
            partial(haralick, use_x_minus_y_variance=True),
            close(1e-9),
        ),
    }


def run() -> None:
    with ThreadPoolExecutor(numba.get_num_threads()) as pool:  # the peers release the GIL in their loops
        for count, side in [(1, 128), (1, 512), (1, 2048), (32, 256)]:
            images = make_phantoms(patients=count, slices=1, size=side).images
            for name, (ours, peer, agree) in contests(side).items():
                library = "mahotas" if "Haralick" in name else "scikit-image"
                if count == 1:
                    race(
                        f"{name}, {side}²",
                        partial(ours, images[0]),
                        {library: partial(peer, images[0])},
                        agree,
                        3,
                    )
                else:
                    threaded = {
                        f"{library}, threaded": lambda peer=peer, images=images: list(pool.map(peer, images))
                    }
                    race(f"{name}, {count} of {side}²", partial(ours, images), threaded, agree, 3)
