"""Classes, patients and folds that the names of folders give.

[Training or Testing/]class/[patient/]scan
[Training or Testing/][patient/]scan
"""

import re
from collections import defaultdict
from collections.abc import Collection

from scratchnet.data.errors import AmbiguousError, NoLayoutError
from scratchnet.data.formats import is_volume
from scratchnet.data.formats.dicom_tags import digest
from scratchnet.data.layouts.paths import IMAGE_FOLDERS, folders_of, subject_of
from scratchnet.data.layouts.patients import DATE, OWN_ID, VISIT, is_patient_id, name_in, without_visit
from scratchnet.data.manifest import Row
from scratchnet.data.masks import says_tumour
from scratchnet.data.names import PARTS, meaning, plain, stem_of
from scratchnet.data.sequences import is_view

FEW = 5  # more folders than this are classes only if their names suggest it
MANY = 20  # so many folders with a number in their names are patients, not classes
CLASS_WORDS = r"class|grade|type|label|stage"
UNLABELLED = re.compile(r"(to[\W_]?)?pred(ict|ictions?)?|unlabell?ed")  # folders that are no class
Paths = dict[Row, tuple[str, ...]]


def by_folders(root: str, rows: list[Row], listed_patients: Collection[str]) -> list[Row]:
    """`listed_patients` are the ids in the tables beside the folders."""
    paths = {row: folders_of(row.image) for row in _without_strays(rows)}
    tops = sorted({path[0] for path in paths.values() if path})
    if parts := [top for top in tops if plain(top) in PARTS]:
        if other := next((top for top in tops if top not in parts), None):
            raise AmbiguousError(
                f"{root}: holds both {parts[0]}/ and {other}/; point at the folder of classes", "label"
            )
        for row, path in paths.items():
            row.fold, paths[row] = PARTS[plain(path[0])] if path else "", path[1:]

    has_classes = not _are_patients(paths, listed_patients)
    for row, path in paths.items():
        own_folder = path[1:2] if has_classes else path[:1]
        row.label = path[0] if has_classes and path else ""
        if own_folder and not is_view(own_folder[0]):
            row.patient = row.patient or without_visit(own_folder[0])
        elif is_volume(row.image) and (found := OWN_ID.match(stem_of(row.image))):
            row.patient = row.patient or found[0]
    if has_classes:
        _check_classes(root, paths)
    elif not any(row.masks for row in paths):
        first = next((path[0] for path in paths.values() if path), "")
        cause = (
            f"{first}/ is named like a patient, not a class" if first else "holds scans, but no class folders"
        )
        raise NoLayoutError(
            f"{root}: {cause}; found no masks named like their scans, and no index.csv", "label"
        )
    return list(paths)


def _without_strays(rows: list[Row]) -> list[Row]:
    """Where images/ has masks, other folders hold no scans; nor does the top, where there are folders."""
    tops = {row: plain(row.image.partition("/")[0]) if "/" in row.image else "" for row in rows}
    rows = [row for row in rows if not UNLABELLED.fullmatch(tops[row])] or rows
    paired = [row for row in rows if tops[row] in IMAGE_FOLDERS]
    if any(row.masks for row in paired):
        return paired
    loose, inside = [row for row in rows if not tops[row]], [row for row in rows if tops[row]]
    only_loose_masks = any(row.masks for row in loose) and not any(row.masks for row in inside)
    return loose if only_loose_masks or not inside else inside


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
    # 0017 and GBM-0042 are numbered like patients, but 1 and grade_02 like classes.
    stems = {re.sub(r"\d+", "#", plain(without_visit(top))) for top in tops}
    is_serial = len(stems) == 1 < len(tops) and not re.search(CLASS_WORDS, min(stems))
    digits = min(sum(map(str.isdigit, top)) for top in tops)
    if (is_serial and digits >= (1 if len(tops) > FEW else 2)) or (len(tops) >= MANY and digits):
        return True
    if len(tops) > FEW and not inner and not any(map(_sounds_like_a_class, tops)):  # as smith/ and jones/
        return True
    return _one_person_each(paths, tops)


def _sounds_like_a_class(name: str) -> bool:
    return says_tumour(name) is not None or bool(re.search(CLASS_WORDS, plain(name)))


def _one_person_each(paths: Paths, tops: set[str]) -> bool:
    """By the DICOM headers, or since only the top folder tells one patient's volumes from another's."""
    if all(row.series for row in paths):
        people = {(path[:1], row.series.identity) for row, path in paths.items() if row.series}
        is_named_by_id = all(digest(plain("".join(top))) == identity for top, identity in people)
        return len(people) == len(tops) and (len(tops) > 2 or is_named_by_id)
    if not all(is_volume(row.image) for row in paths):
        return False
    own_names = set()
    for row, path in paths.items():
        names = [*map(without_visit, path[1:]), name_in(row.image)]
        names = [name for name in names if not re.fullmatch(f"{VISIT}|{DATE}", plain(name))]
        own = {subject_of(f"{name}.nii", any_sequence=True) for name in names if not is_view(name)}
        own_names.add(frozenset(own - {(), subject_of(f"{without_visit(''.join(path[:1]))}.nii")}))
    return len(own_names - {frozenset()}) < min(len(tops), 2)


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
                cause = f"{label}/ is no class, as it holds {name}/; point at the folder of classes"
                raise AmbiguousError(f"{root}: {cause}", "label")
            if is_view(name):  # one patient's scans would lie in several such "patients"
                raise AmbiguousError(
                    f"{root}: {label}/{name}/ names a sequence or plane, not a patient", "patient"
                )
    inner = set().union(*inside.values())
    if all(inner) and len(inner) < len(inside) and not any(re.search(r"\d", name) for name in inner):
        for row, path in paths.items():
            row.patient, row.label = path[0], path[1]
        raise AmbiguousError(f"{root}: {path[0]}/{path[1]}/ looks like patient/class/, not class/patient/")
