"""The scans that the rows of an index.csv name."""

import functools
import os
import posixpath
import re
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from scratchnet.data.dataset import Scan
from scratchnet.data.errors import InputError
from scratchnet.data.files import is_hidden, is_mask, is_volume, walk
from scratchnet.data.gather import gather, open_scan
from scratchnet.data.index import Row, read_index
from scratchnet.data.names import PARTS, is_missing, meaning, plain, sequence_named, stem_of
from scratchnet.data.pairing import pair_masks, with_mask
from scratchnet.data.volume import Volume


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

    def scan_of(self, row: Row) -> str:
        """What a row lists: its image or, in a table of patients, their folder or volume."""
        if "image" in row:
            cell = row["image"]
            found = self(cell) or self(f"images/{cell or '?'}")
            fitting = [found] if found else self._scans_named.get(plain(cell), [])
            fault = f"found no image file '{cell}'"
        else:
            cell = row["patient"]
            named = self._scans_named.get(plain(cell), [])
            fitting = [name for name in named if is_volume(name) or (self.root / name).is_dir()]
            fault = f"there is no 'image' column, and no folder or volume is named after the patient '{cell}'"
        if len(fitting) != 1:
            raise InputError(f"'{cell}' could be {fitting[0]} or {fitting[1]}" if fitting else fault)
        return fitting[0]

    @functools.cached_property
    def _scans_named(self) -> dict[str, list[str]]:
        """By a path's last name, with or without its extension. A folder stands for its namesakes inside."""
        paths = defaultdict(list)
        for path in sorted(self.exact):
            above, name = posixpath.split(path)
            if name and not is_hidden(name) and not is_mask(path):
                for key in {plain(name), plain(stem_of(name))} - {plain(posixpath.basename(above))}:
                    paths[key].append(path)
        return paths


def listed_scans(index: Path, files: list[str], modality: str) -> tuple[list[Scan], set[str]]:
    """The whole scans of every row, and the paths of their masks and of the table."""
    rows, root = read_index(index), index.parent
    if not rows:
        raise InputError(f"{index}: lists no scans")
    needed = [c for c in ("label", "patient") if not all(is_missing(row.get(c, "")) for row in rows.values())]
    find, scans = Finder(root, files), []
    open_once = functools.cache(functools.partial(_open, root, modality))  # rows may share a volume
    earlier: dict[tuple[str, int | None], tuple[int, Row]] = {}
    for line, cells in rows.items():
        try:
            row = _checked(cells, needed, find)
            whole = open_once(row["image"], row["mask"])
            listed = [_described(scan, row, f"{index}, line {line}") for scan in whole]
            key = row["image"], listed[0].slice if listed[0].in_volume else None
            first_line, first = earlier.setdefault(key, (line, row))
            if first is row:  # a repeated row counts once
                scans += listed
            elif any(meaning(first[column]) != meaning(row[column]) for column in row):
                raise InputError(f"says other things of {row['image']} than line {first_line}")
        except InputError as error:
            raise InputError(f"{index}, line {line}: {error}") from None
    masks = {os.path.join(root, row["mask"]) for _, row in earlier.values() if row["mask"]}
    if not masks:
        scans, masks = pair_masks(root, files, scans)
    if "label" not in needed and not masks:
        raise InputError(f"{index}: has no 'label' column with labels in it, and no masks")
    return scans, {*masks, os.path.join(root, index.name)}


def _open(root: Path, modality: str, image: str, mask: str) -> list[Scan]:
    """A row names a file, or a folder such as that of a DICOM series."""
    if os.path.isdir(os.path.join(root, image)):
        whole = gather(root, [posixpath.join(image, file) for file in walk(root / image)], modality)
        if not whole or (mask and len(whole) > 1):
            raise InputError(f"the folder {image} holds {len(whole)} scans, not one")
    else:
        whole = [open_scan(root, image, modality)]
    return [with_mask(whole[0], [os.path.join(root, mask)])] if mask else whole


def slice_number(row: Row) -> int | None:
    cell = meaning(row.get("slice", ""))
    return int(cell) if re.fullmatch(r"\d{1,9}", cell) else None


def _described(scan: Scan, row: Row, place: str) -> Scan:
    """The `slice` column numbers a picture, and picks one slice of a volume."""
    number = slice_number(row)
    if isinstance(scan.source, Volume):
        depth = scan.source.shape[0]
        if depth == 1:
            number = None
        elif not is_missing(row["slice"]) and (number is None or number >= depth):
            raise InputError(f"{scan.file} has the slices 0 to {depth - 1}, not '{row['slice']}'")
    scan = replace(scan, sequence=row["sequence"] or scan.sequence)
    patient, number = row["patient"] or scan.patient, scan.slice if number is None else number
    return replace(scan, label=row["label"], patient=patient, fold=row["fold"], slice=number, row=place)


def _checked(row: Row, needed: list[str], find: Finder) -> Row:
    """A row with every column, and with the files that it means."""
    checked = {"label": "", "patient": "", "mask": "", "fold": _fold(row.get("fold", ""))}
    checked["slice"] = meaning(row.get("slice", ""))
    checked["sequence"] = sequence_named(row.get("sequence", ""))
    checked["image"] = find.scan_of(row)
    if not is_missing(mask := row.get("mask", "")):
        if not (file := find(mask) or find(f"masks/{mask}")):
            raise InputError(f"found no mask file '{mask}'")
        checked["mask"] = file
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
