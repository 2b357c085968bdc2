"""A data set is a list of scans. Pixels stay on disk until they are asked for."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from scratchnet.data.errors import InputError
from scratchnet.data.formats import read_image
from scratchnet.data.manifest import Row, manifest_csv
from scratchnet.data.masks import Mask
from scratchnet.data.volume import Volume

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
