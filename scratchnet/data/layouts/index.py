"""The columns of a user's table of scans or patients, and the files that its cells mean."""

import functools
import os
import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from pathlib import Path

from scratchnet.data.errors import AmbiguousError, InputError
from scratchnet.data.formats import dicom, is_picture, is_volume
from scratchnet.data.formats.tables import Entry, Table, column_key, open_table
from scratchnet.data.layouts.paths import Folder, is_mask, list_folder, pair_masks
from scratchnet.data.layouts.patients import is_patient_id, name_in, without_visit
from scratchnet.data.layouts.scans import TEXT_SUFFIXES, all_images, series_rows
from scratchnet.data.manifest import BETWEEN_MASKS, NONE, OPEN, PHANTOM, Row, unquoted
from scratchnet.data.names import PARTS, meaning, plain, some_of, stem_of
from scratchnet.data.sequences import sequence_named

# What a header may call each column, once it is stripped of case, spaces and punctuation. Best first.
COLUMNS = {
    "image": [
        "image",
        r"(image|file|volume)s?(file)?(name|path)?|path",
        r"(image|img|scan)(id|name|path)|img",
        r"folder|directory",
    ],
    "label": ["label", r"(label|class)(s|es|name)?", "grade", r"diagnosis|category|tumou?r(type|class)"],
    "patient": [
        "patient",
        r"(patient|subject|case|person)s?(id|no|nr|number)?|pid",
        r"(patient|pat|subject|subj|participant|case)s?(id|uid|identifier|code|key|no|nr|num|number)?",
        r"(patient|subject|participant)s?name",
        "mrn",
    ],
    "mask": ["mask", r"(mask|seg|segmentation)s?(file)?(name|path)?"],
    "fold": ["fold", r"folds?|split"],
    "slice": ["slice", r"slice(index|no|nr|number)"],
    "sequence": ["sequence", "modality"],
    "tumour_labels": ["tumou?rlabels"],
    **{name: [column_key(name)] for name in ("channel", "ignore_label", "dicom_series", "shown_as")},
}
KEYS = ("image", "patient")  # a table needs one of these
# The other columns, by their headers: about a person, about an id, or about something else.
PERSON = re.compile(
    r"(patient|person|subject|individual)s?(id|ref|key|code|no|nr|num|number|$)|mrn|hospital(id|no|number)"
)
ANY_ID = re.compile(r"(ids?|identifier|name|code|key|nr|no|num|number)$")
NO_IDS = re.compile(
    r"^age|age$|sex|gender|site|cent(re|er)|hospital|institut|scanner|vendor|manufact|source|dataset|width"
    r"|height|size|shape|rows|columns|pixels|area|plane|view|orient|date|year|days|note|comment|descr|slice"
    r"|frame|visit|session|grade|type|class|label|diagnos|categor|stage|locat|side|^[xy](min|max|\d)?$"
)
IN_NAME = -1  # the depth of an id that is in a scan's own name, and not in a folder's
# What --patient-column and --label-column chose, by "patient" and "label". It is "" for none.
Chosen = Mapping[str, str]


def open_index(path: str, chosen: Chosen) -> Table:
    """A run's own index.csv has been through the options that are `chosen`, and ignores them."""
    known = {name: [re.escape(column_key(column))] if column else [] for name, column in chosen.items()}
    known |= {name: patterns for name, patterns in COLUMNS.items() if name not in chosen}
    if os.path.basename(path) == "participants.tsv" and "label" not in chosen:
        known["label"] = [*known["label"], "group"]  # as BIDS calls it
    table = open_table(path, known, KEYS)
    if chosen and "shown_as" in table.columns:
        return open_table(path, COLUMNS, KEYS)
    labels = cells_of(table, "label")
    if "mask" not in table.columns and labels and (is_picture(labels[0]) or is_volume(labels[0])):
        return open_table(path, known | {"label": [], "mask": known["label"]}, KEYS)  # as MONAI calls it
    return table


def cells_of(table: Table, column: str) -> list[str]:
    """The different ones that are filled."""
    cells = dict.fromkeys(entry.get(column, "") for entry in table.entries.values())
    return list(filter(None, map(unquoted, cells)))


def refuse_unread_ids(table: Table) -> None:
    """A column whose values each go with several scans may hold patient ids, unless another one does that."""
    patients = cells_of(table, "patient")
    if "image" not in table.columns or len(patients) not in (0, len(table.entries)):
        return
    images = [entry["image"] for entry in table.entries.values()]
    for name, cells in table.others.items():
        scans_of = Counter(cell for cell, _ in set(zip(cells, images, strict=True)) if unquoted(cell))
        is_repeated = len(scans_of) > 1 and max(scans_of.values()) > 1
        if is_repeated and (
            PERSON.search(column_key(name)) or (not patients and _look_like_ids(name, scans_of))
        ):
            advice = (
                f"give --patient-column '{name}', or --patient-column {table.columns.get('patient', 'none')}"
            )
            raise AmbiguousError(
                f"{table.path}: the column '{name}' may hold patient ids; {advice}", "patient"
            )


