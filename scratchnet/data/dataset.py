"""A data set is a list of scans. Pixels stay on disk until they are asked for."""

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from scratchnet.data.errors import AmbiguousError, InputError
from scratchnet.data.formats import is_picture, is_volume, open_volume, read_image, read_labels
from scratchnet.data.formats.images import read_channel
from scratchnet.data.formats.labels import as_labels
from scratchnet.data.formats.volume import Volume, check_alignment, on_grid_of
from scratchnet.data.manifest import PHANTOM, Row, manifest_csv
from scratchnet.data.masks import Mask, tumour_among
from scratchnet.data.phantoms import Phantoms, make_phantoms

# A path, the pixels themselves, a function that reads them, or the volume that they are a slice of.
Source = str | np.ndarray | Callable[[], np.ndarray] | Volume


@dataclass(frozen=True, eq=False)
class Scan:
    """One slice. What is not known of it is left empty."""

    file: str  # relative to the data set's folder, with forward slashes
    source: Source
    label: str = ""
    patient: str = ""
    fold: str = ""  # as the data set gives it: a fold's name, "train" or "test"
    mask_source: Mask | np.ndarray | None = None
    slice: int | None = None  # in a volume, from 0 at the lowest; for a picture, as its data set numbers it
    spacing: tuple[float, ...] | None = None  # millimetres between rows, and between columns
    shows_tumour: bool | None = None  # where its mask has been read already
    row: str = ""  # the table and line that list it, for messages
    thickness: float | None = None  # millimetres between neighbouring slices
    sequence: str = ""  # the MRI sequence, where the data declare it

    @property
    def has_mask(self) -> bool:
        return self.mask_source is not None

    @property
    def in_volume(self) -> bool:
        """Whether `file` is a volume or a series, and so holds other slices too."""
        return isinstance(self.source, Volume) and self.slice is not None

    def image(self) -> np.ndarray:
        if isinstance(self.source, Volume):
            return self.source.image(self.slice or 0)
        if isinstance(self.source, str):
            return read_image(self.source)
        return self.source() if callable(self.source) else self.source

    def mask(self) -> np.ndarray | None:
        """True at the tumour, and of the image's size."""
        labels = self.mask_labels()
        if labels is not None and isinstance(self.mask_source, Mask):
            return self.mask_source.tumour(labels)
        return labels

    def mask_labels(self) -> np.ndarray | None:
        """The mask with its own labels, such as 1, 2 and 4 in BraTS, whether or not they are tumour."""
        mask = self.mask_source
        if not isinstance(mask, Mask):
            return mask
        labels = mask.labels(self.slice or 0)
        # A volume's mask was held against its image when their headers were read.
        if not isinstance(self.source, Volume) and labels.shape != (shape := self.image().shape):
            cause = f"{mask.path}: the mask is {labels.shape}, but {self.file} is {shape}"
            raise InputError(f"{self.row}: {cause}" if self.row else cause)
        return labels


@dataclass(frozen=True)
class Dataset:
    name: str
    scans: list[Scan] = field(repr=False)
    skipped: list[str] = field(default_factory=list, repr=False)  # files and folders that hold no scan of it
    synthetic: bool = False
    modality: str = ""  # the MRI sequence that was read, where the files tell
    notes: list[str] = field(default_factory=list, repr=False)  # sentences on what was read or left out
    left_out: list[Scan] = field(default_factory=list, repr=False)  # the slices that were not chosen
    manifest: list[Row] = field(default_factory=list, repr=False)  # what was read, before slices were chosen

    def __len__(self) -> int:
        return len(self.scans)

    def __getitem__(self, index: int) -> Scan:
        return self.scans[index]

    def keeping(self, scans: list[Scan], why_not_others: str) -> "Dataset":
        """Only these of its scans, with a note on the others."""
        kept = set(scans)
        if not (others := [scan for scan in self.scans if scan not in kept]):
            return self
        note = f"Left out {len(others)} of {len(self)} slices: {why_not_others}."
        return replace(self, scans=scans, notes=[*self.notes, note], left_out=self.left_out + others)

    def index_csv(self) -> str:
        """The manifest as the text of an index.csv, from which `load_dataset` reads the same scans."""
        return manifest_csv(self.manifest)

    @property
    def classes(self) -> list[str]:
        """Empty if the scans have no labels."""
        return sorted({scan.label for scan in self.scans} - {""})

    @property
    def labels(self) -> np.ndarray:
        """Each scan's class, as an index into `classes`; 0 where it has none."""
        index = {name: k for k, name in enumerate(self.classes)}
        return np.array([index.get(scan.label, 0) for scan in self.scans])

    @property
    def patients(self) -> np.ndarray:
        """Each scan's patient id, or "" where it has none."""
        return np.array([scan.patient for scan in self.scans])

    @property
    def has_masks(self) -> bool:
        """Whether any scan has one."""
        return any(scan.has_mask for scan in self.scans)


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
