"""One door to every format: a slice with `read_image` or `read_mask`, a volume with `open_volume`."""

import os
from pathlib import Path

import numpy as np

from scratchnet.data import dicom, pictures
from scratchnet.data.errors import InputError, blaming
from scratchnet.data.matlab import MatFile
from scratchnet.data.metaimage import open_metaimage
from scratchnet.data.names import split_suffix
from scratchnet.data.nifti import open_nifti
from scratchnet.data.volume import Volume

NIFTI, METAIMAGE = (".nii", ".nii.gz"), (".mha", ".mhd")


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
            return open_nifti(path) if suffix in NIFTI else open_metaimage(path)
    else:
        found = dicom.open_series([path])
    if len(found) != 1:
        raise InputError(f"{path}: holds {len(found)} DICOM series or separate slices, not one")
    return found[0]
