"""index.csv: a table with a row for each scan, as people type it or a spreadsheet saves it."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from scratchnet.data.errors import InputError
from scratchnet.data.names import plain

MAX_BYTES = 100_000_000
HEADER_WITHIN = 50  # lines

# What a header may call each column, once it is stripped of case, spaces and punctuation. Best first.
COLUMNS = {
    "image": [
        "image",
        r"(image|file|volume)s?(file)?(name|path)?|path",
        r"(image|img|scan)(id|name|path)|img",
    ],
    "label": ["label", r"(label|class)(s|es|name)?", "grade", r"diagnosis|category|tumou?r(type|class)"],
    "patient": [
        "patient",
        r"(patient|subject|case)s?(id|no|nr|number)?|pid",
        r"(patient|pat|subject|subj|participant|case)s?(id|uid|identifier|code|key|no|nr|num|number)?",
        r"(patient|subject|participant)s?name",
        "mrn",
    ],
    "mask": ["mask", r"(mask|seg|segmentation)s?(file)?(name|path)?"],
    "fold": ["fold", r"folds?|split"],
    "slice": ["slice", r"slice(index|no|nr|number)"],
    "sequence": ["sequence"],
}

Columns = dict[str, list[str]]
Row = dict[str, str]


def index_among(root: Path, files: list[str]) -> Path | None:
    return next((root / file for file in files if file.lower() == "index.csv"), None)


def read_index(path: Path) -> dict[int, Row]:
    """A row names a scan, or a patient and thereby their folder or volume."""
    return read_table(path, COLUMNS, keys=("image", "patient"))


def read_table(path: Path, known: Columns, keys: Sequence[str] = ()) -> dict[int, Row]:
    """The rows by line number, each with the `known` columns that the header has.

    It must have one of the `keys`, or else the first.
    """
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path}: larger than the limit of {MAX_BYTES // 10**6} MB")
    try:
        return dict(_rows(path.read_text(encoding="utf-8-sig"), path, known, keys or list(known)[:1]))
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text; save it as 'CSV UTF-8'") from None
    except csv.Error as error:
        raise InputError(f"{path}: not a CSV table ({error})") from None


def _rows(text: str, path: Path, known: Columns, keys: Sequence[str]) -> Iterator[tuple[int, Row]]:
    lines = io.StringIO(text).readlines()
    start, separator = _find_header(lines, path, known, keys)
    reader = csv.reader(lines[start:], delimiter=separator, skipinitialspace=True)
    header = [cell.strip() for cell in next(reader)]
    columns = _columns(header, known)
    for name, places in columns.items():
        if len(places) > 1:
            both = " and ".join(repr(header[place]) for place in places)
            raise InputError(f"{path}, line {start + 1}: {both} could each be the {name} column; rename one")
    for cells in reader:
        line, cells = start + reader.line_num, [cell.strip() for cell in cells]
        if not any(cells) or cells == header:
            continue
        if any(cells[len(header) :]):
            raise InputError(f"{path}, line {line}: {len(cells)} cells under a header of {len(header)}")
        cells += [""] * (len(header) - len(cells))
        yield line, {name: cells[place] for name, (place,) in columns.items()}


def _find_header(lines: list[str], path: Path, known: Columns, keys: Sequence[str]) -> tuple[int, str]:
    """The line and separator that give the most known columns, the first among them. Titles stand above."""
    found = {
        (number, separator): _columns(
            next(csv.reader([line], delimiter=separator, skipinitialspace=True)), known
        )
        for number, line in enumerate(lines[:HEADER_WITHIN])
        for separator in ",;\t|"
    }
    for key in keys:
        if headers := [place for place, columns in found.items() if key in columns]:
            return max(headers, key=lambda place: len(found[place]))
    if any("\0" in line for line in lines[:1]):
        raise InputError(f"{path}: not UTF-8 text; save it as 'CSV UTF-8'")
    raise InputError(
        f"{path}: found no header with the column '{keys[0]}', such as {','.join(list(known)[:3])}"
    )


def _columns(header: list[str], known: Columns) -> dict[str, list[int]]:
    """Where the header has each known column, under the best of its names that occurs."""
    words = [re.sub(r"[\W_]", "", plain(cell)) for cell in header]
    places: dict[str, list[int]] = {}
    for name, patterns in known.items():
        for pattern in patterns:
            if found := [i for i, word in enumerate(words) if re.fullmatch(pattern, word)]:
                places.setdefault(name, found)
    return places