def _look_like_ids(header: str, values: Collection[str]) -> bool:
    if all(map(is_patient_id, values)):
        return True
    has_fractions = any(re.fullmatch(r"-?\d*[.,]\d*[1-9]\d*", value) for value in values)
    if has_fractions or NO_IDS.search(re.sub(r"(source|visit|session)(?=id$)", "", column_key(header))):
        return False
    is_numbered = all(re.search(r".\d", value) for value in values)
    return bool(ANY_ID.search(column_key(header))) or is_numbered or len(values) > 3


@functools.lru_cache(1024)
def whole_number_in(cell: str) -> int | None:
    return int(number) if re.fullmatch(r"\d{1,9}", number := meaning(cell)) else None


@functools.lru_cache(1024)
def fold_in(cell: str) -> str:
    fold = plain(unquoted(cell))
    try:
        return f"{float(fold.replace(',', '.')):g}"
    except ValueError:
        return PARTS.get(fold, fold)


class Finder:
    """The file that a cell means. A table typed on another computer may spell its path another way."""

    def __init__(self, folder: Folder) -> None:
        self.folder, self.top = folder, os.path.abspath(folder.root).replace(os.sep, "/")
        homes = {file.rpartition("/")[0] for file in folder.files}
        self.exact = {
            *folder.files,
            *(home[: end.start()] for home in homes for end in re.finditer("/|$", home)),
        } - {""}

    def path(self, cell: str) -> str | None:
        if cell in self.exact or cell.startswith(PHANTOM):
            return cell
        name = posixpath.normpath(cell.replace("\\", "/")).removeprefix(f"{self.top}/")
        if found := name if name in self.exact else self._by_plain_path.get(plain(name)):
            return found
        if posixpath.dirname(name) in ("", "images") and name.strip("."):  # the listing has all of those
            return None
        archive = re.split(r"(?<=\.zip)/", name, flags=re.IGNORECASE)[0]
        if cell and (os.path.exists(self.folder.path(name)) or os.path.isfile(self.folder.path(archive))):
            return name
        # A path that is absolute, or begins with the folder's own name: try ever shorter ends.
        parts = name.split("/")
        is_longer = re.match(r"/|[a-zA-Z]:/", name) or posixpath.basename(self.top) in parts[:-1]
        ends = ["/".join(parts[k:]) for k in range(1, len(parts))] if is_longer else []
        return next(filter(None, (self._by_plain_path.get(plain(end)) for end in ends)), None)

    def fitting(self, cell: str) -> list[str]:
        """The scans and folders that have this path, or else this bare name."""
        found = self.path(cell) or self.path(f"images/{cell or '?'}")
        return [found] if found else self._by_name.get(plain(cell), [])

    def image(self, entry: Entry) -> str:
        """Of several that have a line's bare name, it means the one in the folder of its class or patient."""
        fitting = self.fitting(cell := entry["image"])
        for column in ("label", "patient"):
            if len(fitting) > 1:
                name = meaning(entry.get(column, ""))
                fitting = [path for path in fitting if name in map(meaning, path.split("/")[:-1])] or fitting
        if len(fitting) != 1:
            raise InputError(
                f"'{cell}' could be {fitting[0]} or {fitting[1]}"
                if fitting
                else f"found no image file '{cell}'"
            )
        return fitting[0]

    @functools.cached_property
    def _by_plain_path(self) -> dict[str, str]:
        return {plain(path): path for path in self.exact}

    @functools.cached_property
    def _by_name(self) -> dict[str, list[str]]:
        """By a path's last name, with or without its extension. A folder stands for its namesakes inside."""
        paths = defaultdict(list)
        for path in sorted(self.exact):
            above, name = posixpath.split(path)
            if not is_mask(path) and not name.lower().endswith(TEXT_SUFFIXES):
                for key in {plain(name), plain(stem_of(name))} - {plain(posixpath.basename(above))}:
                    paths[key].append(path)
        return paths


def rows_of_patients(rows: list[Row], ids: Collection[str]) -> dict[str, list[Row]]:
    """The scans in each patient's folder, at any depth, or named after them."""
    # Spreadsheets drop leading zeros.
    known = {meaning(name).lstrip("0"): name for name in ids} | {meaning(name): name for name in ids}

    @functools.cache
    def listed(name: str) -> str | None:
        keys = meaning(name), meaning(without_visit(name))
        return next(filter(None, map(known.get, [*keys, *(key.lstrip("0") for key in keys)])), None)

    found: dict[Row, dict[int, str]] = {}
    for row in rows:
        stem = stem_of(row.image)
        # From the worst fit to the best: the beginnings of its name, its patient so far, a volume's own name.
        own = [stem[: gap.start()] for gap in re.finditer(r"[\W_]+", stem)]
        own.append(posixpath.basename(row.patient))
        if is_volume(row.image):
            own += [stem, name_in(row.image)]
        names = [*enumerate(row.image.split("/")[:-1]), *((IN_NAME, name) for name in own)]
        found[row] = {depth: patient for depth, name in names if name and (patient := listed(name))}
    # Classes and series are numbered too. The patients lie at the depth where most of the ids are found.
    ids_at = defaultdict(set)
    for matches in found.values():
        for depth, patient in matches.items():
            ids_at[depth].add(patient)
    of_patient = defaultdict(list)
    for row, matches in found.items():
        if matches:
            best_depth = max(matches, key=lambda depth: len(ids_at[depth]))
            of_patient[matches[best_depth]].append(row)
    return of_patient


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
