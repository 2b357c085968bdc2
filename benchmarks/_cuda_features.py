"""Texture features and KNN on CUDA, transfers included, against our own CPU path on two cores."""

from functools import partial

import numba
import numpy as np

from benchmarks._timing import close, race, seconds, wanted
from features import glcm_features, hog_descriptor, lbp_histogram
from scratchnet.classic import KNN
from scratchnet.data import make_phantoms
from scratchnet.kernels import Array, to_device

SLICES = 3000


def one_block_hog(images: Array) -> np.ndarray:
    return hog_descriptor(images, cell=images.shape[1] // 2)


FEATURES = {"GLCM": glcm_features, "LBP": lbp_histogram, "HOG": one_block_hog}


def texture(images: np.ndarray, device: str) -> list[np.ndarray]:
    batch = to_device(images, device)
    return [feature(batch) for feature in FEATURES.values()]


def print_parts(images: np.ndarray) -> None:
    """Where the GPU's time goes."""
    batch = to_device(images, "cuda")
    parts = {"upload": partial(to_device, images, "cuda")}
    parts |= {name: partial(feature, batch) for name, feature in FEATURES.items()}
    print("    " + ", ".join(f"{name} {1e3 * seconds(call, 0.3):.1f} ms" for name, call in parts.items()))


def classify(X: np.ndarray, y: np.ndarray, device: str) -> np.ndarray:
    tested = len(X) // 5
    return KNN(device=device).fit(X[tested:], y[tested:]).predict(X[:tested])


def run() -> None:
    threads = numba.get_num_threads()
    numba.set_num_threads(min(2, threads))
    try:
        for side in (256, 512):
            if wanted(label := f"texture features of {SLICES} slices, {side}²"):
                images = np.tile(make_phantoms(patients=12, slices=5, size=side).images, (SLICES // 60, 1, 1))
                on_cpu = {"our CPU path": partial(texture, images, "cpu")}
                race(label, partial(texture, images, "cuda"), on_cpu, close(1e-9), rounds=3)
                print_parts(images)
        rng = np.random.default_rng(0)
        for rows in (3000, 30000):
            X, y = rng.standard_normal((rows, 108)), rng.integers(0, 4, rows)
            on_cpu = {"our CPU path": partial(classify, X, y, "cpu")}
            race(f"KNN, {rows}×108", partial(classify, X, y, "cuda"), on_cpu, np.array_equal)
    finally:
        numba.set_num_threads(threads)
