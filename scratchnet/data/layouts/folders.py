"""The classes, patients and folds that the names of folders give.

    [Training or Testing/]class/[patient/]scan
    [Training or Testing/][patient/]scan

The hard question is whether the top folders are classes or patients. `_are_patients` answers it, and
`_check_classes` stops the run at the arrangements that only look like class/patient/.
"""

import itertools
import re
from collections import defaultdict
from collections.abc import Collection

from scratchnet.data.errors import AmbiguousError, NoLayoutError, drafting
from scratchnet.data.formats import dicom, is_2d_image, is_volume
from scratchnet.data.layouts.paths import IMAGE_FOLDERS, Folder, folders_of, pair_masks, subject_of
from scratchnet.data.layouts.patients import (
    id_among,
    id_of_volume,
    is_one_case,
    is_patient_id,
    is_visit,
    name_in,
    without_visit,
)
from scratchnet.data.manifest import Row
from scratchnet.data.masks import says_tumour
from scratchnet.data.names import PARTS, meaning, plain, word
from scratchnet.data.sequences import SEQUENCE, is_view

FEW = 5  # more folders than this are classes only if their names suggest it
MANY = 20  # so many folders with a number in their names are patients, not classes
CLASS_WORDS = r"class|grade|type|label|stage"
DIAGNOSES = word(r"yes|no|none|pituitary|positive|negative|benign|malignant|controls?|hgg|lgg")
UNLABELLED = re.compile(r"(to[\W_]?)?pred(ict|ictions?)?|unlabell?ed")  # folders that are no class
POINT_AT_CLASSES = "point at the folder of classes"
Paths = dict[Row, tuple[str, ...]]  # the folders of each row, from the top


def labelled_rows(
    folder: Folder, known: list[Row], others: list[Row], listed_patients: list[str]
) -> list[Row]:
    """The scans of a data set, with their masks, classes, patients and folds.

    `known` are the rows of published layouts, and `listed_patients` the ids in the side tables.
    """
    is_published = len({row.image for row in known}) >= len(others)
    rows = known if is_published else others + known
    pair_masks(folder, rows)
    if is_published and (any(row.label for row in rows) or len(set(map(_folders_above, rows))) == 1):
        for row in rows:
            row.fold = row.fold or next(filter(None, map(PARTS.get, map(plain, folders_of(row.image)))), "")
        return rows
    with drafting(rows):  # also where the user has sorted the patients of a published set into classes
        return _by_folders(folder.root, _without_strays(rows), listed_patients)


def _folders_above(row: Row) -> tuple[str, ...]:
    """The folders above the patient's own, without those that the published archive has itself."""
    above = itertools.takewhile(lambda name: not name.startswith(row.patient or "/"), folders_of(row.image))
    return tuple(name for name in above if "brats" not in plain(name) and plain(name) not in PARTS)


def _by_folders(root: str, rows: list[Row], listed_patients: Collection[str]) -> list[Row]:
    paths = {row: folders_of(row.image) for row in rows}
    tops = sorted({path[0] for path in paths.values() if path})
    if parts := [top for top in tops if plain(top) in PARTS]:
        if other := next((top for top in tops if top not in parts), None):
            raise AmbiguousError(f"{root}: holds both {parts[0]}/ and {other}/; {POINT_AT_CLASSES}", "label")
        for row, path in paths.items():
            row.fold, paths[row] = PARTS[plain(path[0])] if path else "", path[1:]

    has_classes = not _are_patients(paths, listed_patients)
    for row, path in paths.items():
        own_folders = path[1:] if has_classes else path
        row.label = path[0] if has_classes and path else ""
        if own_folders and not is_view(own_folders[0]):
            row.patient = row.patient or id_among(own_folders) or without_visit(own_folders[0])
        elif is_volume(row.image):
            row.patient = row.patient or id_of_volume(row.image)
        if is_2d_image(row.image) and is_view(row.label):  # the sequences are the classes, so all are read
            row.sequence = ""
    if has_classes:
        _check_classes(root, paths)
    elif not any(row.masks for row in rows):
        first = next((path[0] for path in paths.values() if path), "")
        cause = (
            f"{first}/ looks like a patient, not a class" if first else "holds scans, but no class folders"
        )
        raise NoLayoutError(f"{root}: {cause}; found no masks named like their scans, and no index.csv")
    return rows


def _without_strays(rows: list[Row]) -> list[Row]:
    """Leave out pred/, the other folders beside an images/ that has masks, and files beside folders."""
    tops = {row: plain(row.image.partition("/")[0]) if "/" in row.image else "" for row in rows}
    rows = [row for row in rows if not UNLABELLED.fullmatch(tops[row])] or rows
    paired = [row for row in rows if tops[row] in IMAGE_FOLDERS]
    if any(row.masks for row in paired):
        return paired
    at_top, inside = [row for row in rows if not tops[row]], [row for row in rows if tops[row]]
    masks_only_at_top = any(row.masks for row in at_top) and not any(row.masks for row in inside)
    return at_top if masks_only_at_top or not inside else inside


