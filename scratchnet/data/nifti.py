"""NIfTI volumes, through nibabel."""

import math
import os
from functools import partial
from typing import Any

import numpy as np

from scratchnet.data.volume import Volume, three_axes

BEST_COMPRESSION = 1032  # deflate cannot do better
UNITS = {1: "meter", 2: "mm", 3: "micron"}


def open_nifti(path: str) -> Volume:
    import nibabel

    size = os.path.getsize(path)
    image: Any = nibabel.load(path)
    shape, stored = three_axes(image.shape), image.dataobj
    layout = shape, stored.dtype, stored.offset, stored.slope, stored.inter
    unit = UNITS.get(int(image.header["xyzt_units"]) % 8, "mm")  # most files name none, and mean that
    volume = Volume(path, shape, image.affine, partial(_decode, path, layout), unit=unit)
    if math.prod(shape) * stored.dtype.itemsize > size * BEST_COMPRESSION:
        raise EOFError("its voxels end early")
    return volume


def _decode(path: str, layout: tuple) -> np.ndarray:
    import nibabel

    with nibabel.openers.ImageOpener(path) as file:
        voxels = np.asanyarray(nibabel.arrayproxy.ArrayProxy(file, layout, mmap=False))
        file.read(1)  # gzip tests its checksum only at the end
    return voxels
