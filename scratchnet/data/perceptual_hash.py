"""A perceptual hash: 256 bits that stay nearly the same when an image is saved again, resized or cropped.

It follows the DCT hash "pHash" (Zauner, "Implementation and benchmarking of perceptual image hash functions",
2010), with two steps put in front for MRI:

1. Local contrast normalisation, so that faint folds count as much as the bright skull, which all heads have.
2. A window on the head, placed by image moments, so that the margins around the head do not matter.
3. The window's discrete cosine transform (DCT), of which the 16 x 16 lowest frequencies are kept.
4. The sign of each of these coefficients is one bit. The scan cannot be rebuilt from them.

A window is (2, 2): its top and bottom, then its left and right, in pixels of the thumbnail.
"""

from dataclasses import dataclass

import numpy as np

from scratchnet.data.prepare import THUMBNAIL

FREQUENCIES = 16  # along each axis
BITS = FREQUENCIES**2
POSES = 8  # four quarter turns, each mirrored or not
BLUR = 1.25  # the standard deviation of the Gaussian that defines "local", in pixels
REACH = 2.1  # standard deviations from the centre to a window's edge; a disc's radius is 2
MIN_REACH = 11  # pixels. In a smaller window, the highest frequencies would be mostly noise.
BATCH = 128  # thumbnails at a time, so that they stay in the processor's cache
CENTRES = np.arange(THUMBNAIL, dtype=np.float32) + 0.5  # of the pixels, along an axis


@dataclass(frozen=True)
class Hashes:
    bits: np.ndarray  # (N, 16, 16) bool: whether each coefficient is positive
    windows: np.ndarray  # (N, 2, 2) float32: where they were taken

    def __len__(self) -> int:
        return len(self.bits)

    def __getitem__(self, rows: np.ndarray | slice) -> "Hashes":
        return Hashes(self.bits[rows], self.windows[rows])

    def __add__(self, other: "Hashes") -> "Hashes":
        return Hashes(np.concatenate([self.bits, other.bits]), np.concatenate([self.windows, other.windows]))


def perceptual_hashes(thumbnails: np.ndarray) -> Hashes:
    bits = np.empty((len(thumbnails), FREQUENCIES, FREQUENCIES), bool)
    windows = np.empty((len(thumbnails), 2, 2), np.float32)
    for start in range(0, len(thumbnails), BATCH):
        rows = slice(start, start + BATCH)
        windows[rows] = head_windows(thumbnails[rows])
        bits[rows] = windowed_dct(normalise_contrast(thumbnails[rows]), windows[rows]) > 0
    return Hashes(bits, windows)


def normalise_contrast(thumbnails: np.ndarray) -> np.ndarray:
    """(I - local mean) / local standard deviation, as in Jarrett et al. 2009."""
    gaussian = np.exp(-0.5 * ((CENTRES[:, None] - CENTRES) / BLUR) ** 2)
    gaussian /= gaussian.sum(axis=1, keepdims=True)

    def blur(images: np.ndarray) -> np.ndarray:
        return gaussian @ images @ gaussian.T

    images = thumbnails.astype(np.float32)
    detail = images - blur(images)
    variance = blur(detail**2)
    floor = 0.005 * variance.mean(axis=(1, 2), keepdims=True) + 1e-3  # or the air's noise would count too
    return detail / np.sqrt(variance + floor)


def head_windows(thumbnails: np.ndarray) -> np.ndarray:
    """(N, 2, 2): along each axis, the head's centroid -+ REACH standard deviations."""
    images = thumbnails.astype(np.float32)
    images -= images.min(axis=(1, 2), keepdims=True)
    # The mean brightness, weighted by brightness, is the same however much black surrounds the head.
    tissue = (images**2).sum(axis=(1, 2)) / np.maximum(images.sum(axis=(1, 2)), 1)
    relative = images / np.maximum(tissue, 1)[:, None, None]
    head = np.clip(3 * relative - 0.5, 0, 1)  # a soft threshold: 0 below a sixth of that, 1 above half

    profiles = np.stack([head.sum(axis=2), head.sum(axis=1)], axis=1)
    profiles /= np.maximum(profiles.sum(axis=2, keepdims=True), 1e-6)
    centroid = profiles @ CENTRES
    variance = (profiles * (CENTRES - centroid[..., None]) ** 2).sum(axis=2)
    reach = np.maximum(REACH * np.sqrt(variance), MIN_REACH)
    return np.stack([centroid - reach, centroid + reach], axis=2)


