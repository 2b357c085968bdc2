"""One door to every format: a slice with `read_image` or `read_mask`, a volume with `open_volume`."""

import math
import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from scratchnet.data import dicom, pictures
from scratchnet.data.errors import InputError, blaming
from scratchnet.data.matlab import MatFile
from scratchnet.data.names import split_suffix
from scratchnet.data.volume import Volume

NIFTI, METAIMAGE = (".nii", ".nii.gz"), (".mha", ".mhd")
BEST_COMPRESSION = 1032  # deflate cannot do better


def read_image(path: str | os.PathLike[str]) -> np.ndarray:
    """One slice as a 2-D grey array, with its values unclipped and unscaled: a picture, DICOM or .mat file.

    Colours become luma, transparent parts black, and a picture with an EXIF orientation is turned upright.
    """
    return _read_slice(os.fspath(path), as_mask=False)


def read_mask(path: str | os.PathLike[str]) -> np.ndarray:
    """A 2-D bool array that is True at every label but the background: 0/1, 0/255, colours or a palette."""
    return _read_slice(os.fspath(path), as_mask=True)


def _read_slice(path: str, as_mask: bool) -> np.ndarray:
    suffix = split_suffix(path)[1]
    if suffix == ".mat":
        return MatFile(path).mask() if as_mask else MatFile(path).image()
    if suffix not in NIFTI + METAIMAGE:
        try:
            return pictures.read_picture_mask(path) if as_mask else pictures.read_picture(path)
        except InputError:
            if suffix not in dicom.SUFFIXES and not dicom.is_dicom(path):
                raise
    volume = open_volume(path)
    if volume.shape[0] > 1:
        raise InputError(f"{path}: holds {volume.shape[0]} slices, not one; see open_volume")
    return volume.voxels()[0] != 0 if as_mask else volume.voxels()[0]


def open_volume(path: str | os.PathLike[str]) -> Volume:
    """A NIfTI or MetaImage file, a DICOM file, or a folder with one DICOM series. Reads only headers."""
    path = os.fspath(path)
    suffix = split_suffix(path)[1]
    if os.path.isdir(path):
        found = dicom.open_series(str(file) for file in sorted(Path(path).iterdir()) if dicom.is_dicom(file))
    elif suffix in NIFTI + METAIMAGE:
        with blaming(path, "volume"):
            return _open_nifti(path) if suffix in NIFTI else _open_metaimage(path)
    else:
        found = dicom.open_series([path])
    if len(found) != 1:
        raise InputError(f"{path}: holds {len(found)} DICOM series or separate slices, not one")
    return found[0]


def _open_nifti(path: str) -> Volume:
    import nibabel

    size = os.path.getsize(path)
    image: Any = nibabel.load(path)
    shape, stored = _three_axes(image.shape), image.dataobj
    layout = shape, stored.dtype, stored.offset, stored.slope, stored.inter
    volume = Volume(path, shape, image.affine, partial(_decode_nifti, path, layout))
    if math.prod(shape) * stored.dtype.itemsize > size * BEST_COMPRESSION:
        raise EOFError("its voxels end early")
    return volume


def _decode_nifti(path: str, layout: tuple) -> np.ndarray:
    import nibabel

    with nibabel.openers.ImageOpener(path) as file:
        voxels = np.asanyarray(nibabel.arrayproxy.ArrayProxy(file, layout, mmap=False))
        file.read(1)  # gzip tests its checksum only at the end
    return voxels


def _open_metaimage(path: str) -> Volume:
    try:
        import SimpleITK
    except ImportError:
        raise InputError("MetaImage files need `pip install SimpleITK`") from None

    reader = SimpleITK.ImageFileReader()
    reader.SetImageIO("MetaImageIO")
    reader.SetFileName(path)
    _call_itk(reader.ReadImageInformation)
    axes, channels = reader.GetDimension(), reader.GetNumberOfComponents()
    shape = _three_axes(reader.GetSize()) + (channels,) * (channels > 1)
    n, affine = min(axes, 3), np.eye(4)
    affine[:n, :n] = (np.reshape(reader.GetDirection(), (axes, axes)) * reader.GetSpacing())[:n, :n]
    affine[:n, 3] = reader.GetOrigin()[:n]
    return Volume(path, shape, dicom.LPS_TO_RAS @ affine, partial(_decode_metaimage, path, shape))


def _decode_metaimage(path: str, shape: tuple[int, ...]) -> np.ndarray:
    import SimpleITK

    image = _call_itk(partial(SimpleITK.ReadImage, path, imageIO="MetaImageIO"))
    return SimpleITK.GetArrayFromImage(image).T.reshape(shape)


def _call_itk(read: Callable[[], Any]) -> Any:
    try:
        return read()
    except RuntimeError:  # whose text is about ITK's own source files
        raise InputError("damaged or truncated MetaImage file, or one whose data file is missing") from None


def _three_axes(shape: tuple[int, ...]) -> tuple[int, ...]:
    """(x, y) and (x, y, z, 1) are volumes too. Any other shape stays, for `Volume` to refuse."""
    return (*shape, 1)[:3] if math.prod(shape[3:]) == 1 else tuple(shape)
