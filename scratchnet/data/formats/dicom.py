"""DICOM files, and the volumes that their series form."""

import itertools
import os
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from scratchnet.data.errors import blaming
from scratchnet.data.formats import dicom_tags
from scratchnet.data.formats.dicom_tags import Tags
from scratchnet.data.formats.pictures import to_grey
from scratchnet.data.volume import Volume

SUFFIXES = (".dcm", ".dicom", ".ima")
LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])  # DICOM's x and y run to the left and the back
# Frames belong to one volume only if they agree in these, and in their orientation.
STACK_TAGS = ("SeriesInstanceUID", "SeriesDescription", "Rows", "Columns", "EchoNumbers", "EchoTime")


@dataclass(frozen=True, eq=False)
class Plane:
    """Where a file's picture, or one frame of it, lies in the patient."""

    path: str
    frame: int
    steps: np.ndarray  # (2, 3) millimetres from one column to the next, and from one row to the next
    position: np.ndarray  # (3,) of the first pixel
    rescale: tuple[float, float]  # slope, intercept
    instance: str  # the same in copies of a file
    unit: str  # "unknown" where the millimetres are made up


def is_dicom(path: str | os.PathLike[str]) -> bool:
    """By the mark in its first bytes, whatever its extension. Only old files lack that, but end in .dcm."""
    if os.fspath(path).lower().endswith(SUFFIXES):
        return True
    if not os.path.isfile(path):
        return False
    with open(path, "rb") as file:
        return file.read(132)[128:] == b"DICM"


def open_series(paths: Iterable[str], is_chosen: bool = False) -> tuple[list[Volume], dict[str, str]]:
    """The volumes that these files form, and why each other file was skipped.

    Slices that are no even stack, such as chosen ones, are a volume each.
    """
    groups: dict[tuple[object, ...], tuple[Tags, list[Plane]]] = {}
    skipped = {}
    parsed: dicom_tags.Parsed = {}
    for path in paths:
        with blaming(path, "DICOM file"):
            for frame, tags in enumerate(dicom_tags.read_frames(path, parsed)):
                if reason := dicom_tags.why_skipped(tags, is_chosen):
                    skipped[path] = reason
                    continue
                key = os.path.dirname(path), dicom_tags.identity(tags, path), *map(tags.get, STACK_TAGS)
                groups.setdefault(key, (tags, []))[1].append(_plane(path, frame, tags))
    volumes = []
    for tags, planes in groups.values():
        for parallel in _by_orientation(planes):
            stack = _without_copies(parallel)
            visits = Counter(tuple(plane.position.round(2)) for plane in stack)
            if len(visits) > 1 and min(visits.values()) > 1:
                skipped |= dict.fromkeys((plane.path for plane in stack), "series that repeat in time")
            else:
                volumes += [_volume(part, tags) for part in _even_stacks(stack)]
    used = {path for volume in volumes for path in volume.files}
    return volumes, {path: reason for path, reason in skipped.items() if path not in used}


def _plane(path: str, frame: int, tags: Tags) -> Plane:
    cosines = tags.get("ImageOrientationPatient", ())  # all 0 in some derived images
    directions = np.array(cosines if any(cosines) else [1, 0, 0, 0, 1, 0], float).reshape(2, 3)
    spacing = np.array(tags.get("PixelSpacing", [0, 0]), float)  # between rows, between columns
    position = np.array(tags.get("ImagePositionPatient", [0, 0, 0]), float).reshape(3)
    is_measured = bool(spacing.all())
    steps = directions * spacing[::-1, None] if is_measured else directions
    if tags.get("frame"):  # without functional groups, only the first frame has a position
        gap = abs(float(tags.get("SpacingBetweenSlices") or tags.get("SliceThickness", 0)))
        position += frame * (gap or 1) * np.cross(*directions)
        is_measured &= bool(gap)
    rescale = float(tags.get("RescaleSlope", 1)), float(tags.get("RescaleIntercept", 0))
    instance = str(tags.get("SOPInstanceUID") or os.path.basename(path))
    return Plane(path, frame, steps, position, rescale, instance, "mm" if is_measured else "unknown")


def _by_orientation(planes: list[Plane]) -> Iterable[list[Plane]]:
    steps = np.array([plane.steps for plane in planes])
    left = np.arange(len(planes))
    while len(left):
        alike = np.isclose(steps[left], steps[left[0]], atol=1e-3, equal_nan=True).all(axis=(1, 2))
        yield [planes[k] for k in left[alike]]
        left = left[~alike]


def _without_copies(planes: list[Plane]) -> list[Plane]:
    """`IM7 copy` would spoil the stack. Where all look like copies, their ids and positions were erased."""
    distinct: dict[tuple[object, ...], Plane] = {}
    for plane in planes:
        distinct.setdefault((plane.instance, plane.frame, *plane.position), plane)
    return list(distinct.values()) if len(distinct) > 1 else planes