def cosine_basis(edges: np.ndarray) -> np.ndarray:
    """(N, 16, 32): sin(pi u) cos(pi k u) at each pixel, where u runs from 0 to 1 between the (N, 2) edges.

    The sine tapers the window, so the coefficients change smoothly as it moves, and its rim counts little.
    """
    start, end = edges[:, :1], edges[:, 1:]
    angle = np.pi * np.clip((CENTRES - start) / (end - start), 0, 1)[:, None, :]
    k = np.arange(FREQUENCIES, dtype=np.float32)[:, None]
    return np.sin(angle) * np.cos(k * angle)


def windowed_dct(images: np.ndarray, windows: np.ndarray) -> np.ndarray:
    """(N, 16, 16) coefficients, scaled so that their absolute values sum to 1."""
    coefficients = cosine_basis(windows[:, 0]) @ images @ cosine_basis(windows[:, 1]).mT
    return coefficients / np.maximum(np.abs(coefficients).sum(axis=(1, 2), keepdims=True), 1e-6)


def in_every_pose(hashes: Hashes) -> Hashes:
    """Row 8 i + p is the hash that image i has in pose p. Pose 0 is the image as it is.

    Transposing an image transposes its DCT, and mirroring it changes the sign of the odd frequencies.
    """
    odd = np.arange(FREQUENCIES) % 2 == 1
    all_bits, all_windows = [], []
    for transpose, flip_rows, flip_columns in np.ndindex(2, 2, 2):
        bits, windows = hashes.bits, hashes.windows.copy()
        if transpose:
            bits, windows = bits.mT, windows[:, ::-1]
        if flip_rows:
            bits, windows[:, 0] = bits ^ odd[:, None], THUMBNAIL - windows[:, 0, ::-1]
        if flip_columns:
            bits, windows[:, 1] = bits ^ odd, THUMBNAIL - windows[:, 1, ::-1]
        all_bits.append(bits)
        all_windows.append(windows)
    return Hashes(
        np.stack(all_bits, axis=1).reshape(-1, FREQUENCIES, FREQUENCIES),
        np.stack(all_windows, axis=1).reshape(-1, 2, 2),
    )


def hash_distance(coefficients: np.ndarray, bits: np.ndarray) -> np.ndarray:
    """The Hamming distance, with each bit weighted by its coefficient: 0 for a match, and 0.5 by chance.

    Noise flips only the bits of small coefficients, whereas another head flips those of large ones too.
    """
    return 1 - np.abs(coefficients).sum(axis=(1, 2), where=(coefficients > 0) == bits)


def refine_windows(
    images: np.ndarray, windows: np.ndarray, coefficients: np.ndarray, bits: np.ndarray
) -> np.ndarray:
    """Move each window by one step, so that its `coefficients` come closer to the signs in `bits`.

    A crop that cuts into the head shifts its moments, so the window starts a little off. This is image
    registration by the Gauss-Newton method, as in Lucas and Kanade 1981. The residuals r are the coefficients
    whose sign is wrong, J holds their derivatives by the four edges, and a step solves J^T J step = -J^T r.
    """
    nudge = 0.05  # pixels, for the finite differences
    nudges = nudge * np.eye(4, dtype=np.float32).reshape(4, 2, 2)
    slopes = [(windowed_dct(images, windows + edge) - coefficients) / nudge for edge in nudges]
    wrong = (coefficients > 0) != bits
    jacobian = (wrong * np.stack(slopes)).reshape(4, -1, BITS).transpose(1, 2, 0)
    residuals = (wrong * coefficients).reshape(-1, BITS, 1)
    damping = 1e-6 * np.eye(4, dtype=np.float32)  # keeps the step short when few signs are wrong
    step = np.linalg.solve(jacobian.mT @ jacobian + damping, -jacobian.mT @ residuals)
    # That step brings the wrong coefficients only to 0, and they have to cross it.
    return windows + np.clip(1.5 * step, -1.5, 1.5).reshape(-1, 2, 2)
