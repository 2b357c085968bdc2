"""An index.csv, or another table that lists the scans of a data set or its patients."""

import functools
import os
import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from scratchnet.data.errors import InputError
from scratchnet.data.files import Folder, list_folder
from scratchnet.data.formats import dicom, is_picture, is_volume
from scratchnet.data.index.columns import Finder, cells_of, fold_in, rows_of_patients, whole_number_in
from scratchnet.data.layouts import all_images
from scratchnet.data.layouts.images import series_rows
from scratchnet.data.layouts.pairing import pair_masks
from scratchnet.data.layouts.patients import without_visit
from scratchnet.data.manifest import BETWEEN_MASKS, NONE, OPEN, Row, unquoted
from scratchnet.data.names import meaning, some_of
from scratchnet.data.sequences import sequence_named
from scratchnet.data.tables import Entry, Table


def listed_rows(folder: Folder, table: Table) -> list[Row]:
    """Every line must name scans that exist, and fill the label and the patient if any line does."""
    _check_table(table)
    find = Finder(folder)
    scans_of = _by_image(folder, table, find) if "image" in table.columns else _by_patient(folder, table)
    needed = [column for column in ("label", "patient") if cells_of(table, column)]
    rows = []
    earlier: dict[tuple[object, ...], tuple[int, list[str]]] = {}  # each scan's first line, and what it says
    for line, entry in table.entries.items():
        place = f"{table.path}, line {line}"
        try:
            _check_cells(entry, needed)
            scans = scans_of(entry)
            if unquoted(entry.get("mask", "")) and max(Counter(row.sequence for row in scans).values()) > 1:
                raise InputError(f"gives one mask to {len(scans)} scans")
            for scan in scans:
                row = _described(scan, entry, find, place)
                key = row.image, row.series, row.channel, None if is_picture(row.image) else row.slice
                facts = [*map(meaning, (row.label, row.patient)), row.fold, str(row.slice), *row.masks]
                first_line, first_facts = earlier.setdefault(key, (line, facts))
                if first_facts != facts:
                    raise InputError(f"says other things of {row.shown_as} than line {first_line}")
                if first_line == line:  # a repeated line counts once
                    rows.append(row)
        except InputError as error:
            raise InputError(f"{place}: {error}") from None
    if "shown_as" not in table.columns and not any(row.masks for row in rows):
        pair_masks(folder, rows)
    return rows


def _check_table(table: Table) -> None:
    if not table.columns:
        example = "such as image,label,patient"
        raise InputError(f"{table.path}: found no header with the column 'image', {example}")
    if not table.entries:
        raise InputError(f"{table.path}: lists no scans")
    names = [cell for cell in cells_of(table, "sequence") if not cell.isdecimal()]
    unknown = [name for name in names if not sequence_named(name)]
    if len(set(map(meaning, unknown))) > 1:
        cause = f"the sequences {some_of(unknown)} are not known, and would be mixed"
        raise InputError(f"{table.path}: {cause}; call the one to read flair, t1, t1ce or t2")


def _check_cells(entry: Entry, needed: list[str]) -> None:
    for column, cell in entry.items():
        if cell == OPEN and "shown_as" in entry:
            raise InputError(f"the {column} of this draft is still '{OPEN}'; fill it in, or write {NONE}")
        if column in needed and not unquoted(cell) and cell != NONE:
            raise InputError(f"the {column} is missing ('{cell}')")


def _by_image(folder: Folder, table: Table, find: Finder) -> Callable[[Entry], list[Row]]:
    """A cell names a file, or a folder such as that of a DICOM series."""
    named = defaultdict(list)
    if "shown_as" not in table.columns:  # a run's own index leaves nothing for a layout to add
        files = {file for entry in table.entries.values() for file in find.fitting(entry["image"])}
        known = sorted(f for f in files if is_picture(f) or is_volume(f) or f.lower().endswith(".mat"))
        for row in all_images(replace(folder, files=known), are_named=True):
            if not row.series:  # a DICOM file that is named like a picture is read as one
                named[row.image].append(row)

    @functools.cache
    def scans_at(image: str, is_series: bool) -> list[Row]:
        if image in named:
            return named[image]
        if os.path.isdir(path := folder.path(image)):
            files = [posixpath.normpath(f"{image}/{file}") for file in list_folder(Path(path)).files]
            return all_images(replace(folder, files=files))
        if is_series or (not is_picture(image) and not is_volume(image) and dicom.is_dicom(path)):
            return list(series_rows(folder, [image], is_chosen=True))
        return [Row(folder.root, image)]

    def scans_of(entry: Entry) -> list[Row]:
        scans = scans_at(find.image(entry), bool(entry.get("dicom_series")))
        if len(scans) > 1 and scans[0].channel is not None:  # a file of several sequences
            channel = whole_number_in(entry.get("channel", ""))
            sequence = sequence_named(entry.get("sequence", ""))
            scans = [row for row in scans if channel in (None, row.channel)]
            scans = [row for row in scans if sequence in ("", row.sequence)]
        if series := entry.get("dicom_series"):
            scans = [row for row in scans if row.series and row.series.series == series][:1]
        if not scans:
            raise InputError(f"{entry['image']} holds no scan{f' of the series {series}' if series else ''}")
        return scans

    return scans_of


def _by_patient(folder: Folder, table: Table) -> Callable[[Entry], list[Row]]:
    found = rows_of_patients(all_images(folder), cells_of(table, "patient"))
    found = {meaning(patient): rows for patient, rows in found.items()}

    def scans_of(entry: Entry) -> list[Row]:
        patient = unquoted(entry["patient"])
        if meaning(patient) not in found:
            raise InputError(
                f"there is no 'image' column, and no folder or volume is named after the patient '{patient}'"
            )
        return found[meaning(patient)]

    return scans_of


def _described(scan: Row, entry: Entry, find: Finder, place: str) -> Row:
    """What a line says overrules what the scan's layout or header does."""
    cells = defaultdict(str, {column: unquoted(cell) for column, cell in entry.items()})
    row = replace(scan, label=cells["label"], fold=fold_in(cells["fold"]), line=place)
    row.shown_as = cells["shown_as"] or scan.shown_as
    row.patient = (cells["patient"] if "image" in entry else without_visit(cells["patient"])) or scan.patient
    row.sequence = sequence_named(cells["sequence"]) or scan.sequence
    if (channel := whole_number_in(cells["channel"])) is not None:
        row.channel = channel
    if cells["mask"]:
        row.masks = _mask_files(cells["mask"], find)
    if (number := whole_number_in(cells["slice"])) is not None:
        row.slice = number
    elif cells["slice"] and not is_picture(row.image):
        raise InputError(f"the slice '{cells['slice']}' is no whole number")
    if cells["tumour_labels"]:
        row.tumour_labels = _numbers(cells, "tumour_labels")
    if cells["ignore_label"]:
        row.ignore_label = _numbers(cells, "ignore_label")[0]
    return row


def _mask_files(cell: str, find: Finder) -> tuple[str, ...]:
    files = []
    for name in cell.split(BETWEEN_MASKS):
        if not (file := find.path(name) or find.path(f"masks/{name}")):
            raise InputError(f"found no mask file '{name}'")
        files.append(file)
    return tuple(files)


def _numbers(cells: Entry, column: str) -> tuple[int, ...]:
    numbers = [whole_number_in(part) for part in re.split(r"[\s,;]+", cells[column])]
    if None in numbers:
        raise InputError(f"the {column} '{cells[column]}' must be whole numbers")
    return tuple(number for number in numbers if number is not None)
