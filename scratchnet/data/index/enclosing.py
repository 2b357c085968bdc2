"""What a data set's index.csv says of pictures that are predicted apart from it, such as one patient's."""

import os
from collections import defaultdict
from pathlib import Path

from scratchnet.data.errors import InputError
from scratchnet.data.files import Folder
from scratchnet.data.formats import is_picture
from scratchnet.data.index.columns import Chosen, open_index, whole_number_in
from scratchnet.data.manifest import Row, unquoted
from scratchnet.data.sequences import sequence_named
from scratchnet.data.tables import Entry, is_table

LEVELS_UP = 2


def add_enclosing_index(inputs: list[tuple[Folder, list[Row]]], chosen: Chosen) -> None:
    """Give pictures that have no table of their own the patient, slice and sequence that it lists."""
    asked: dict[Path, list[tuple[Folder, Row]]] = defaultdict(list)
    for folder, rows in inputs:
        if not any(map(is_table, folder.used)) and (index := _nearest_index(folder)):
            asked[index] += [(folder, row) for row in rows if is_picture(row.image) and not row.line]
    for index, pictures in asked.items():
        if len(pictures) < 2:  # one picture has no neighbours, and takes part in no vote
            continue
        entries = _entries_by_path(index, chosen)
        listed = [
            (row, entries[path]) for _, row in pictures if (path := os.path.abspath(row.path())) in entries
        ]
        for row, entry in listed:
            if patient := unquoted(entry.get("patient", "")):  # two data sets may use one id
                row.patient = patient if len(asked) == 1 else f"{index.parent.as_posix()}/{patient}"
            if row.channel is None:  # or a published layout has told both already
                row.slice = whole_number_in(entry.get("slice", ""))
                row.sequence = sequence_named(entry.get("sequence", "")) or row.sequence
        if listed:
            pictures[0][0].notes.append(f"Took what {index} says of {len(listed)} of the pictures.")


def _nearest_index(folder: Folder) -> Path | None:
    root = Path(os.path.abspath(folder.root))
    candidates = (home / "index.csv" for home in (root, *root.parents[:LEVELS_UP]))
    return next(filter(os.path.isfile, candidates), None)


def _entries_by_path(index: Path, chosen: Chosen) -> dict[str, Entry]:
    """Empty if it cannot be read: nobody named this table, and it may be about something else."""
    try:
        entries = open_index(str(index), chosen).entries.values()
    except InputError:
        return {}
    return {
        os.path.abspath(home / entry["image"].replace("\\", "/")): entry
        for home in (index.parent / "images", index.parent)
        for entry in entries
        if "image" in entry
    }
