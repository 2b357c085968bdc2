"""Patient ids from the names of files and folders, and one id for all of a patient's visits.

Two ids for one person cause data leakage, because that person can then be both trained and tested on. So
`sub-01_pre`, `sub-01_post` and `sub-01_20240131` must all become `sub-01`.
"""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Collection
from functools import cache, lru_cache
from pathlib import Path

from scratchnet.data.duplicates import components, first_alike
from scratchnet.data.errors import AmbiguousError
from scratchnet.data.formats import is_2d_image, is_volume
from scratchnet.data.layouts.paths import subject_of
from scratchnet.data.manifest import Row
from scratchnet.data.names import meaning, plain, stem_of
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
# What may be a visit, or may be part of an id: smith_2, smith (2), smith_scan2, smith_2024, GBM07v2, GBM07b.
NUMBERED = re.compile(
    rf"""(?P<person>.+?)
         (?P<ending>[\W_]+[a-z]{{0,5}}\d\d?\)? | [\W_]+(?:{DATE}|(?:19|20)\d\d) | (?<=\d)(?:v\d|[\W_]?[a-z]))
    """,
    re.IGNORECASE | re.VERBOSE,
)
# The patient's part of a slice's name: P07_3, smith_slice3, BraTS20_Training_001_70.
BEFORE_SLICE = re.compile(
    rf"(?!id)(?:{ID}|brats\d*[_-](?:[a-z]+\d*[_-])?\d{{3,5}})(?=[\W_]+\w)|.*\d(?=[\W_]+slice[\W_]?\d)",
    re.IGNORECASE,
)
IN_NAME = -1  # the depth of an id that is in a scan's own name, and not in a folder's


@lru_cache(1024)
def is_patient_id(name: str) -> bool:
    """Such as `sub-01`, `Patient 7` or `case_3_visit2`, but not `p53_mutant`."""
    return bool(re.fullmatch(rf"(?:{ID})(?:[\W_\d]|{VISIT})*", plain(name)))


def is_visit(name: str) -> bool:
    return bool(re.fullmatch(f"{VISIT}|{DATE}", plain(name)))


def without_visit(name: str) -> str:
    found = OWN_ID.match(name) or BEFORE_VISIT.match(name)
    return found[0] if found else name


def name_in(file: str) -> str:
    """A volume's name without its sequence and its visit."""
    return without_visit(_without_sequence(stem_of(file)))


def _without_sequence(stem: str) -> str:
    return stem if OWN_ID.match(stem) else SEQUENCE.sub("", stem).strip(" _.+-")


def id_of_volume(file: str) -> str:
    """Its name, if that means one person in every folder: it is an id, or a visit follows it. Or else ""."""
    name = name_in(file)
    return name if OWN_ID.match(name) or name != _without_sequence(stem_of(file)) else ""


def id_among(folders: tuple[str, ...]) -> str:
    """That of the first folder which is named like a patient, such as `sub-01`. Or else ""."""
    return next((without_visit(name) for name in folders if is_patient_id(name)), "")


def name_volumes(rows: list[Row]) -> None:
    """Give each volume a patient, named after its file or folder; for DICOM, the person's first series."""
    beside = defaultdict(list)
    for row in rows:
        if not row.patient and (row.series or is_volume(row.image)):
            beside[row.root, _case_folder(row.image)].append(row)
    name_of: dict[object, str] = {}
    person_called: dict[str, object] = {}
    for (root, folder), own in beside.items():
        home, is_one_person = Path(root, folder), is_one_case(own)
        for row in own:
            person: object
            if row.series:
                person, name = row.series.identity, row.shown_as
            elif is_one_person or not subject_of(posixpath.basename(row.image), any_sequence=True):
                person, name = home, folder or home.resolve().name  # flair.nii.gz names nobody
            else:
                person, name = (home, plain(name_in(row.image))), posixpath.join(folder, name_in(row.image))
            if person_called.setdefault(name, person) != person:  # as in two folders given to --predict
                name = Path(root, row.shown_as).as_posix()
            row.patient = name_of.setdefault(person, name)


def _case_folder(file: str) -> str:
    """The file's folder; or the one above, if its own is named like `T1` or `visit2`."""
    folder = posixpath.dirname(file)
    above, name = posixpath.split(folder)
    return above if is_view(name) or is_visit(name) else folder


