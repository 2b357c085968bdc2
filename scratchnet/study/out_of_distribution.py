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
# The limits, in medians of the held-out slices' |z|. They were chosen on validation patients.
SLICE_LIMIT = 1.25  # on one slice's |z|, unless more is needed to pass this share of held-out slices:
PASSING = 0.97
PATIENT_LIMIT = 0.72  # on the |mean z| of one patient's many slices
FEW_PATIENTS = 4  # so few show too little of how patients differ, and their limits are doubled
BATCH_PIXELS = 1 << 18


@dataclass(frozen=True)
class FeatureDistance:
    mean: np.ndarray  # (d,)
    whitening: np.ndarray  # (d, d): Σ^(-1/2)
    limits: np.ndarray  # (2,) on one slice, and on the mean of a patient's many

    @classmethod
    def fit(cls, features: np.ndarray) -> "FeatureDistance":
        """Without limits as yet."""
        mean, deviation = features.mean(axis=0, dtype=np.float64), features.std(axis=0, dtype=np.float64)
        scale = deviation + 1e-3 * deviation.mean() + 1e-9  # a channel may be silent in every scan
        standardised = (features - mean) / scale
        correlation = standardised.T @ standardised / len(features)
        variances, axes = np.linalg.eigh((1 - SHRINKAGE) * correlation + SHRINKAGE * np.eye(len(mean)))
        return cls(mean, (axes / np.sqrt(variances) / scale[:, None]).astype(np.float32), np.full(2, np.inf))

    def whiten(self, features: np.ndarray) -> np.ndarray:
        """(n, d): z."""
        return ((features - self.mean) @ self.whitening).astype(np.float32)

    def too_far(self, scans: Sequence[Scan], z: np.ndarray, thumbnails: np.ndarray) -> np.ndarray:
        """(N,) bool: the scans that are out of distribution.

        Slices differ by their anatomy as well as by their sequence, and only the anatomy averages out. So the
        mean z of a stack, or of a patient's slices, is held to a tighter limit, and fails all of them. In a
        stack that passes, so do the first and last slices, which always look odd.
        """
        weights = thumbnails.var(axis=(1, 2), dtype=np.float32)  # largest where the head is
        far = np.zeros(len(scans), bool)
        patients: dict[str, list[int]] = defaultdict(list)
        for rows in find_stacks(scans):
            far[rows] = self._are_far(z[rows], weights[rows])
            if len(rows) == 1 and (scan := scans[rows[0]]).patient:
                patients[scan.patient] += rows
        for rows in patients.values():
            far[rows] |= self._are_far(z[rows], weights[rows])
        return far & ~is_constant(thumbnails)

    def _are_far(self, z: np.ndarray, weights: np.ndarray) -> bool:
        """Whether the weighted mean z of one patient's slices is beyond its limit.

        The mean of n slices still holds anatomy: on average, their variance / (n - 1) of its squared length.
        And slices that hardly differ say no more than one, so the limit tightens only with their variance.
        """
        if not weights.any():
            return False
        mean = np.average(z, axis=0, weights=weights)
        variance = np.average(np.sum((z - mean) ** 2, axis=1), weights=weights)
        n = weights.sum() ** 2 / np.sum(weights**2)  # as many as would count the same with equal weights
        on_slice, on_patient = self.limits**2
        tightest = min(on_patient + variance / max(n - 1, 1e-6), on_slice)
        return bool(mean @ mean > np.interp(variance, [0, on_patient], [on_slice, tightest]))


def held_out_distances(z: np.ndarray, images: np.ndarray) -> np.ndarray:
    """|z| of the `images` that show a head. Slices from beyond one would loosen the limits."""
    contrast = np.array([image.var() for image in images])
    return np.linalg.norm(z[contrast >= np.median(contrast) / 2], axis=1)


def find_limits(distances: np.ndarray, training_patients: int) -> np.ndarray:
    """From the `held_out_distances` of patients whom `fit` has not seen."""
    median, most = np.quantile(distances, [0.5, PASSING])
    limits = np.array([max(SLICE_LIMIT * median, most), PATIENT_LIMIT * median])
    return limits * (1 + (FEW_PATIENTS / training_patients) ** 2)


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
