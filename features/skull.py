"""Skull stripping of one slice. The method is our own, and nothing in it is learned.

Bone is dark in every kind of MRI, so the brain ends where a dark ring begins. A threshold leaks through the
ring's gaps, and cuts off tumours that touch it. So the head is unrolled along rays from its middle, each
point is scored as the end of the brain, and the smooth closed outline with the best total is taken.

Lengths are in units of the head's radius, and brightness in units of the brain's median.
"""

import numpy as np
from scipy import ndimage

from features.batch import for_each_image
from features.histogram import otsu_threshold
from features.outline import Rays, best_outline
from features.regions import fill_holes, largest_part
from scratchnet.kernels import Array

WORKING_SIDE = 192  # a much larger slice is searched at about this size
STEP = 0.0125  # between the samples of a ray
SCALP = 0.04  # the brain never comes nearer to the air
SHELL = 0.3  # scalp and skull lie within this depth
DARK = 0.5  # bone and air are darker
STIFFNESS = 0.02  # of the outline


def brain_mask(image: Array) -> np.ndarray:
    """True inside the skull, on tumours too. `image * brain_mask(image)` is the stripped scan.

    A scan that is stripped already keeps all that is not background, and a blank one gives an empty mask.
    The method is made for axial slices. Where in doubt it keeps too much: below the eyes and in other planes,
    parts of the face and neck.
    """
    return for_each_image(lambda images, _: np.stack(list(map(_brain, images))), image, None, "cpu")


