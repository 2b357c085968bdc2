"""Closed outlines around a centre, given by how far they reach along each of some rays."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from scratchnet.kernels import jit

RAYS = 180
ANGLES = 2 * np.pi * np.arange(RAYS) / RAYS
LARGEST_JUMP = 6  # in samples, from one ray to the next


class Rays(NamedTuple):
    centre: tuple[float, float]  # row and column
    step: float  # pixels between two samples
    samples: int

    def sample(self, image: np.ndarray) -> np.ndarray:
        """The image unrolled: (RAYS, samples). Beyond it lie zeros."""
        reach = self.step * np.arange(self.samples)
        points = (
            self.centre[0] + np.outer(np.sin(ANGLES), reach),
            self.centre[1] + np.outer(np.cos(ANGLES), reach),
        )
        return ndimage.map_coordinates(image, points, order=1)

    def inside(self, ends: np.ndarray, shape: tuple[int, ...], zoom: int) -> np.ndarray:
        """The pixels within the outline, in an image that is `zoom` times as large as the sampled one."""
        y, x = (
            (np.arange(side, dtype=np.float32) + 0.5) / zoom - 0.5 - float(at)
            for side, at in zip(shape, self.centre, strict=True)
        )
        reach = np.interp(np.arctan2(y[:, None], x), ANGLES, self.step * ends, period=2 * np.pi)
        return y[:, None] ** 2 + x**2 <= reach**2


@jit
def best_outline(scores: np.ndarray, stiffness: float) -> np.ndarray:
    """The sample r_k on each ray that maximises Σ scores[k, r_k] - stiffness |r_k - r_{k-1}|^1.5.

    Dynamic programming finds the best path that ends at each sample, a ray at a time. It goes round twice and
    keeps the middle lap, whose two ends have forgotten the loose start and finish, and so meet.
    """
    rays, samples = scores.shape
    best, came_from = np.zeros((2 * rays + 1, samples)), np.zeros((2 * rays + 1, samples), np.int64)
    for k in range(1, 2 * rays + 1):
        for r in range(samples):
            best[k, r] = -np.inf
        for jump in range(-LARGEST_JUMP, LARGEST_JUMP + 1):
            cost = stiffness * abs(jump) ** 1.5
            for r in range(max(jump, 0), samples + min(jump, 0)):
                total = best[k - 1, r - jump] - cost + scores[k % rays, r]
                if total > best[k, r]:
                    best[k, r], came_from[k, r] = total, r - jump
    ends, r = np.empty(rays, np.int64), best[-1].argmax()
    for k in range(2 * rays, rays // 2, -1):
        ends[k % rays], r = r, came_from[k, r]
    return ends