def _even_stacks(planes: list[Plane]) -> list[list[Plane]]:
    """All parallel planes in their order in space, if evenly spaced. Or else each file's, or each plane."""
    if len(planes) == 1:
        return [planes]
    normal = np.cross(*planes[0].steps)
    ordered = sorted(planes, key=lambda plane: plane.position @ normal)
    gaps = np.diff([plane.position for plane in ordered], axis=0)
    step = gaps.mean(axis=0)
    if np.linalg.norm(gaps - step, axis=1).max() < np.linalg.norm(step) / 10 and step @ normal > 1e-6:
        return [ordered]
    files = [list(frames) for _, frames in itertools.groupby(planes, lambda plane: plane.path)]
    if len(files) == 1:
        return [[plane] for plane in ordered]
    return [stack for frames in files for stack in _even_stacks(frames)]


def _volume(planes: list[Plane], tags: Tags) -> Volume:
    first, last = planes[0], planes[-1]
    if len(planes) > 1:
        step = (last.position - first.position) / (len(planes) - 1)
    else:
        normal = np.cross(*first.steps)
        step = normal / (np.linalg.norm(normal) or 1)
    affine = np.eye(4)
    affine[:3] = np.column_stack([*first.steps, step, first.position])
    return Volume(
        first.path,
        (tags["Columns"], tags["Rows"], len(planes)),
        LPS_TO_RAS @ affine,
        partial(_decode, planes),
        files=tuple(dict.fromkeys(plane.path for plane in planes)),
        identity=dicom_tags.identity(tags, first.path),
        series="s" + dicom_tags.digest(first.instance, first.frame, *map(tags.get, STACK_TAGS))[:10],
        protocol=dicom_tags.protocol(tags),
        sequence=dicom_tags.sequence(tags),
        unit=last.unit,
    )


def _decode(planes: list[Plane]) -> np.ndarray:
    """(columns, rows, planes). What the files declare as padding becomes black."""
    pictures, padding = [], []
    for path, own in itertools.groupby(planes, lambda plane: plane.path):
        with blaming(path, "DICOM file"):
            frames, is_padding = _read_pixels(path)
            for plane in own:
                slope, intercept = plane.rescale
                picture = frames[plane.frame]
                pictures.append(picture if plane.rescale == (1, 0) else picture * slope + intercept)
                padding.append(is_padding[plane.frame])
    voxels = np.stack(pictures)
    if any(one.any() for one in padding):
        is_padding = np.stack(padding)
        voxels[is_padding] = voxels[~is_padding].min(initial=0)
    return voxels.T


def _read_pixels(path: str) -> tuple[np.ndarray, np.ndarray]:
    """(frames, rows, columns) in grey, with bright as high; and where they are padding."""
    import pydicom

    dataset = pydicom.dcmread(path, force=True)
    pixels, kind = _stored_pixels(dataset), dataset.PhotometricInterpretation
    shape = -1, dataset.Rows, dataset.Columns
    if not kind.startswith("MONOCHROME"):
        colours = pydicom.pixels.apply_color_lut(pixels, dataset) if kind == "PALETTE COLOR" else pixels
        grey = to_grey(colours).reshape(shape)
        return grey, np.zeros(grey.shape, bool)
    is_padding = np.zeros(pixels.shape, bool)
    if (value := dataset.get("PixelPaddingValue")) is not None:
        limit = dataset.get("PixelPaddingRangeLimit")
        # Some scanners write a negative value as an unsigned one.
        low, high = np.sort(np.array([value, value if limit is None else limit]).astype(pixels.dtype))
        is_padding = (low <= pixels) & (pixels <= high)
    if kind == "MONOCHROME1":  # white is zero
        pixels = (2**dataset.BitsStored - 1 if pixels.dtype.kind == "u" else -1) - pixels
    return pixels.reshape(shape), is_padding.reshape(shape)


def _stored_pixels(dataset: Any) -> np.ndarray:
    """pydicom decodes all but JPEG lossless, JPEG-LS and 12-bit JPEG, which imagecodecs does."""
    from pydicom import encaps, uid

    syntax = dataset.file_meta.setdefault("TransferSyntaxUID", uid.ImplicitVRLittleEndian).value
    if syntax not in (
        uid.JPEGLossless,
        uid.JPEGLosslessSV1,
        uid.JPEGExtended12Bit,
        *uid.JPEGLSTransferSyntaxes,
    ):
        return dataset.pixel_array
    import imagecodecs

    decode = imagecodecs.jpegls_decode if syntax in uid.JPEGLSTransferSyntaxes else imagecodecs.jpeg8_decode
    frames = list(
        encaps.generate_frames(dataset.PixelData, number_of_frames=int(dataset.get("NumberOfFrames") or 1))
    )
    if not all(b"\xff\xd9" in frame[-8:] for frame in frames):  # the decoders would make up the rest
        raise EOFError("its pixels end early")
    pixels = np.stack([decode(frame) for frame in frames])
    if pixels.shape[1:3] != (dataset.Rows, dataset.Columns):
        raise ValueError("its pixels have another size than its header gives")
    if dataset.PixelRepresentation:  # JPEG knows no sign: shift the stored bits to the top, and back
        unused = 8 * pixels.itemsize - dataset.BitsStored
        pixels = (pixels << unused).view(f"i{pixels.itemsize}") >> unused
    return pixels