def _brain(image: np.ndarray) -> np.ndarray:
    frame = np.sort(np.concatenate([image[0], image[-1], image[:, 0], image[:, -1]]))
    background = frame[len(frame) // 2]  # in a stripped scan it is one value, not always the lowest
    content = image != background
    zoom = max(1, round(min(image.shape) / WORKING_SIDE))
    small, filled = _shrink(image, zoom), fill_holes(_shrink(content, zoom) > 0)
    small = (small - small.min()) * filled
    head = _head(small)
    depth = ndimage.distance_transform_edt(np.pad(head, 1))[1:-1, 1:-1]
    radius = depth.max()
    if radius < 4 or (level := np.median(small[depth > SHELL * radius])) == 0:  # no room for a skull
        return fill_holes(content)
    I, depth = _without_ventricles(small / level, depth / radius, radius), depth / radius
    rays = Rays(ndimage.center_of_mass(depth > 0.8), STEP * radius, round(2 / STEP))
    along = rays.sample(I)
    foreignness = rays.sample(_foreignness(I, depth, radius))
    scores = _edge_scores(along) + _area_scores(foreignness, rays.sample(depth))
    ends = ndimage.grey_closing(best_outline(scores, STIFFNESS), 9, mode="wrap")  # bridges the sulci

    skull = _skull_share(along, rays.sample(filled.astype(float)), ends)
    if skull < 0.6 and _is_cut_out(I, filled, head):
        return fill_holes(content)
    if skull < 0.15:  # stripped, and then compressed or given noise
        return _enlarge(head | ndimage.binary_opening(I > DARK, iterations=2), zoom, image.shape)
    return rays.inside(ends + 1, image.shape, zoom)


def _is_cut_out(I: np.ndarray, filled: np.ndarray, head: np.ndarray) -> bool:
    """Whether the flat background comes up to the tissue, with no wide band of the air's noise between."""
    rim = I[filled & ~ndimage.binary_erosion(filled, iterations=2, border_value=1)]
    small = filled.sum() < max(1.25 * head.sum(), filled.size / 4)
    return small or (rim.size > 0 and np.percentile(rim, 75) > 0.3)


def _shrink(image: np.ndarray, zoom: int) -> np.ndarray:
    h, w = image.shape[0] // zoom, image.shape[1] // zoom
    rows = image[: h * zoom, : w * zoom].reshape(h, zoom, -1).mean(axis=1, dtype=float)
    return rows.reshape(h, w, zoom).mean(axis=2)


def _enlarge(mask: np.ndarray, zoom: int, shape: tuple[int, ...]) -> np.ndarray:
    return np.pad(mask, (0, 1)).repeat(zoom, 0).repeat(zoom, 1)[: shape[0], : shape[1]]


def _head(image: np.ndarray) -> np.ndarray:
    """The largest thing that is brighter than the air, with its gaps closed and its holes filled."""
    smooth = ndimage.gaussian_filter(image, min(image.shape) / 256)
    cap, top = np.percentile(smooth, [95, 99.9])
    split = max(otsu_threshold(np.minimum(smooth, cap)), 0.12 * top)  # neither fat nor noise may decide it
    air, gap = np.median(smooth[smooth <= split]), max(1, min(image.shape) // 40)
    bright = smooth > air + 0.6 * (split - air)
    for lines in (bright[:gap], bright[-gap:], bright.T[:gap], bright.T[-gap:]):
        lines[lines.mean(axis=1) > 0.9] = False  # a white frame around the picture
    solid = fill_holes(ndimage.maximum_filter(bright, 2 * gap + 1))
    return largest_part(ndimage.binary_opening(ndimage.minimum_filter(solid, 2 * gap + 1), iterations=gap))


def _window(reach: float, radius: float) -> int:
    return 2 * round(reach * radius) + 1


def _without_ventricles(I: np.ndarray, depth: np.ndarray, radius: float) -> np.ndarray:
    """What is dark but walled in by thick tissue is a ventricle or a cyst, and so counts as brain."""
    tissue = (I > 0.7) & (depth > SHELL / 2)
    walls = ndimage.grey_opening(tissue, _window(0.04, radius))
    return np.where(fill_holes(walls) & ~tissue, 1, I)


def _foreignness(I: np.ndarray, depth: np.ndarray, radius: float) -> np.ndarray:
    """How unlike the brain each pixel is: 0 for brain, and about 10 for bone, air or fat.

    Fat is bright and thin, where a tumour is bright and thick. Deep down, a thin dark line is only a sulcus.
    """
    deep = np.clip((depth - SHELL / 2) / 0.2, 0, 1)
    brightest = max(1.3, 1.15 * np.percentile(I[depth > SHELL], 85))  # of healthy brain
    thin = I - ndimage.grey_opening(I, _window(0.08, radius))
    fat = np.clip(np.minimum(thin, I - brightest) / 0.4, 0, 1)
    without_lines = ndimage.grey_closing(I, _window(0.025, radius))
    bone, air = np.clip(1 - I / DARK, 0, 1), np.clip(1 - without_lines / DARK, 0, 1)
    return (1 - deep) * (12 * bone + 7 * fat) + deep * (9 * air + 4 * fat)


def _arc(samples: int) -> np.ndarray:
    """Near the centre a ray stands for less of the outline, and so has less say."""
    return np.minimum(STEP * np.arange(samples) / 0.8, 1)


def _area_scores(foreignness: np.ndarray, depth: np.ndarray) -> np.ndarray:
    """The worth of all that a ray has passed: each pixel of brain adds, and others take away."""
    worth = 0.9 - foreignness - 30 * (depth < SCALP)
    return STEP * (_arc(worth.shape[1]) * worth).cumsum(axis=1)


def _edge_scores(I: np.ndarray) -> np.ndarray:
    """High where tissue drops into darkness, provided that something bright, the scalp, lies beyond."""
    tissue = np.minimum(I, 1)  # so that the edge of a bright tumour is no drop
    drop = _stretch(tissue, -3, 1).mean(axis=0) - _stretch(tissue, 1, 4).mean(axis=0)
    darkness = 1 - _stretch(tissue, 0, 5).min(axis=0)
    rise = _stretch(I, 4, 25).max(axis=0) - _stretch(I, 0, 7).min(axis=0)
    return _arc(I.shape[1]) * np.clip(rise / 0.3, 0, 1) * (drop + 0.7 * darkness)


def _stretch(I: np.ndarray, first: int, end: int) -> np.ndarray:
    """The samples from `first` to `end` steps farther out than each one, along a new first axis."""
    padded = np.pad(I, [(0, 0), (3, end)], "edge")
    shifted = np.lib.stride_tricks.sliding_window_view(padded, I.shape[1], axis=1).swapaxes(0, 1)
    return shifted[3 + first : 3 + end]


def _skull_share(I: np.ndarray, in_content: np.ndarray, ends: np.ndarray) -> float:
    """The share of rays that pass something dark beyond the outline, and then something brighter.

    The background between two lobes of a stripped brain is dark too, but there the ray has left the content.
    """
    at_end = slice(None), np.arange(len(ends)), ends
    beyond, unbroken = (_stretch(values, 0, round(SHELL / STEP))[at_end] for values in (I, in_content > 0.5))
    darkest = np.minimum.accumulate(beyond)
    past_bone = (beyond - darkest > 0.25) & (darkest < 0.75) & np.minimum.accumulate(unbroken)
    return float(past_bone.any(axis=0).mean())
