"""A data set is a list of scans, each of which is one slice. Pixels stay on the disk until asked for."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Any

import numpy as np

from scratchnet.data.errors import InputError
from scratchnet.data.formats import is_volume, open_volume, read_image
from scratchnet.data.formats.images import read_channel
from scratchnet.data.formats.volume import Volume
from scratchnet.data.manifest import PHANTOM, Row, manifest_csv
from scratchnet.data.masks import Mask, image_mask, volume_mask
from scratchnet.data.phantoms import make_phantoms

# A path, the pixels themselves, a function that reads them, or the volume that they are a slice of.
Source = str | np.ndarray | Callable[[], np.ndarray] | Volume


@dataclass(frozen=True, eq=False)
class Scan:
    """One slice, with all that is known of it. Read its pixels with `image()` and `mask()`.

    Attributes
    ----------
    file : str
        Its name in every output: a path relative to the data set's folder, with forward slashes.
    source, mask_source
        Where its pixels and its mask come from.
    label, patient, sequence : str
        Its class, its patient id and its MRI sequence, or "" where unknown.
    fold : str
        As the data set gives it: a fold's name, "train" or "test".
    slice : int or None
        Its place in a volume, from 0 at the lowest; or the number that a table gives a 2-D image.
    spacing : tuple of float or None
        The millimetres between rows, and between columns.
    thickness : float or None
        The millimetres between neighbouring slices.
    shows_tumour : bool or None
        Whether its mask marks any tumour, where the layout had to read the mask anyway.
    row : str
        The table and line that list it, for messages.

    Examples
    --------
    >>> import numpy as np
    >>> from scratchnet.data import Scan
    >>> scan = Scan("a.png", np.zeros((4, 4)), label="glioma", mask_source=np.eye(4, dtype=bool))
    >>> scan.image().shape, int(scan.mask().sum())
    ((4, 4), 4)
    """

    file: str
    source: Source
    label: str = ""
    patient: str = ""
    fold: str = ""
    mask_source: Mask | np.ndarray | None = None
    slice: int | None = None
    spacing: tuple[float, ...] | None = None
    shows_tumour: bool | None = None
    row: str = ""
    thickness: float | None = None
    sequence: str = ""

    @property
    def has_mask(self) -> bool:
        return self.mask_source is not None

    @property
    def in_volume(self) -> bool:
        """Whether `file` is a volume or a series, and so holds other slices too."""
        return isinstance(self.source, Volume) and self.slice is not None

    def image(self) -> np.ndarray:
        """(H, W) grey values, as the file holds them."""
        if isinstance(self.source, Volume):
            return self.source.image(self.slice or 0)
        if isinstance(self.source, str):
            return read_image(self.source)
        return self.source() if callable(self.source) else self.source

    def mask(self) -> np.ndarray | None:
        """(H, W) bool, True at the tumour; None if the scan has no mask."""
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
        # A volume's mask was checked against its image when their headers were read.
        if not isinstance(self.source, Volume) and labels.shape != (shape := self.image().shape):
            cause = f"{mask.path}: the mask is {labels.shape}, but {self.file} is {shape}"
            raise InputError(f"{self.row}: {cause}" if self.row else cause)
        return labels


@dataclass(frozen=True)
class Dataset:
    """The scans that `load_dataset` or `find_scans` has read. It can be indexed like a list of them.

    Attributes
    ----------
    name : str
        That of its folder.
    scans, left_out : list of Scan
        The slices that were selected, and those that were not.
    classes, labels, patients
        The sorted class names; and, of shape (N,), each scan's index into those, and its patient id.
    modality : str
        The MRI sequence that was read, if the files declare it.
    synthetic : bool
        Whether the scans are phantoms.
    manifest : list of Row
        All that was read, before slices were selected. `index_csv()` gives it as a table.
    skipped, notes : list of str
        The files and folders that hold none of its scans; and sentences on what was read or left out.
    """

    name: str
    scans: list[Scan] = field(repr=False)
    skipped: list[str] = field(default_factory=list, repr=False)
    synthetic: bool = False
    modality: str = ""
    notes: list[str] = field(default_factory=list, repr=False)
    left_out: list[Scan] = field(default_factory=list, repr=False)
    manifest: list[Row] = field(default_factory=list, repr=False)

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


def open_rows(rows: list[Row]) -> list[Scan]:
    """The scans of a manifest: one for each 2-D image, and one for each slice of a volume.

    This reads the headers of volumes, and no pixels.
    """
    # A table may list a volume slice by slice. Those rows share one Volume and one Mask, and so one decoding.
    volume_at, mask_of = cache(open_volume), cache(volume_mask)
    scans: list[Scan] = []
    for row in rows:
        try:
            if row.series or is_volume(row.image):
                volume, paths = (
                    row.series or volume_at(row.path(), row.channel),
                    tuple(map(row.path, row.masks)),
                )
                mask = mask_of(paths, volume, row.tumour_labels, row.ignore_label) if paths else None
                scans += _slices(row, volume, mask)
            else:
                scans.append(_phantom(row) if row.image.startswith(PHANTOM) else _image(row))
        except InputError as error:
            error.args = (f"{row.line}: {error}",) if row.line else error.args
            raise
    return scans


def _scan(
    row: Row, source: Source, mask: Mask | np.ndarray | None, index: int | None, **geometry: Any
) -> Scan:
    known: dict[str, Any] = {"shows_tumour": row.shows_tumour, "row": row.line, "sequence": row.sequence}
    return Scan(row.shown_as, source, row.label, row.patient, row.fold, mask, index, **known, **geometry)


def _image(row: Row) -> Scan:
    path, paths = row.path(), list(map(row.path, row.masks))
    if (row.channel or 0) > 2:
        raise InputError(f"{path}: an image has the channels 0 to 2, not {row.channel}")
    read = partial(read_image, path) if row.channel is None else partial(read_channel, path, row.channel)
    mask = image_mask(paths, read, row.tumour_labels, row.ignore_label) if paths else None
    return _scan(row, path if row.channel is None else read, mask, row.slice)


def _slices(row: Row, volume: Volume, mask: Mask | None) -> Iterator[Scan]:
    depth = volume.shape[0]
    indices: Iterable[int | None] = range(depth)
    if row.series and depth == 1:  # a DICOM file on its own is a 2-D image
        indices = [None]
    elif row.slice is not None and depth > 1:
        if row.slice >= depth:
            raise InputError(f"{row.shown_as} has the slices 0 to {depth - 1}, not '{row.slice}'")
        indices = [row.slice]
    spacing = None if volume.unit == "unknown" else volume.spacing[1:]
    thickness = volume.spacing[0] if spacing and depth > 1 else None
    return (_scan(row, volume, mask, index, spacing=spacing, thickness=thickness) for index in indices)


_phantoms = cache(make_phantoms)


def phantom_rows() -> list[Row]:
    """The manifest of the default phantoms."""
    made = _phantoms()
    facts = enumerate(zip(made.labels.tolist(), made.patients.tolist(), strict=True), 1)
    return [Row("", f"{PHANTOM}{k}", f"synthetic/{k:03}", *own, masks=(f"{PHANTOM}{k}",)) for k, own in facts]


def _phantom(row: Row) -> Scan:
    made, number = _phantoms(), row.image.removeprefix(PHANTOM)
    if not (number.isdecimal() and 0 < int(number) <= len(made.images)):
        raise InputError(f"the phantoms are numbered from 1 to {len(made.images)}, not '{number}'")
    mask = made.masks[int(number) - 1].copy() if row.masks else None
    return _scan(row, made.images[int(number) - 1].copy(), mask, row.slice)
