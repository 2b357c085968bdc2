"""NRRD volumes, through pynrrd, and the segmentations that 3D Slicer saves in that format."""

import bz2
import gzip
import math
import os
import re
from collections import defaultdict
from functools import partial
from typing import Any

import numpy as np

from scratchnet.data.errors import InputError
from scratchnet.data.volume import Volume, check_channel, three_axes

# The signs that turn each of NRRD's spaces into right, anterior, superior.
SPACES = {
    "left-posterior-superior": (-1, -1, 1),
    "lps": (-1, -1, 1),
    "left-anterior-superior": (-1, 1, 1),
    "las": (-1, 1, 1),
    "right-anterior-superior": (1, 1, 1),
    "ras": (1, 1, 1),
}
UNPACKERS: dict[str, Any] = {"gzip": gzip.open, "gz": gzip.open, "bzip2": bz2.open, "bz2": bz2.open}
LARGEST_TYPE = 8  # bytes
UNITS = {"m": "meter", "um": "micron", "microns": "micron"}


def open_nrrd(path: str, channel: int | None = None) -> Volume:
    import nrrd

    header = nrrd.read_header(path)
    sizes = header["sizes"].tolist()
    steps, axes = _steps(header)
    shape = three_axes(tuple(sizes[axis] for axis in axes))
    channels = math.prod(sizes) // max(math.prod(shape), 1)
    segments = _segments(header, channels)
    check_channel(shape, channels, 0 if segments else channel)

    affine, n = np.eye(4), min(steps.shape[1], 3)
    affine[:n, : len(axes[:3])] = steps[axes[:3], :n].T
    if len(axes) == 2:  # one slice: its third axis is the normal
        normal = np.cross(affine[:3, 0], affine[:3, 1])
        affine[:3, 2] = normal / np.linalg.norm(normal)
    affine[:n, 3] = header.get("space origin", np.zeros(3))[:n]
    signs = SPACES.get(header.get("space", "").lower(), SPACES["lps"])  # which ITK also assumes
    is_measured = "space directions" in header or "spacings" in header
    unit = UNITS.get(header.get("space units", ["mm"])[0], "mm") if is_measured else "unknown"

    names = defaultdict(list)
    for name, _, _, label in segments:
        names[name].append(label)
    decode = partial(_decode, path, axes, shape, channel or 0)
    if segments:
        decode = partial(_paint, path, axes, shape, segments)
    return Volume(path, shape, np.diag([*signs, 1]) @ affine, decode, unit=unit, segments=dict(names))


def _steps(header: dict[str, Any]) -> tuple[np.ndarray, list[int]]:
    """The step in space along each axis, and the axes that have one. The others list channels."""
    if "space directions" in header:
        steps = np.asarray(header["space directions"], float)
        return steps, np.flatnonzero(np.isfinite(steps).all(axis=1)).tolist()
    kinds = header.get("kinds", ["domain"] * header["dimension"])
    axes = [axis for axis, kind in enumerate(kinds) if kind in ("domain", "space", "???")]
    spacings = np.nan_to_num(header.get("spacings", np.ones(len(kinds))), nan=1)
    return np.diag(spacings)[:, axes], axes


Segment = tuple[str, int, int, int]  # its name, its layer, its value there, and its label for us


def _segments(header: dict[str, Any], layers: int) -> list[Segment]:
    """Segments that overlap lie in several layers, whose values repeat. They are then numbered from 1."""
    segments = []
    for k in sorted(int(found[1]) for key in header if (found := re.fullmatch(r"Segment(\d+)_Name", key))):
        layer = int(header.get(f"Segment{k}_Layer", k if layers > 1 else 0))
        value = int(header.get(f"Segment{k}_LabelValue", 1))
        segments.append((header[f"Segment{k}_Name"], layer, value, k + 1 if layers > 1 else value))
    return segments


def _layers(path: str, axes: list[int], shape: tuple[int, ...]) -> np.ndarray:
    """(x, y, z, channels)"""
    import nrrd

    with open(path, "rb") as file:
        header = nrrd.read_header(file)
        _refuse_excess(path, header, file.tell())
        voxels = nrrd.read_data(header, file, path)
    return np.moveaxis(voxels, axes, range(len(axes))).reshape(*shape, -1)


def _refuse_excess(path: str, header: dict[str, Any], start: int) -> None:
    """pynrrd would unpack any number of bytes into memory, whatever size the header gives."""
    if name := header.get("data file") or header.get("datafile"):
        path, start = os.path.join(os.path.dirname(path), name), 0
        if not os.path.isfile(path):
            raise InputError(f"its data file {name} is missing")
    if unpack := UNPACKERS.get(header["encoding"]):
        with open(path, "rb") as file:
            file.seek(start)
            with unpack(file) as stream:
                stream.seek(
                    math.prod(header["sizes"].tolist()) * LARGEST_TYPE + max(header.get("byte skip", 0), 0)
                )
                if stream.read(1):
                    raise InputError("holds more voxels than its header gives")


def _decode(path: str, axes: list[int], shape: tuple[int, ...], channel: int) -> np.ndarray:
    return _layers(path, axes, shape)[..., channel]


def _paint(
    path: str, axes: list[int], shape: tuple[int, ...], segments: list[Segment], on_top: tuple[int, ...] = ()
) -> np.ndarray:
    """The segments as one volume of labels. Where they overlap, the labels `on_top` win."""
    layers, labels = _layers(path, axes, shape), np.zeros(shape, np.uint16)
    for _, layer, value, label in sorted(segments, key=lambda segment: segment[3] in on_top):
        labels[layers[..., layer] == value] = label
    return labels
