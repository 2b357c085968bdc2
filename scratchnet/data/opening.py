"""From the rows of a manifest to scans: one for each picture, and one for each slice of a volume."""

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from scratchnet.data.dataset import Scan, Source
from scratchnet.data.errors import AmbiguousError, InputError
from scratchnet.data.formats import is_picture, is_volume, open_volume, read_image, read_labels
from scratchnet.data.formats.labels import as_labels
from scratchnet.data.formats.pictures import read_channel
from scratchnet.data.manifest import PHANTOM, Row
from scratchnet.data.masks import Mask, tumour_among
from scratchnet.data.phantoms import Phantoms, make_phantoms
from scratchnet.data.volume import Volume, check_alignment, on_grid_of


def phantom_rows() -> list[Row]:
    made = _phantoms()
    facts = enumerate(zip(made.labels.tolist(), made.patients.tolist(), strict=True), 1)
    return [
        Row("", f"{PHANTOM}{k}", f"synthetic/{k:03}", *fact, masks=(f"{PHANTOM}{k}",)) for k, fact in facts
    ]


def open_rows(rows: list[Row]) -> list[Scan]:
    """Reads the headers of volumes, and no pixels."""
    # A table may list a volume slice by slice. Those rows share its decoding.
    volume_at, mask_of = functools.cache(open_volume), functools.cache(_volume_mask)
    scans: list[Scan] = []
    for row in rows:
        try:
            if row.series or is_volume(row.image):
                volume = row.series or volume_at(row.path(), row.channel)
                paths = tuple(map(row.path, row.masks))
                mask = mask_of(volume, paths, row.tumour_labels, row.ignore_label) if paths else None
                scans += _slices(row, volume, mask)
            else:
                scans.append(_phantom(row) if row.image.startswith(PHANTOM) else _picture(row))
        except InputError as error:
            error.args = (f"{row.line}: {error}",) if row.line else error.args
            raise
    return scans


def _scan(
    row: Row, source: Source, mask: Mask | np.ndarray | None, index: int | None, **geometry: Any
) -> Scan:
    facts = row.label, row.patient, row.fold
    return Scan(
        row.shown_as,
        source,
        *facts,
        mask,
        index,
        shows_tumour=row.shows_tumour,
        row=row.line,
        sequence=row.sequence,
        **geometry,
    )


def _picture(row: Row) -> Scan:
    """Several masks of one picture are joined."""
    path, mask = row.path(), None
    read: Callable[[], np.ndarray] = partial(read_image, path)
    if row.channel is not None:
        if row.channel > 2:
            raise InputError(f"{path}: a picture has the channels 0 to 2, not {row.channel}")
        read = partial(read_channel, path, row.channel)
    if paths := list(map(row.path, row.masks)):
        labels = partial(_joined, paths) if paths[1:] else partial(read_labels, paths[0])
        mask = Mask(paths[0], labels, read, row.tumour_labels, row.ignore_label)
    return _scan(row, path if row.channel is None else read, mask, row.slice)


def _phantom(row: Row) -> Scan:
    made, number = _phantoms(), row.image.removeprefix(PHANTOM)
    if not (number.isdecimal() and 0 < int(number) <= len(made.images)):
        raise InputError(f"the phantoms are numbered from 1 to {len(made.images)}, not '{number}'")
    mask = made.masks[int(number) - 1].copy() if row.masks else None
    return _scan(row, made.images[int(number) - 1].copy(), mask, row.slice)


@functools.cache
def _phantoms() -> Phantoms:
    return make_phantoms()


def _slices(row: Row, volume: Volume, mask: Mask | None) -> Iterator[Scan]:
    depth = volume.shape[0]
    indices: Iterable[int | None] = range(depth)
    if row.series and depth == 1:  # a DICOM file on its own is a picture
        indices = [None]
    elif row.slice is not None and depth > 1:
        if row.slice >= depth:
            raise InputError(f"{row.shown_as} has the slices 0 to {depth - 1}, not '{row.slice}'")
        indices = [row.slice]
    spacing = None if volume.unit == "unknown" else volume.spacing[1:]
    thickness = volume.spacing[0] if spacing and depth > 1 else None
    return (_scan(row, volume, mask, index, spacing=spacing, thickness=thickness) for index in indices)


def _volume_mask(
    image: Volume, paths: tuple[str, ...], tumour: tuple[int, ...] | None, ignore: int | None
) -> Mask:
    """One volume of labels, or for a DICOM series one picture for each of its files."""
    if all(map(is_picture, paths)):
        if len(paths) != image.stored_shape[2]:
            raise InputError(
                f"{paths[0]}: {len(paths)} pictures cannot be the mask of the volume {image.path}"
            )
        return Mask(paths[0], partial(_in_view, paths, image), image, tumour, ignore)
    if paths[1:]:
        raise AmbiguousError(f"{paths[0]} and {paths[1]} could each be the mask; name one in an index.csv")
    labels = open_volume(paths[0])
    if labels.segments:
        tumour = tumour or tumour_among(labels.segments, paths[0])
        labels = on_grid_of(replace(labels, decode=partial(labels.decode, tumour)), image)
    check_alignment(labels, image)
    return Mask(paths[0], partial(_labels_of, labels), image, tumour, ignore)


def _labels_of(volume: Volume) -> np.ndarray:
    return as_labels(volume.voxels())


def _joined(paths: Sequence[str]) -> np.ndarray:
    return _stacked(paths).max(axis=0)


def _in_view(paths: Sequence[str], image: Volume) -> np.ndarray:
    return image.to_view(_stacked(paths, image.stored_shape[1::-1]).T)


def _stacked(paths: Sequence[str], shape: tuple[int, ...] = ()) -> np.ndarray:
    """(pictures, rows, columns). All must have `shape`, or else that of the first."""
    masks = [read_labels(path) for path in paths]
    for path, mask in zip(paths, masks, strict=True):
        if mask.shape != (shape or masks[0].shape):
            raise InputError(f"{path}: the mask is {mask.shape}, not {shape or masks[0].shape}")
    return np.stack(masks)
