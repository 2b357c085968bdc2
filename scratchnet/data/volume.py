"""A volume is a grid of voxels, and an affine map from their indices to millimetres in the patient.

    (right, anterior, superior, 1) = affine @ (i, j, k, 1)

Files store their axes in any order and direction. Swapping and flipping them, without resampling, gives every
volume the radiologist's view: slices run from the feet up, the face is at the top, and the patient's right is
on the left.
"""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from scratchnet.data.errors import InputError, blaming
from scratchnet.data.recent import Recent

MAX_VOXELS = 1024 * 1024 * 256
MAX_SIDE = 8192
AIR = 0.15  # a slice with less than this share of the median slice's range shows only noise
SLAB = 16  # a stack that is this many times as wide as it is deep cannot be cut another way
MILLIMETRES = {"mm": 1.0, "meter": 1000.0, "micron": 0.001, "unknown": 1.0}  # in each of NIfTI's units

# Where the slices, rows and columns run to, in a sagittal, a coronal and an axial view.
VIEWS = ("LIP", "PIL", "SPL")

_images: Recent[np.ndarray] = Recent(budget=1 << 24)
_masks: Recent[np.ndarray] = Recent(budget=1 << 24)


@dataclass(frozen=True, eq=False)
class Volume:
    """What a header says. The voxels stay on disk until they are asked for."""

    path: str
    stored_shape: tuple[int, ...]
    affine: np.ndarray = field(repr=False)
    decode: Callable[[], np.ndarray] = field(repr=False)  # the voxels in the file's own order
    files: tuple[str, ...] = field(default=(), repr=False)  # of a DICOM series, in the order of its slices
    identity: str = field(default="", repr=False)  # the same for one patient's series; never to be shown
    sequence: str = ""  # the MRI sequence, where its name tells
    unit: str = "mm"  # of the affine; "unknown" if the header gives no voxel size

    def __post_init__(self) -> None:
        size = " x ".join(map(str, self.stored_shape))
        if len(self.stored_shape) != 3 or min(self.stored_shape) < 1:
            raise InputError(f"{self.path}: is {size}, not one 3-D volume; save each in a file of its own")
        if math.prod(self.stored_shape) > MAX_VOXELS or max(self.stored_shape) > MAX_SIDE:
            raise InputError(
                f"{self.path}: {size} is more than the limit of {MAX_VOXELS:,} voxels, or {MAX_SIDE} a side"
            )
        if not np.isfinite(self.affine).all() or np.linalg.matrix_rank(self.affine[:3, :3]) < 3:
            raise InputError(f"{self.path}: its header gives no valid orientation")

    @cached_property
    def _turn(self) -> np.ndarray:
        """For each stored axis, the axis of the view that it becomes, and -1 if it is flipped."""
        from nibabel.orientations import axcodes2ornt, io_orientation, ornt_transform

        stored = io_orientation(self.affine)
        depth, width, _ = sorted(self.stored_shape)
        is_slab = depth == 1 or SLAB * depth <= width
        view = VIEWS[int(stored[np.argmin(self.stored_shape), 0]) if is_slab else 2]
        return ornt_transform(stored, axcodes2ornt(view)).astype(int)

    def to_view(self, stored: np.ndarray) -> np.ndarray:
        axes, directions = self._turn.T
        return np.flip(stored, tuple(np.flatnonzero(directions < 0))).transpose(np.argsort(axes))

    def to_stored(self, view: np.ndarray) -> np.ndarray:
        axes, directions = self._turn.T
        return np.flip(view.transpose(axes), tuple(np.flatnonzero(directions < 0)))

    @property
    def shape(self) -> tuple[int, ...]:
        """(slices, rows, columns)"""
        return tuple(self.stored_shape[axis] for axis in np.argsort(self._turn[:, 0]))

    @property
    def spacing(self) -> tuple[float, ...]:
        """Millimetres between slices, rows and columns."""
        steps = np.linalg.norm(self.affine[:3, np.argsort(self._turn[:, 0])], axis=0)
        return tuple((steps * MILLIMETRES[self.unit]).tolist())

    def corners(self) -> np.ndarray:
        """(2, 2, 2, 3): where the view's corner voxels lie in the patient."""
        indices = np.array(list(itertools.product(*((0, n - 1) for n in self.stored_shape), [1])))
        places = (indices @ self.affine[:3].T).T.reshape(3, 2, 2, 2)
        return np.stack([self.to_view(coordinate) for coordinate in places], axis=-1)

    def voxels(self) -> np.ndarray:
        """The values as (slices, rows, columns), unscaled. NaN marks the outside, and becomes black."""
        with blaming(self.path, "volume"):
            stored = self.decode()
            if stored.shape != self.stored_shape or stored.dtype.kind not in "buif":
                raise InputError(f"holds {stored.dtype} {stored.shape}, not grey {self.stored_shape}")
            if stored.dtype.kind == "f" and not np.isfinite(stored).all():
                if np.isinf(stored).any() or np.isnan(stored).all():
                    raise InputError("holds infinite voxels, or nothing but NaN")
                stored = np.nan_to_num(stored, nan=min(np.nanmin(stored), 0))
        return np.require(self.to_view(stored), stored.dtype.newbyteorder("="), ["C", "W"])

    def image(self, index: int) -> np.ndarray:
        """One slice. Neighbouring calls, from any thread, share one decoding."""
        return _images.get(self, lambda: _flatten_air(self.voxels()), math.prod(self.shape))[index].copy()

    def mask(self, index: int) -> np.ndarray:
        """One slice of a volume of labels: True at all but 0."""
        return _masks.get(self, lambda: self.voxels() != 0, math.prod(self.shape))[index].copy()


def three_axes(shape: tuple[int, ...]) -> tuple[int, ...]:
    """(x, y) and (x, y, z, 1) are volumes too. Any other shape stays, for `Volume` to refuse."""
    return (*shape, 1)[:3] if math.prod(shape[3:]) == 1 else tuple(shape)


def _flatten_air(voxels: np.ndarray) -> np.ndarray:
    """Make the slices beyond the head constant. Scaled by its own range, their noise would fill all greys."""
    low, high = voxels.min(axis=(1, 2)), voxels.max(axis=(1, 2))
    ranges = high.astype(float) - low
    air = ranges < AIR * np.median(ranges)
    voxels[air] = low[air, None, None]
    return voxels


def check_alignment(mask: Volume, image: Volume) -> None:
    """A mask may be stored in another order than its image, but must cover the same voxels."""
    if mask.shape != image.shape:
        raise InputError(
            f"{mask.path}: the mask is {mask.stored_shape}, but {image.path} is {image.stored_shape}"
        )
    apart = np.linalg.norm(mask.corners() - image.corners(), axis=-1).max() * MILLIMETRES[image.unit]
    if apart > min(image.spacing) / 2:
        raise InputError(
            f"{mask.path}: by their headers, the mask lies up to {apart:.1f} mm off {image.path};"
            " save it with its image's affine"
        )
