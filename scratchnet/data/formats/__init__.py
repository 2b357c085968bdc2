"""One door to every format: a slice with `read_image` or `read_mask`, a volume with `open_volume`."""

import os
from pathlib import Path

import numpy as np

from scratchnet.data.errors import InputError, blaming
from scratchnet.data.formats import dicom, images
from scratchnet.data.formats.labels import as_labels
from scratchnet.data.formats.matlab import MatFile
from scratchnet.data.formats.volume import Volume
from scratchnet.data.formats.volume_files import open_metaimage, open_nifti, open_nrrd
from scratchnet.data.names import split_suffix

NIFTI, NRRD, METAIMAGE = (".nii", ".nii.gz"), (".nrrd", ".nhdr"), (".mha", ".mhd")
VOLUME_SUFFIXES = NIFTI + NRRD + METAIMAGE


def is_volume(file: str) -> bool:
    """Whether it is one file that holds a volume. DICOM is not known by its name."""
    return file.lower().endswith(VOLUME_SUFFIXES)


def is_picture(file: str) -> bool:
    return file.lower().endswith(images.SUFFIXES)


def read_image(path: str | os.PathLike[str]) -> np.ndarray:
    """One slice as a 2-D grey array, with its values unclipped and unscaled: a picture, DICOM or .mat file.

    Colours become luma, transparent parts black, and a picture with an EXIF orientation is turned upright.
    """
    return _read_slice(os.fspath(path), as_mask=False)


def read_mask(path: str | os.PathLike[str]) -> np.ndarray:
    """A 2-D bool array that is True at every label but the background.

    A mask that went through a colour map, JPEG or interpolation is recovered, or else refused.
    """
    return read_labels(os.fspath(path)) != 0


def read_labels(path: str) -> np.ndarray:
    return _read_slice(path, as_mask=True)


def _read_slice(path: str, as_mask: bool) -> np.ndarray:
    suffix = split_suffix(path)[1]
    if suffix == ".mat":
        return MatFile.at(path).mask().view(np.uint8) if as_mask else MatFile.at(path).image()
    if suffix not in VOLUME_SUFFIXES:
        try:
            return images.read_picture_labels(path) if as_mask else images.read_picture(path)
        except InputError:
            if not dicom.is_dicom(path):
                raise
    volume = open_volume(path)
    if volume.shape[0] > 1:
        raise InputError(f"{path}: holds {volume.shape[0]} slices, not one; see open_volume")
    return as_labels(volume.voxels()[0]) if as_mask else volume.voxels()[0]


def open_volume(path: str | os.PathLike[str], channel: int | None = None) -> Volume:
    """A NIfTI, NRRD, MetaImage or DICOM file, or a folder with one DICOM series. Reads only headers.

    `channel` chooses along the fourth axis of a NIfTI or NRRD file.
    """
    path = os.fspath(path)
    suffix = split_suffix(path)[1]
    if os.path.isdir(path):
        files = [str(file) for file in sorted(Path(path).iterdir()) if dicom.is_dicom(file)]
        found, skipped = dicom.open_series(files)
    elif suffix in VOLUME_SUFFIXES:
        with blaming(path, "volume"):
            if suffix in METAIMAGE:
                return open_metaimage(path)
            return open_nifti(path, channel) if suffix in NIFTI else open_nrrd(path, channel)
    else:
        found, skipped = dicom.open_series([path], is_chosen=True)
    if skipped and not found:
        raise InputError(f"{path}: holds no scan, but {' and '.join(sorted(set(skipped.values())))}")
    if len(found) != 1:
        raise InputError(f"{path}: holds {len(found)} DICOM series or separate slices, not one")
    return found[0]