def _are_patients(paths: Paths, listed: Collection[str]) -> bool:
    """Whether the top folders, if any, are patients: by a table, their names, or what they hold."""
    tops = {path[0] for path in paths.values() if path}
    inner = {name for path in paths.values() for name in path[1:2]}
    listed = set(map(meaning, listed))

    def count_ids(names: set[str]) -> int:
        return sum(is_patient_id(name) or meaning(without_visit(name)) in listed for name in names)

    if 2 * count_ids(tops) >= len(tops) and count_ids(tops) >= count_ids(inner):
        return True
    if count_ids(inner):
        return False
    if _are_numbered_like_patients(tops):
        return True
    diagnoses = sum(map(sounds_like_a_class, tops))
    if 2 * diagnoses >= len(tops):
        return False
    if len(tops) > FEW and not inner and not diagnoses:  # as smith/ and jones/
        return True
    return _hold_one_person_each(paths)


def _are_numbered_like_patients(names: set[str]) -> bool:
    """As 0017 and GBM-0042 are, but not 1, grade_02 or glioma_T1."""
    patterns = {re.sub(r"\d+", "#", plain(without_visit(name))) for name in names}
    is_serial = len(names) > 1 and len(patterns) == 1 and not re.search(CLASS_WORDS, min(patterns))
    digits = min(sum(map(str.isdigit, SEQUENCE.sub("", name))) for name in names)
    if is_serial:
        return digits >= (1 if len(names) > FEW else 2)
    return digits >= 1 and len(names) >= MANY


def sounds_like_a_class(name: str) -> bool:
    """Such as `glioma`, `healthy`, `grade_2` or `yes`."""
    return says_tumour(name) is not None or bool(re.search(f"{CLASS_WORDS}|{DIAGNOSES}", plain(name)))


def _hold_one_person_each(paths: Paths) -> bool:
    """Whether each top folder holds the volumes of one person. Of 2-D images, nothing tells."""
    inside = defaultdict(list)
    for row, path in paths.items():
        if not row.series and not is_volume(row.image):
            return False
        inside[path[:1]].append(row)
    identities = {row.series.identity for row in paths if row.series}
    if 0 < len(identities) < len(inside):  # an anonymiser gave many people one id
        return False
    named = {_person(row, path) for row, path in paths.items()} - {()}
    if len(inside) <= min(len(named), 2):  # as in a/smith.nii and b/jones.nii: the smallest set of classes
        return False
    for rows in inside.values():
        people = {_person(row, paths[row]) for row in rows} - {()}
        if len(people) > 1 and (any(paths[row][1:] for row in rows) or not is_one_case(rows)):
            return False
    return True


def _person(row: Row, path: tuple[str, ...]) -> tuple[str, ...]:
    """What tells a volume's patient from others in its top folder: its header, or the names below there."""
    if row.series:
        is_named_by_id = dicom.digest(plain("".join(path[:1]))) == row.series.identity
        return () if is_named_by_id else (row.series.identity,)
    names = [*map(without_visit, path[1:]), name_in(row.image)]
    top = without_visit("".join(path[:1]))
    names = [name for name in names if name != top and not is_view(name) and not is_visit(name)]
    return tuple(words for name in names for words in subject_of(f"{name}.nii", any_sequence=True))


def _check_classes(root: str, paths: Paths) -> None:
    """Refuse the layouts that only look like class/patient/."""
    inside = defaultdict(set)
    for row, path in paths.items():
        if not path:
            raise AmbiguousError(f"{row.path()}: lies in no class folder", "label")
        inside[path[0]].add("".join(path[1:2]))
    for label, names in inside.items():
        # Some archives unpack to the classes and, beside them, one folder that holds them all again.
        again = len(names) > 1 and names == inside.keys() - {label}
        for name in sorted(names):
            if again or plain(name) in PARTS:
                raise AmbiguousError(
                    f"{root}: {label}/ is no class, as it holds {name}/; {POINT_AT_CLASSES}", "label"
                )
            if is_view(name):  # one patient's scans would lie in several such "patients"
                raise AmbiguousError(
                    f"{root}: {label}/{name}/ names a sequence or plane, not a patient", "patient"
                )
    inner = set().union(*inside.values())
    if all(inner) and len(inner) < len(inside) and not any(re.search(r"\d", name) for name in inner):
        for row, path in paths.items():
            row.patient, row.label = path[0], path[1]
        raise AmbiguousError(f"{root}: {path[0]}/{path[1]}/ looks like patient/class/, not class/patient/")
