"""Scans that are unlike a network's training scans: another MRI sequence, a skull, or no MRI at all.

A network would name a tumour in them all the same, but its features show that something is amiss. A scan's
features f are the mean and standard deviation of each channel of its early layers. Those of the training
scans have the mean μ and the covariance Σ, so a scan lies at the Mahalanobis distance (Lee et al. 2018)

    |z|        z = Σ^(-1/2) (f - μ)

The limit on it is set by patients who had no part in μ and Σ. docs/trust.md has the rates.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from scratchnet import nn
from scratchnet.data import Scan
from scratchnet.nn.inference import evaluating
from scratchnet.study.stacks import find_stacks
from scratchnet.tensor import Tensor

UNLIKE = "unlike the training scans"
BLANK, FAR = "blank", "far from them in the network's features"
SHRINKAGE = 0.02  # of Σ towards its diagonal, which keeps it invertible
QUANTILE, OVER_MEDIAN = 0.98, 1.3  # the limit is this quantile of held-out scans, or this times their median
PATIENT_LIMIT = 0.62  # on the mean z of many slices, as a share of the limit on one
SCATTER = 1.37  # with this weight, the usual scatter of a whole head's slices just reaches that tighter limit
BATCH_PIXELS = 1 << 18


@dataclass(frozen=True)
class FeatureDistance:
    mean: np.ndarray  # (d,)
    whitening: np.ndarray  # (d, d): Σ^(-1/2), divided by the limit

    @classmethod
    def fit(cls, features: np.ndarray) -> "FeatureDistance":
        """With the limit 1."""
        mean, deviation = features.mean(axis=0, dtype=np.float64), features.std(axis=0, dtype=np.float64)
        scale = deviation + 1e-3 * deviation.mean() + 1e-9  # a channel may be silent in every scan
        standardised = (features - mean) / scale
        correlation = standardised.T @ standardised / len(features)
        variances, axes = np.linalg.eigh((1 - SHRINKAGE) * correlation + SHRINKAGE * np.eye(len(mean)))
        return cls(mean, axes / np.sqrt(variances) / scale[:, None])

    def with_limit(self, limit: float) -> "FeatureDistance":
        return FeatureDistance(self.mean, (self.whitening / limit).astype(np.float32))

    def deviations(self, features: np.ndarray) -> np.ndarray:
        """(n, d): z, in units of the limit."""
        return ((features - self.mean) @ self.whitening).astype(np.float32)


def find_limit(z: np.ndarray, groups: np.ndarray, contrast: np.ndarray) -> float:
    """One that nearly all of these scans and patients meet, none of whom `fit` has seen.

    `contrast` is each image's variance. Slices from beyond a head have little, and would loosen the limit.
    """
    slices = np.linalg.norm(z[contrast >= np.median(contrast) / 2], axis=1)
    patients = [joint_distance(z[groups == group], contrast[groups == group]) for group in np.unique(groups)]
    usual = OVER_MEDIAN * np.median(slices)  # of few scans, the median is surer than a high quantile
    return float(max(usual, np.quantile(slices, QUANTILE), np.quantile(patients, QUANTILE), 1e-9))


def too_far(scans: Sequence[Scan], deviations: np.ndarray, thumbnails: np.ndarray) -> np.ndarray:
    """(N,) bool: the scans that are out of distribution.

    A lone slice is if |z| > 1. But slices differ by their anatomy as well as by their sequence, and only the
    anatomy averages out. So the mean z of a stack, or of a patient's slices, is held to a tighter limit, and
    fails all of them. In a stack that passes, so do the first and last slices, which always look odd.
    """
    weights = thumbnails.var(axis=(1, 2), dtype=np.float32)  # largest where the head is
    far = np.zeros(len(scans), bool)
    patients: dict[str, list[int]] = defaultdict(list)
    for rows in find_stacks(scans):
        far[rows] = joint_distance(deviations[rows], weights[rows]) > 1
        if len(rows) == 1 and (scan := scans[rows[0]]).patient:
            patients[scan.patient] += rows
    for rows in patients.values():
        far[rows] |= joint_distance(deviations[rows], weights[rows]) > 1
    return far & ~is_constant(thumbnails)


def joint_distance(z: np.ndarray, weights: np.ndarray) -> float:
    """Of one patient's slices: |z| of a single one, and |mean z| / PATIENT_LIMIT of many.

    It moves from the first to the second as far as they differ. Three like slices say no more than one.
    """
    if not weights.any():
        return 0.0
    mean = np.average(z, axis=0, weights=weights)
    scatter = np.average(np.sum((z - mean) ** 2, axis=1), weights=weights)
    return float(np.sqrt(min(mean @ mean + SCATTER * scatter, mean @ mean / PATIENT_LIMIT**2)))


def is_constant(thumbnails: np.ndarray) -> np.ndarray:
    return np.ptp(thumbnails, axis=(1, 2)) == 0


def from_another_scanner(image: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    """A uint8 image with another sharpness, contrast and noise. Σ includes such copies, to forgive them."""
    smooth = ndimage.gaussian_filter(image.astype(np.float32), 1)
    changed = np.maximum(smooth + generator.uniform(0, 1.8) * (image - smooth), 0)
    level = max(image[image >= image.mean()].mean(), 1)  # of the head, which stays as it is
    changed = level * (changed / level) ** np.exp(generator.uniform(-0.2, 0.2))
    real, imaginary = generator.uniform(0, 4) * generator.standard_normal((2, *image.shape), np.float32)
    rician = np.hypot(changed + real, imaginary)
    return np.rint(np.minimum(rician, 255) * (image > 0)).astype(np.uint8)  # a stripped skull stays black


def channel_statistics(
    network: nn.Module, inputs: np.ndarray, maps: Callable[[Tensor], Sequence[Tensor]]
) -> np.ndarray:
    """(n, 2 x channels): the mean and standard deviation of each channel of a network's `maps`."""
    step, device = max(BATCH_PIXELS // inputs[0].size, 1), network.parameters()[0].device
    rows = []
    with evaluating(network):
        for start in range(0, len(inputs), step):
            found = [A.numpy() for A in maps(Tensor(inputs[start : start + step]).to(device))]
            rows.append(np.hstack([measure(A, axis=(2, 3)) for A in found for measure in (np.mean, np.std)]))
    return np.vstack(rows)
