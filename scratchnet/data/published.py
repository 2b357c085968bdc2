"""BraTS and TCGA-LGG, at any depth in the folder that their archives unpack to. Each gives a grade."""

import posixpath
import re
from dataclasses import replace
from pathlib import Path

from scratchnet.data.dataset import Scan
from scratchnet.data.errors import InputError
from scratchnet.data.files import folders_of, is_volume
from scratchnet.data.gather import TCGA_NAME
from scratchnet.data.index import Columns, read_table
from scratchnet.data.names import PARTS, is_missing, meaning, natural, patient_in, plain

BRATS_CASE = re.compile(r"brats.*\d", re.IGNORECASE)
BRATS_TABLE = {"grade": ["grade"], **{str(year): [f"brats{year}subjectid"] for year in range(2017, 2021)}}
TCGA_TABLE = {"patient": ["patient"], "grade": ["neoplasmhistologicgrade"]}


def label_brats(root: Path, files: list[str], scans: list[Scan]) -> list[Scan]:
    """A folder for each case, in HGG/ or LGG/ or listed in name_mapping.csv. Empty if this is not BraTS."""
    volumes = [scan for scan in scans if is_volume(scan.file)]
    tables = _named(root, files, "name_mapping.csv")
    paths = {scan: [root.resolve().name, *folders_of(scan.file)] for scan in volumes}
    own_folders = len({tuple(path) for path in paths.values()}) == len(paths)
    if not own_folders or not (tables or all(BRATS_CASE.fullmatch(path[-1]) for path in paths.values())):
        return []
    grades = _grades(tables, BRATS_TABLE)
    in_classes = not tables and len({tuple(path[:-1]) for path in paths.values()}) > 1
    labelled = []
    for scan, (*above, case) in paths.items():
        parent = above[-1] if len(above) > 1 else ""
        is_class = in_classes and "brats" not in plain(parent) and plain(parent) not in PARTS
        label = grades.get(_key(case)) or (parent if is_class or parent.upper() in ("HGG", "LGG") else "")
        fold = next((PARTS[plain(folder)] for folder in above[1:] if plain(folder) in PARTS), "")
        labelled.append(replace(scan, label=label, patient=_brats_patient(case, label), fold=fold))
    return labelled


def _brats_patient(case: str, grade: str) -> str:
    """The cases of 2013 are numbered within each grade, so two patients may share a name."""
    return posixpath.join(grade, case) if case.startswith("brats_2013_") else patient_in(case) or case


def label_tcga(root: Path, files: list[str], scans: list[Scan]) -> list[Scan]:
    """TCGA_<site>_<patient>_<date>_<slice>.tif, and data.csv. Empty if this is not TCGA-LGG as published."""
    named = [scan for scan in scans if TCGA_NAME.fullmatch(scan.file)]
    folders = {posixpath.basename(posixpath.dirname(scan.file)) for scan in named}
    if not named or not all(folder.startswith("TCGA_") for folder in folders - {""}):
        return []
    grades = _grades(_named(root, files, "data.csv"), TCGA_TABLE)
    classes = {patient: f"grade_{meaning(grade.replace(',', '.'))}" for patient, grade in grades.items()}
    once: dict[str, Scan] = {}  # Kaggle's archive holds the whole set twice
    for scan in named:
        labelled = replace(scan, label=classes.get(_key(scan.patient), ""))
        once.setdefault(posixpath.basename(scan.file), labelled)
    if not grades and len({tuple(folders_of(scan.file)[:-1]) for scan in once.values()}) > 1:
        return []  # the user has sorted the patients into classes
    return [once[name] for name in sorted(once, key=natural)]


def _grades(tables: list[Path], columns: Columns) -> dict[str, str]:
    """Each case's grade, under every name that its row gives it."""
    grades: dict[str, str] = {}
    for table in tables:
        for line, row in read_table(table, columns).items():
            if is_missing(grade := row.pop("grade", "")):
                continue
            for case in (name for name in row.values() if not is_missing(name)):
                earlier = grades.setdefault(_key(case), grade)
                if meaning(earlier) != meaning(grade):
                    raise InputError(f"{table}, line {line}: {case} has the grades {earlier} and {grade}")
    return grades


def _key(case: str) -> str:
    return plain(case).replace("-", "_")


def _named(root: Path, files: list[str], name: str) -> list[Path]:
    return [root / file for file in files if posixpath.basename(file).lower() == name]
