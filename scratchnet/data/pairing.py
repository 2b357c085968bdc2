"""Which mask belongs to which scan, where no table says so."""

import os
import posixpath
import re
from collections import Counter, defaultdict
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from scratchnet.data import pictures
from scratchnet.data.dataset import Scan
from scratchnet.data.errors import InputError
from scratchnet.data.files import VOLUME_SUFFIXES, folders_of, is_hidden, is_mask, subject_of
from scratchnet.data.formats import open_volume, read_mask
from scratchnet.data.gather import place_of, relative
from scratchnet.data.names import split_suffix
from scratchnet.data.nnunet import without_channel
from scratchnet.data.volume import Volume, check_alignment

BRAIN_MASK = re.compile(r"(brain|bet|head)[\W_]?mask[^/]*$", re.IGNORECASE)  # which outlines no tumour


class Masks:
    """A folder's masks. One has its scan's path, but for words such as `mask`, `images` and `flair`."""

    def __init__(self, root: Path, files: list[str], suffixes: tuple[str, ...]) -> None:
        self.by_subject, self.by_folder = defaultdict(list), defaultdict(list)
        for file in files:
            wanted = split_suffix(file)[1] in suffixes and not is_hidden(posixpath.basename(file))
            if wanted and is_mask(file) and not BRAIN_MASK.search(file):
                self.by_subject[subject_of(file)].append(os.path.join(root, file))
                self.by_folder[tuple(folders_of(file))].append(os.path.join(root, file))

    def of(self, file: str) -> list[str]:
        """By its whole name, or else by that name without its MRI sequence."""
        subjects = subject_of(file), subject_of(file, any_sequence=True), subject_of(without_channel(file))
        return next(filter(None, map(self.by_subject.get, subjects)), [])


def pair_masks(root: Path, files: list[str], scans: list[Scan]) -> tuple[list[Scan], set[str]]:
    """The scans with their masks, and the paths of those masks."""
    flat, solid = Masks(root, files, pictures.SUFFIXES), Masks(root, files, VOLUME_SUFFIXES)
    if not flat.by_subject and not solid.by_subject:
        return scans, set()
    homes = {s: tuple(folders_of(place_of(root, s))) for s in scans if isinstance(s.source, Volume)}
    once = {scan.file: home for scan, home in homes.items()}  # a table may list a volume slice by slice
    volumes_below = Counter(home[:depth] for home in once.values() for depth in range(len(home) + 1))

    def of_volume(scan: Scan, volume: Volume) -> list[str]:
        """In a folder with one volume and one mask, their names do not matter."""
        alone_in = [home for home in {homes[scan], homes[scan][:-1]} if volumes_below[home] == 1]
        masks = solid.of(scan.file) or sorted(mask for home in alone_in for mask in solid.by_folder[home])
        if len(masks) > 1:
            raise InputError(f"{masks[0]} and {masks[1]} could each be the mask; name it in an index.csv")
        one_for_each = [flat.of(relative(path, root)) for path in volume.files]
        return masks or ([found[0] for found in one_for_each] if all(one_for_each) else [])

    masks = [of_volume(s, s.source) if isinstance(s.source, Volume) else flat.of(s.file) for s in scans]
    sources = {s.file: with_mask(s, own).mask_source for s, own in zip(scans, masks, strict=True) if own}
    paired = [replace(scan, mask_source=sources.get(scan.file)) for scan in scans]
    return paired, set().union(*masks)


def with_mask(scan: Scan, paths: list[str]) -> Scan:
    """The masks of one picture are joined. Those of a DICOM series, one for each file, are stacked."""
    image = scan.source
    if not isinstance(image, Volume):
        return replace(scan, mask_source=paths[0] if len(paths) == 1 else partial(_union, paths))
    if split_suffix(paths[0])[1] not in pictures.SUFFIXES:
        mask = open_volume(paths[0])
        check_alignment(mask, image)
        return replace(scan, mask_source=mask)
    if len(paths) != image.stored_shape[2]:
        raise InputError(f"{paths[0]}: one picture cannot be the mask of the volume {image.path}")
    decode = partial(_stack, paths, image.stored_shape[1::-1])
    return replace(scan, mask_source=Volume(paths[0], image.stored_shape, image.affine, decode))


def _union(paths: list[str]) -> np.ndarray:
    return _stack(paths, read_mask(paths[0]).shape).max(axis=2).T


def _stack(paths: list[str], shape: tuple[int, ...]) -> np.ndarray:
    """(columns, rows, pictures)"""
    masks = [read_mask(path) for path in paths]
    for path, mask in zip(paths, masks, strict=True):
        if mask.shape != shape:
            raise InputError(f"{path}: the mask is {mask.shape}, not {shape}")
    return np.stack(masks).T