def is_one_case(rows: list[Row]) -> bool:
    """A folder that holds each of several sequences once is one patient's, unless its names give ids."""
    named = [row for row in rows if row.sequence and not row.series]
    repeats_a_sequence = len({row.sequence for row in named}) < len(named)
    if repeats_a_sequence or any(OWN_ID.match(stem_of(row.image)) for row in named):
        return False
    return len({name_in(row.image) for row in named}) > 1 or 1 < len(named) < len(rows)


def join_numbered_visits(rows: list[Row], notes: list[str]) -> None:
    """`smith_2` may be a second visit, but `glioma_2` a second patient. All the names together tell.

    The ending is a visit if there are more people in front of it than there are visits, or classes.
    """
    endings, person_of = defaultdict(set), {}
    names = {row.patient: posixpath.basename(row.patient) for row in rows}
    for patient, name in names.items():
        if found := NUMBERED.fullmatch(name):
            person_of[patient] = found["person"]
            endings[found["person"]].add(found["ending"])
    for patient, name in names.items():
        if name in endings and patient not in person_of:  # a first visit that has no number
            person_of[patient] = name
            endings[name].add("")
    visits = max(map(len, endings.values()), default=0)
    if len(endings) <= max(visits, len({row.label for row in rows})):
        return
    joined = {patient: person for patient, person in person_of.items() if len(endings[person]) > 1}
    for row in rows:
        row.patient = joined.get(row.patient, row.patient)
    if joined:
        notes.append(f"Took names such as {max(joined)} for visits of one patient, {joined[max(joined)]}.")


def join_by_identity(rows: list[Row]) -> None:
    """Join the patients whose DICOM headers name one person, unless an anonymiser gave all the same id."""
    identities = [row.series.identity if row.series else "" for row in rows]
    if len(set(identities) - {""}) > 1:
        names = [row.patient for row in rows]
        for row, first in zip(rows, components(first_alike(names), first_alike(identities)), strict=True):
            row.patient = names[first]


def name_images(rows: list[Row], notes: list[str], must_be_sure: bool) -> None:
    """Take the patient ids of 2-D images from names such as `P07_slice3`.

    The ids must repeat, or they may just number the images. And they must outnumber the classes, or they
    may just name those.
    """
    nameless = [row for row in rows if not row.patient and is_2d_image(row.image)]
    ids = {row: found[0] for row in nameless if (found := BEFORE_SLICE.match(stem_of(row.image)))}
    classes, patients = {row.label for row in ids}, set(ids.values())
    if 2 * len(ids) < len(nameless) or not len(classes) < len(patients) < len(ids):
        return
    for row, patient in ids.items():
        row.patient = patient
    example = next(iter(ids))
    notes.append(f"Took patient ids from file names, such as {example.patient} from {example.shown_as}.")
    if must_be_sure and (odd := next((row for row in nameless if not row.patient), None)):
        raise AmbiguousError(f"{odd.path()}: its name gives no patient, unlike {example.shown_as}", "patient")


def rows_of_patients(rows: list[Row], ids: Collection[str]) -> dict[str, list[Row]]:
    """The scans in each listed patient's folder, at any depth, or named after them; by the id's `meaning`."""
    known = {key.lstrip("0"): key for key in map(meaning, ids)}  # spreadsheets drop leading zeros
    known |= {key: key for key in map(meaning, ids)}

    @cache
    def listed(name: str) -> str | None:
        keys = meaning(name), meaning(without_visit(name))
        return next(filter(None, map(known.get, [*keys, *(key.lstrip("0") for key in keys)])), None)

    found: dict[Row, dict[int, str]] = {}  # the listed ids in each row's path, by their depth
    for row in rows:
        stem = stem_of(row.image)
        # From the worst fit to the best: the beginnings of its name, its patient so far, a volume's own name.
        own = [
            *(stem[: gap.start()] for gap in re.finditer(r"[\W_]+", stem)),
            posixpath.basename(row.patient),
        ]
        own += [stem, name_in(row.image)] if is_volume(row.image) else []
        names = [*enumerate(row.image.split("/")[:-1]), *((IN_NAME, name) for name in own)]
        found[row] = {depth: patient for depth, name in names if name and (patient := listed(name))}
    # Classes and series are numbered too. The patients lie at the depth where most of the ids are found.
    ids_at = Counter(depth for depth, _ in {pair for matches in found.values() for pair in matches.items()})
    of_patient = defaultdict(list)
    for row, matches in found.items():
        if matches:
            of_patient[matches[max(matches, key=ids_at.__getitem__)]].append(row)
    return of_patient
