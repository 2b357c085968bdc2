"""The scans that the rows of an index.csv name."""

import os
import posixpath
import re
from pathlib import Path

from scratchnet.data.dataset import Scan
from scratchnet.data.errors import InputError
from scratchnet.data.files import walk
from scratchnet.data.gather import gather, open_scan
from scratchnet.data.index import Row, read_index
from scratchnet.data.names import PARTS, is_missing, meaning, plain
from scratchnet.data.pairing import pair_masks, with_mask


class Finder:
    """The file that a cell means. A table typed on another computer may spell its path another way."""

    def __init__(self, root: Path, files: list[str]) -> None:
        self.root = root
        self.exact = {*files, *map(posixpath.dirname, files)} - {""}
        self.by_plain_name = {plain(name): name for name in self.exact}

    def __call__(self, cell: str) -> str | None:
        name = posixpath.normpath(cell.replace("\\", "/"))
        if name in self.exact:
            return name
        if found := self.by_plain_name.get(plain(name)):
            return found
        if cell and os.path.exists(os.path.join(self.root, name)):
            return name
        parts = name.split("/")
        is_absolute = re.match(r"/|[a-zA-Z]:/", name)  # as it was on that computer: try ever shorter ends
        ends = ["/".join(parts[k:]) for k in range(1, len(parts))] if is_absolute else []
        return next(filter(None, (self.by_plain_name.get(plain(end)) for end in ends)), None)


def listed_scans(index: Path, files: list[str], modality: str) -> tuple[list[Scan], set[str]]:
    """The whole scans of every row, and the paths of their masks."""
    rows, root = read_index(index), index.parent
    if not rows:
        raise InputError(f"{index}: lists no scans")
    needed = [c for c in ("label", "patient") if not all(is_missing(row.get(c, "")) for row in rows.values())]
    find, scans = Finder(root, files), []
    earlier: dict[str, tuple[int, Row]] = {}
    for line, cells in rows.items():
        try:
            row = _checked(cells, needed, find)
            first_line, first = earlier.setdefault(row["image"], (line, row))
            if first is row:  # a repeated row counts once
                scans += _scans_of(row, f"{index}, line {line}", root, modality)
            elif any(meaning(first[column]) != meaning(row[column]) for column in row):
                raise InputError(f"says other things of {row['image']} than line {first_line}")
        except InputError as error:
            raise InputError(f"{index}, line {line}: {error}") from None
    masks = {os.path.join(root, row["mask"]) for _, row in earlier.values() if row["mask"]}
    if not masks:
        scans, masks = pair_masks(root, files, scans)
    if "label" not in needed and not masks:
        raise InputError(f"{index}: has no 'label' column with labels in it, and no masks")
    return scans, masks


def _scans_of(row: Row, place: str, root: Path, modality: str) -> list[Scan]:
    """A row names a file, or a folder such as that of a DICOM series."""
    if os.path.isdir(os.path.join(root, row["image"])):
        whole = gather(root, [posixpath.join(row["image"], f) for f in walk(root / row["image"])], modality)
        if not whole or (row["mask"] and len(whole) > 1):
            raise InputError(f"the folder {row['image']} holds {len(whole)} scans, not one")
    else:
        whole = [open_scan(root, row["image"], modality)]
    scans = [Scan(s.file, s.source, row["label"], row["patient"], row["fold"], row=place) for s in whole]
    return [with_mask(scan, [os.path.join(root, row["mask"])]) if row["mask"] else scan for scan in scans]


def _checked(row: Row, needed: list[str], find: Finder) -> Row:
    """A row with every column, and with the files that it means."""
    checked = {"label": "", "patient": "", "mask": "", "fold": _fold(row.get("fold", ""))}
    for column in ("image",) if is_missing(row.get("mask", "")) else ("image", "mask"):
        if not (file := find(row[column]) or find(f"{column}s/{row[column] or '?'}")):
            raise InputError(f"found no {column} file '{row[column]}'")
        checked[column] = file
    for column in needed:
        if is_missing(row[column]):
            raise InputError(f"the {column} is missing ('{row[column]}')")
        checked[column] = row[column]
    return checked


def _fold(cell: str) -> str:
    fold = plain(cell)
    try:
        return "" if is_missing(fold) else f"{float(fold.replace(',', '.')):g}"
    except ValueError:
        return PARTS.get(fold, fold)


def listed_masks(index: Path, files: list[str]) -> set[str | None]:
    """The files that a table calls masks. None, if it is some other table that happens to have its name."""
    try:
        rows, find = read_index(index).values(), Finder(index.parent, files)
    except InputError:
        return set()
    return {find(row["mask"]) for row in rows if row.get("mask")}
