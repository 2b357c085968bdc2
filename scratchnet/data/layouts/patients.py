"""A patient for every volume, and one name for all of a patient's scans and visits."""

import posixpath
import re
from collections import defaultdict
from functools import lru_cache
from pathlib import Path

import numpy as np

from scratchnet.data.duplicates import components
from scratchnet.data.errors import AmbiguousError
from scratchnet.data.formats import is_picture, is_volume
from scratchnet.data.layouts.paths import folders_of, subject_of
from scratchnet.data.manifest import Row
from scratchnet.data.names import plain, stem_of
from scratchnet.data.sequences import SEQUENCE, is_view

ID = r"(?:p|pt|pat|patient|sub|subj|subject|case|id)[\W_]?\d+|tcga[_-]\w\w[_-]\w{4}"
DATE = r"(?:19|20)\d\d-?\d\d-?\d\d"
VISIT = r"(?:ses|session|visit|timepoint|tp|fu|follow.?up|week|month)[\W_]?\d+[a-z]?"
VISIT += r"|(?:pre|post).?op|pre|post|baseline|follow.?up"
# An id that names one person in every folder, and what may follow it.
OWN_ID = re.compile(
    rf"""(?:{ID})(?:$|(?=[\W_]+[a-z]))                 # sub-01, sub-01_ses-2
       | (?:{ID})(?<!\D(?:19|20)\d\d)(?=[\W_]+\d)      # patient07_1, but not case_2024_17
       | brats_tcia_pat\d+(?=_\d)                      # brats_tcia_pat153_0109
       | brats-[a-z]+-\d{{5}}(?=-\d)                   # BraTS-GLI-00008-001
    """,
    re.IGNORECASE | re.VERBOSE,
)
# Any other name, up to its visit.
BEFORE_VISIT = re.compile(
    rf""".+?(?=[\W_]+(?:{VISIT})(?:$|[\W_]))                            # smith_visit2
       | .*\d(?=[\W_]+(?:(?:scan|study|exam|v)[\W_]?\d+|{DATE})$)       # A17_scan2, A17_20240131
       | (?!brats)(?:.*\D)?(?!(?:19|20)\d\d(?:\d{{4}})?\D)              # a number that is no year or date,
         (?:\d{{2,}}(?=[_-]\d$)|\d{{3,}}(?=[_-]\d\d$))                  # then a shorter one: A17_2
    """,
    re.IGNORECASE | re.VERBOSE,
)
# The patient's part of a slice's name: P07_3, smith_slice3, BraTS20_Training_001_70.
BEFORE_SLICE = re.compile(
    rf"(?!id)(?:{ID}|brats\d*[_-](?:[a-z]+\d*[_-])?\d{{3,5}})(?=[\W_]+\w)|.*\d(?=[\W_]+slice[\W_]?\d)",
    re.IGNORECASE,
)


@lru_cache(1024)
def is_patient_id(name: str) -> bool:
    """Such as `sub-01`, `Patient 7` or `case_3_visit2`, but not `p53_mutant`."""
    return bool(re.fullmatch(rf"(?:{ID})(?:[\W_\d]|{VISIT})*", plain(name)))


def is_visit(name: str) -> bool:
    return bool(re.fullmatch(VISIT, plain(name)))


def without_visit(name: str) -> str:
    found = OWN_ID.match(name) or BEFORE_VISIT.match(name)
    return found[0] if found else name


def name_in(file: str) -> str:
    """A volume's name without its sequence and its visit."""
    stem = stem_of(file)
    return without_visit(stem if OWN_ID.match(stem) else SEQUENCE.sub("", stem).strip(" _.+-"))


def name_by_folders(rows: list[Row]) -> None:
    """For a table without patients, whose scans lie in folders such as `sub-01`."""
    for row in rows:
        if not row.patient:
            row.patient = next(
                (without_visit(name) for name in folders_of(row.image) if is_patient_id(name)), ""
            )


def name_volumes(rows: list[Row]) -> None:
    """A volume's patient is named after its file or folder, and a series' after that person's first."""
    beside = defaultdict(list)
    for row in rows:
        if not row.patient and (row.series or is_volume(row.image)):
            above, name = posixpath.split(posixpath.dirname(row.image))
            beside[
                row.root, above if is_view(name) or is_visit(name) else posixpath.join(above, name)
            ].append(row)
    first_names: dict[object, str] = {}
    owners: dict[str, object] = {}
    for (root, folder), own in beside.items():
        home, is_one_case = Path(root, folder), _is_one_case(own)
        for row in own:
            key: object
            if row.series:
                key, name = row.series.identity, row.shown_as
            elif is_one_case or not subject_of(posixpath.basename(row.image), any_sequence=True):
                key, name = home, folder or home.resolve().name  # flair.nii.gz names nobody
            else:
                key, name = (home, plain(name_in(row.image))), posixpath.join(folder, name_in(row.image))
            if owners.setdefault(name, key) != key:  # as in two folders that are given to --predict
                name = Path(root, row.shown_as).as_posix()
            row.patient = first_names.setdefault(key, name)


def _is_one_case(rows: list[Row]) -> bool:
    """A folder that holds each of several sequences once is one patient's, unless its names give ids."""
    named = [row for row in rows if row.sequence and not row.series]
    if len({row.sequence for row in named}) < len(named) or any(
        OWN_ID.match(stem_of(r.image)) for r in named
    ):
        return False
    return len({name_in(row.image) for row in named}) > 1 or 1 < len(named) < len(rows)


def join_numbered_visits(rows: list[Row]) -> None:
    """In `GBM_07_01`, the last number is a visit if it takes fewer values than what stands before it."""
    visits = defaultdict(set)
    for name in {row.patient for row in rows}:
        if found := re.fullmatch(r"(.*\d)[_-](\d\d?)", name):
            visits[found[1]].add(found[2])
    if len(set().union(*visits.values())) < len(visits):
        for row in rows:
            before = re.sub(r"[_-]\d\d?$", "", row.patient)
            row.patient = before if len(visits.get(before, ())) > 1 else row.patient


def join_by_identity(rows: list[Row]) -> None:
    """Patients whose DICOM headers name one person become one, unless the headers of all name the same."""

    def first_alike(keys: list[str]) -> np.ndarray:
        first: dict[str, int] = {}
        return np.array([first.setdefault(key, i) if key else i for i, key in enumerate(keys)])

    identities = [row.series.identity if row.series else "" for row in rows]
    if len(set(identities) - {""}) > 1:
        names = [row.patient for row in rows]
        for row, first in zip(rows, components(first_alike(names), first_alike(identities)), strict=True):
            row.patient = names[first]


def name_pictures(rows: list[Row], notes: list[str], must_be_sure: bool) -> None:
    """Take ids from names such as `P07_slice3`.

    They must repeat, or they may number the pictures; and outnumber the classes, or they may name those.
    """
    nameless = [row for row in rows if not row.patient and is_picture(row.image)]
    ids = {row: found[0] for row in nameless if (found := BEFORE_SLICE.match(stem_of(row.image)))}
    if not len({row.label for row in ids}) < len(set(ids.values())) < len(ids) or 2 * len(ids) < len(
        nameless
    ):
        return
    for row, patient in ids.items():
        row.patient = patient
    example = next(iter(ids))
    notes.append(
        f"Took patient ids from the pictures' names, such as {example.patient} from {example.shown_as}."
    )
    if must_be_sure and (odd := next((row for row in nameless if not row.patient), None)):
        raise AmbiguousError(
            f"{odd.path()}: its name gives no patient, as {example.shown_as} does", "patient"
        )
