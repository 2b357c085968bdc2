"""BraTS: a folder for each case, at any depth. Its grade is HGG/ or LGG/ above it, or in name_mapping.csv.

Brats18_2013_2_1/Brats18_2013_2_1_flair.nii.gz    ..._t1    ..._t1ce    ..._t2    ..._seg
"""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator

from scratchnet.data.files import Folder
from scratchnet.data.formats import is_volume
from scratchnet.data.layouts.grades import case_key, read_grades
from scratchnet.data.layouts.images import volume_row
from scratchnet.data.layouts.paths import folders_of, is_mask
from scratchnet.data.layouts.patients import without_visit
from scratchnet.data.manifest import Row

CASE = re.compile(r"brats.*\d", re.IGNORECASE)
TABLE = {"grade": ["grade"], **{str(year): [f"brats{year}subjectid"] for year in range(2017, 2021)}}
# From 2024 on, label 4 is the resection cavity: in gliomas after treatment, whose visits count from 100, and
# in metastases. Earlier, it is enhancing tumour.
WITH_CAVITY = re.compile(r"brats-(gli-\d{5}-1\d\d|met-\d{5}-\d{3})[^/]*$", re.IGNORECASE)


def rows(folder: Folder) -> Iterator[Row]:
    top, tables = folder.name, folder.named("name_mapping.csv")
    cases = defaultdict(list)
    for file in filter(is_volume, folder.files):
        path = top, *folders_of(file)
        if (tables or CASE.fullmatch(path[-1])) and not is_mask(file):
            cases[path].append(volume_row(folder, file))
    grades = read_grades(folder, tables, TABLE) if cases else {}
    for (*above, case), own in sorted(cases.items()):
        sequences = [row.sequence for row in own if row.sequence] or [""] * len(own)
        if len(set(sequences)) < len(sequences):  # several cases, in a folder that is named after the set
            continue
        parent = above[-1] if len(above) > 1 else ""
        grade = grades.get(case_key(case)) or (parent if parent.upper() in ("HGG", "LGG") else "")
        # The cases of 2013 are numbered within each grade, so two patients may share a name.
        patient = posixpath.join(grade, case) if case.startswith("brats_2013_") else without_visit(case)
        for row in own:
            row.label, row.patient = grade, patient
            yield row


def declare_labels(rows: list[Row]) -> None:
    for row in rows:
        if WITH_CAVITY.search(row.masks[0]):
            row.tumour_labels = (1, 2, 3)
