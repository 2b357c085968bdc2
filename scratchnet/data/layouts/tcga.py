"""TCGA-LGG as Kaggle packs it. A picture's three channels are no colours, but MRI sequences.

TCGA_CS_4941_19960909/TCGA_CS_4941_19960909_7.tif    ..._7_mask.tif    data.csv
"""

import re
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from scratchnet.data.errors import InputError
from scratchnet.data.files import Folder
from scratchnet.data.formats.pictures import read_channel
from scratchnet.data.layouts.grades import case_key, read_grades
from scratchnet.data.manifest import Row
from scratchnet.data.names import meaning, natural

NAME = re.compile(r"(?P<patient>TCGA_\w\w_\w{4})_\d{8}_(?P<slice>\d{1,4})\.tiff?$", re.IGNORECASE)
CHANNELS = ("t1", "flair", "t1ce")
TABLE = {"grade": ["neoplasmhistologicgrade"], "patient": ["patient"]}


def rows(folder: Folder) -> Iterator[Row]:
    found: dict[str, tuple[str, re.Match[str]]] = {}
    for file in folder.files:
        if name := NAME.match(file.rpartition("/")[2]):
            found.setdefault(name[0], (file, name))
            folder.passed_over.add(file)  # since Kaggle's archive holds the whole set twice
    grades = read_grades(folder, folder.named("data.csv"), TABLE) if found else {}
    for file, name in (found[key] for key in sorted(found, key=natural)):
        grade = grades.get(case_key(name["patient"]))
        label = f"grade_{meaning(grade.replace(',', '.'))}" if grade else ""
        patient, number = name["patient"], int(name["slice"])
        for channel, sequence in enumerate(CHANNELS):
            yield Row(
                folder.root, file, file, label, patient, sequence=sequence, slice=number, channel=channel
            )


def without_copies_of_flair(rows: list[Row], notes: list[str]) -> list[Row]:
    """Where a patient lacks a T1 sequence, the publishers filled its channel with FLAIR."""
    stacks = defaultdict(list)
    for row in rows:
        if row.channel in (0, 2) and NAME.search(row.image):
            stacks[row.patient].append(row)

    def is_flair(row: Row) -> bool:
        return np.array_equal(read_channel(row.path(), row.channel or 0), read_channel(row.path(), 1))

    copied = {patient: own for patient, own in stacks.items() if all(map(is_flair, own))}
    if not copied:
        return rows
    left_out = {row for own in copied.values() for row in own}
    cause = f"{', '.join(copied)}, whose {next(iter(left_out)).sequence} channel is a copy of FLAIR"
    if len(left_out) == len(rows):
        raise InputError(f"{rows[0].root}: holds only {cause}")
    notes.append(f"Left out {cause}.")
    return [row for row in rows if row not in left_out]
