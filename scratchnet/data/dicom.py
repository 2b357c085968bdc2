"""DICOM files, and the series that they form.

Of the fields that identify a person, only a hash is kept, to tell which series are one patient's. Not even
that is shown: a patient is named after a file or folder.
"""

import hashlib
import itertools
import os
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from scratchnet.data.errors import InputError, blaming
from scratchnet.data.names import plain, sequence_named
from scratchnet.data.pictures import check_file_size, check_header, to_grey
from scratchnet.data.volume import MAX_SIDE, Volume

SUFFIXES = (".dcm", ".dicom", ".ima")
NOBODY = re.compile(r"[\W_0x]*|(anon[a-z]*|unknown|none|n/?a|removed|patient)[\W_]*(patient|id|name)?")
LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])  # DICOM's x and y run to the left and the back


@dataclass(frozen=True, eq=False)
class Plane:
    """Where a file's picture, or one frame of it, lies in the patient."""

    path: str
    frame: int
    shape: tuple[int, int]  # columns, rows
    steps: np.ndarray  # (2, 3) millimetres from one column to the next, and from one row to the next
    position: np.ndarray  # (3,) of the first pixel
    rescale: tuple[float, float]  # slope, intercept
    instance: str  # the same in copies of a file
    series: str
    sequence: str
    identity: str
    unit: str  # "unknown" where the millimetres are made up


def is_dicom(path: str | os.PathLike[str]) -> bool:
    """By the mark in its first bytes. Scanners write files without an extension."""
    if not os.path.isfile(path):
        return False
    with open(path, "rb") as file:
        return file.read(132)[128:] == b"DICM"


def open_series(paths: Iterable[str]) -> list[Volume]:
    """The volumes that these files form. Files that are no even stack, such as chosen slices, stay single."""
    series = defaultdict(list)
    for plane in itertools.chain.from_iterable(map(_read_header, paths)):
        series[os.path.dirname(plane.path), plane.identity, plane.series, plane.shape].append(plane)
    volumes = []
    for planes in series.values():
        if whole := _stack(_without_copies(planes)):
            volumes.append(whole)
            continue
        for path, frames in itertools.groupby(planes, lambda plane: plane.path):
            if not (single := _stack(list(frames))):
                raise InputError(f"{path}: its frames are not one even stack of slices")
            volumes.append(single)
    return volumes


def _without_copies(planes: list[Plane]) -> list[Plane]:
    """`IM7 copy` would spoil the stack. Where all look like copies, their ids and positions were erased."""
    distinct: dict[tuple[object, ...], Plane] = {}
    for plane in planes:
        distinct.setdefault((plane.instance, plane.frame, *plane.position), plane)
    return list(distinct.values()) if len(distinct) > 1 else planes


def _stack(planes: list[Plane]) -> Volume | None:
    """Planes in their order in space, whatever their names, if they are parallel and evenly spaced."""
    normal = np.cross(*planes[0].steps)
    planes = sorted(planes, key=lambda plane: plane.position @ normal)
    first, step = planes[0], normal / (np.linalg.norm(normal) or 1)
    if len(planes) > 1:
        gaps = np.diff([plane.position for plane in planes], axis=0)
        step = gaps.mean(axis=0)
        parallel = np.allclose([plane.steps for plane in planes], first.steps, atol=1e-3)
        even = np.linalg.norm(gaps - step, axis=1).max() < np.linalg.norm(step) / 10
        if not (parallel and even and step @ normal > 1e-6):
            return None
    affine = np.eye(4)
    affine[:3] = np.column_stack([*first.steps, step, first.position])
    files = tuple(dict.fromkeys(plane.path for plane in planes))
    shape, decode = (*first.shape, len(planes)), partial(_decode, planes)
    facts = files, first.identity, first.sequence, planes[-1].unit
    return Volume(first.path, shape, LPS_TO_RAS @ affine, decode, *facts)


def _read_header(path: str) -> list[Plane]:
    """Nothing for a file that holds no scan: a report, a directory, a segmentation."""
    import pydicom

    with blaming(path, "DICOM file"):
        check_file_size(path)
        header = pydicom.dcmread(path, stop_before_pixels=True, force=True)
        if "Rows" not in header:
            kind = header.get("SOPClassUID") or header.file_meta.get("MediaStorageSOPClassUID")
            if not kind or "Image" in kind.name:
                raise InputError("not a DICOM file, or one that ends early")
            return []
        if header.get("Modality") in ("SEG", "RTDOSE") or "MOSAIC" in header.get("ImageType", ()):
            return []
        frames = int(header.get("NumberOfFrames") or 1)
        check_header(header.Rows * header.Columns, 1)
        if not 0 < frames <= MAX_SIDE:
            raise InputError(f"has {frames} frames; the limit is {MAX_SIDE}")
        return [_plane(path, header, frame) for frame in range(frames)]


