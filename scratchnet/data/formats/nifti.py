"""NIfTI volumes, through nibabel."""

import math
import os
from functools import partial
from typing import Any

import numpy as np

from scratchnet.data.volume import Volume, check_channel, three_axes

BEST_COMPRESSION = 1032  # deflate cannot do better
UNITS = {1: "meter", 2: "mm", 3: "micron"}


def open_nifti(path: str, channel: int | None = None) -> Volume:
    import nibabel

    size = os.path.getsize(path)
    image: Any = nibabel.load(path)
    shape, channels, stored = three_axes(image.shape[:3]), math.prod(image.shape[3:]), image.dataobj
    check_channel(shape, channels, channel)
    length = math.prod(shape) * stored.dtype.itemsize  # of one channel; they are stored one after another
    layout = shape, stored.dtype, stored.offset + length * (channel or 0), stored.slope, stored.inter
    decode = partial(_decode, path, layout, stored.offset + length * channels)
    unit = UNITS.get(int(image.header["xyzt_units"]) % 8, "mm")  # most files name none, and mean that
    volume = Volume(path, shape, image.affine, decode, unit=unit, nifti_header=image.header)
    if length * channels > size * BEST_COMPRESSION:
        raise EOFError("its voxels end early")
    return volume


def _decode(path: str, layout: tuple, end: int) -> np.ndarray:
    import nibabel

    with nibabel.openers.ImageOpener(path) as file:
        voxels = np.asanyarray(nibabel.arrayproxy.ArrayProxy(file, layout, mmap=False))
        file.seek(end)
        file.read(1)  # gzip tests its checksum only at the end
    return voxels
