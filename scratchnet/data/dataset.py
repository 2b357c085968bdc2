"""A data set is a list of scans. Pixels stay on disk until they are asked for."""

from dataclasses import dataclass, field

import numpy as np

from scratchnet.data.errors import InputError
from scratchnet.data.pictures import read_image, read_mask


@dataclass(frozen=True, eq=False)
class Scan:
    """One slice. What is not known of it is left empty."""

    file: str  # relative to the data set's folder, with forward slashes
    source: str | np.ndarray  # a path, or the pixels themselves
    label: str = ""
    patient: str = ""
    fold: str = ""  # as the data set gives it: a fold's name, "train" or "test"
    mask_source: str | np.ndarray | None = None

    def image(self) -> np.ndarray:
        return read_image(self.source) if isinstance(self.source, str) else self.source

    def mask(self) -> np.ndarray | None:
        if not isinstance(self.mask_source, str):
            return self.mask_source
        mask, shape = read_mask(self.mask_source), self.image().shape
        if mask.shape != shape:
            raise InputError(f"{self.mask_source}: the mask is {mask.shape}, but {self.file} is {shape}")
        return mask


@dataclass(frozen=True)
class Dataset:
    name: str
    scans: list[Scan] = field(repr=False)
    skipped: list[str] = field(default_factory=list, repr=False)  # files and folders that hold no scan of it
    synthetic: bool = False

    def __len__(self) -> int:
        return len(self.scans)

    @property
    def classes(self) -> list[str]:
        return sorted({scan.label for scan in self.scans})

    @property
    def labels(self) -> np.ndarray:
        """Each scan's class, as an index into `classes`."""
        index = {name: k for k, name in enumerate(self.classes)}
        return np.array([index[scan.label] for scan in self.scans])

    @property
    def patients(self) -> np.ndarray:
        """Each scan's patient id, or "" where it has none."""
        return np.array([scan.patient for scan in self.scans])
