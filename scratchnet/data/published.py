"""BraTS and TCGA-LGG, at any depth in the folder that their archives unpack to. Each gives a grade."""

import posixpath
import re
from dataclasses import replace
from pathlib import Path

from scratchnet.data.dataset import Scan
from scratchnet.data.files import VOLUME_SUFFIXES, folders_of
from scratchnet.data.gather import TCGA_NAME
from scratchnet.data.index import read_table
from scratchnet.data.names import PARTS, is_missing, meaning, natural, plain, split_suffix

BRATS_CASE = re.compile(r"brats.*\d", re.IGNORECASE)
# BraTS 2015 and 2023 scanned some patients again: brats_tcia_pat153_0109, BraTS-GLI-00008-001.
BRATS_VISIT = re.compile(r"(?<=pat\d{3})_\d+$|(?<=-\d{5})-\d{3}$")
BRATS_TABLE = {"grade": ["grade"], **{str(year): [f"brats{year}subjectid"] for year in range(2017, 2021)}}
TCGA_TABLE = {"patient": ["patient"], "grade": ["neoplasmhistologicgrade"]}


def label_brats(root: Path, files: list[str], scans: list[Scan]) -> list[Scan]:
    """A folder for each case, in HGG/ or LGG/ or listed in name_mapping.csv. Empty if this is not BraTS."""
    volumes = [scan for scan in scans if split_suffix(scan.file)[1] in VOLUME_SUFFIXES]
    tables = _named(root, files, "name_mapping.csv")
    paths = {scan: [root.resolve().name, *folders_of(scan.file)] for scan in volumes}
    own_folders = len({tuple(path) for path in paths.values()}) == len(paths)
    if not own_folders or not (tables or all(BRATS_CASE.fullmatch(path[-1]) for path in paths.values())):
        return []
    grades = {
        plain(case): row["grade"]
        for table in tables
        for row in read_table(table, BRATS_TABLE).values()
        for case in row.values()
        if not is_missing(row["grade"])
    }
    in_classes = not tables and len({tuple(path[:-1]) for path in paths.values()}) > 1
    labelled = []
    for scan, (*above, case) in paths.items():
        parent = above[-1] if len(above) > 1 else ""
        is_class = in_classes and "brats" not in plain(parent) and plain(parent) not in PARTS
        label = grades.get(plain(case)) or (parent if is_class or parent.upper() in ("HGG", "LGG") else "")
        fold = next((PARTS[plain(folder)] for folder in above[1:] if plain(folder) in PARTS), "")
        labelled.append(replace(scan, label=label, patient=BRATS_VISIT.sub("", case), fold=fold))
    return labelled


def label_tcga(root: Path, files: list[str], scans: list[Scan]) -> list[Scan]:
    """TCGA_<site>_<patient>_<date>_<slice>.tif, and data.csv. Empty if this is not TCGA-LGG as published."""
    named = [scan for scan in scans if TCGA_NAME.fullmatch(scan.file)]
    folders = {posixpath.basename(posixpath.dirname(scan.file)) for scan in named}
    if not named or not all(folder.startswith("TCGA_") for folder in folders - {""}):
        return []
    grades = {
        plain(row["patient"]).replace("-", "_"): f"grade_{meaning(row['grade'].replace(',', '.'))}"
        for table in _named(root, files, "data.csv")
        for row in read_table(table, TCGA_TABLE).values()
        if not is_missing(row.get("grade", ""))
    }
    once: dict[str, Scan] = {}  # Kaggle's archive holds the whole set twice
    for scan in named:
        labelled = replace(scan, label=grades.get(plain(scan.patient), ""))
        once.setdefault(posixpath.basename(scan.file), labelled)
    if not grades and len({tuple(folders_of(scan.file)[:-1]) for scan in once.values()}) > 1:
        return []  # the user has sorted the patients into classes
    return [once[name] for name in sorted(once, key=natural)]


def _named(root: Path, files: list[str], name: str) -> list[Path]:
    return [root / file for file in files if posixpath.basename(file).lower() == name]
