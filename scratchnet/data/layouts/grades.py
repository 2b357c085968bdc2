"""The table of grades that BraTS and TCGA-LGG each publish."""

from scratchnet.data.errors import InputError
from scratchnet.data.files import Folder
from scratchnet.data.names import is_missing, meaning, plain
from scratchnet.data.tables import Columns, open_table


def read_grades(folder: Folder, files: list[str], columns: Columns) -> dict[str, str]:
    """Each case's grade, under every name that its line gives it."""
    grades: dict[str, str] = {}
    for file in files:
        for line, entry in open_table(folder.path(file), columns, ["grade"]).entries.items():
            folder.used.add(file)
            if is_missing(grade := entry.pop("grade")):
                continue
            for case in (name for name in entry.values() if not is_missing(name)):
                earlier = grades.setdefault(case_key(case), grade)
                if meaning(earlier) != meaning(grade):
                    raise InputError(
                        f"{folder.path(file)}, line {line}: {case} has the grades {earlier} and {grade}"
                    )
    return grades


def case_key(case: str) -> str:
    return plain(case).replace("-", "_")