def _plane(path: str, header: Any, frame: int) -> Plane:
    def numbers(group: str, name: str, default: Any) -> np.ndarray:
        """A file of several frames keeps each field in a group: the frame's own, or one that all share."""
        own = header.get("PerFrameFunctionalGroupsSequence")
        holders = [*([own[frame]] if own else []), *header.get("SharedFunctionalGroupsSequence", [])]
        places = [*(holder[group][0] for holder in holders if holder.get(group)), header]
        values = (place.get(name) for place in places)
        return np.array(next((value for value in values if value not in (None, "")), default), float)

    directions = numbers("PlaneOrientationSequence", "ImageOrientationPatient", [1, 0, 0, 0, 1, 0])
    spacing = numbers("PixelMeasuresSequence", "PixelSpacing", [0, 0])  # between rows, between columns
    position = numbers("PlanePositionSequence", "ImagePositionPatient", [0, 0, 0])
    is_measured = bool(spacing.all())
    if frame and "PerFrameFunctionalGroupsSequence" not in header:  # only the first frame has a position
        measure = partial(numbers, "PixelMeasuresSequence", default=0)
        gap = abs(measure("SpacingBetweenSlices") or measure("SliceThickness"))
        position += frame * (gap or 1) * np.cross(*directions.reshape(2, 3))
        is_measured &= bool(gap)
    rescale = partial(numbers, "PixelValueTransformationSequence")
    return Plane(
        path,
        frame,
        (header.Columns, header.Rows),
        directions.reshape(2, 3) * (spacing[::-1, None] if spacing.all() else 1),
        position.reshape(3),
        (float(rescale("RescaleSlope", 1)), float(rescale("RescaleIntercept", 0))),
        str(header.get("SOPInstanceUID") or path),
        str(header.get("SeriesInstanceUID")),
        sequence_named(str(header.get("SeriesDescription"))),
        _identity(header),
        "mm" if is_measured else "unknown",
    )


def _identity(header: Any) -> str:
    """The first of these that an anonymiser has left: the id, the name and birth date, the study."""
    text = {key: plain(str(header.get(key) or "")) for key in ("PatientID", "PatientName")}
    if not NOBODY.fullmatch(text["PatientID"]):
        who = text["PatientID"]
    elif not NOBODY.fullmatch(text["PatientName"]):
        who = f"{text['PatientName']} {header.get('PatientBirthDate')}"
    else:
        who = header.get("StudyInstanceUID") or header.get("SeriesInstanceUID") or header.filename
    return hashlib.sha256(ascii(str(who)).encode()).hexdigest()


def _decode(planes: list[Plane]) -> np.ndarray:
    """(columns, rows, planes)"""
    pictures = []
    for path, own in itertools.groupby(planes, lambda plane: plane.path):
        with blaming(path, "DICOM file"):
            frames = _read_frames(path)
            for plane in own:
                slope, intercept = plane.rescale
                picture = frames[plane.frame]
                pictures.append(picture if plane.rescale == (1, 0) else picture * slope + intercept)
    return np.stack(pictures).T


def _read_frames(path: str) -> np.ndarray:
    """(frames, rows, columns) in grey, with bright as high."""
    import pydicom

    dataset = pydicom.dcmread(path, force=True)
    syntax = dataset.file_meta.setdefault("TransferSyntaxUID", pydicom.uid.ImplicitVRLittleEndian).value
    if not pydicom.pixels.get_decoder(syntax).is_available:
        raise InputError(f"its compression, {syntax.name}, needs `pip install python-gdcm`")
    pixels, kind = dataset.pixel_array, dataset.PhotometricInterpretation
    if kind == "PALETTE COLOR":
        pixels = pydicom.pixels.apply_color_lut(pixels, dataset)
    if kind == "MONOCHROME1":  # white is zero
        pixels = (2**dataset.BitsStored - 1 if pixels.dtype.kind == "u" else -1) - pixels
    elif kind != "MONOCHROME2":
        pixels = to_grey(pixels)
    return pixels.reshape(-1, dataset.Rows, dataset.Columns)
