"""Classes, patients and folds that the names of folders give.

[Training or Testing/]class/[patient/]scan      with or without masks
[Training or Testing/][patient/]scan            with masks
"""

import os
import re
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path

from scratchnet.data.dataset import Scan
from scratchnet.data.errors import InputError, NoLayoutError
from scratchnet.data.files import IMAGE_FOLDERS, folders_of, is_volume, subject_of
from scratchnet.data.gather import place_of
from scratchnet.data.names import PARTS, is_patient_id, is_view, patient_in, plain
from scratchnet.data.nnunet import case_name
from scratchnet.data.volume import Volume

MANY = 20  # so many numbered folders are patients, not classes
UNLABELLED = re.compile(r"(to[\W_]?)?pred(ict|ictions?)?|unlabell?ed")  # folders that are no class


def label_by_folders(root: Path, scans: list[Scan]) -> list[Scan]:
    places = _without_strays({scan: place_of(root, scan) for scan in scans})
    paths = {scan: folders_of(place) for scan, place in places.items()}
    folds = _take_parts(root, paths)
    has_masks = any(scan.has_mask for scan in paths)
    if has_masks and _are_patients(paths):
        return [replace(s, patient=_patient(s, path[:1]), fold=folds[s]) for s, path in paths.items()]
    if not any(paths.values()) and not any(folds.values()):
        raise NoLayoutError(
            f"{root}: holds scans, but no class folders, no masks named like their scans, and no index.csv"
        )
    labelled = []
    for scan, path in paths.items():
        if not path:
            raise InputError(f"{os.path.join(root, places[scan])}: lies in no class folder")
        label, inner = path[0], "".join(path[1:2])
        if plain(inner) in PARTS:
            raise _no_class(root, label, f"{inner}/")
        if is_view(inner):  # one patient's scans would lie in several such "patients"
            advice = "give each patient a folder, or add index.csv"
            raise InputError(f"{root}: {label}/{inner}/ names a sequence or plane, not a patient; {advice}")
        labelled.append(replace(scan, label=label, patient=_patient(scan, path[1:2]), fold=folds[scan]))
    _refuse_lookalike_layouts(root, labelled)
    return labelled


def _patient(scan: Scan, own_folder: list[str]) -> str:
    """Named by their folder or, without one, by the id in a volume's name."""
    if own_folder:
        return patient_in(own_folder[0]) or own_folder[0]
    if isinstance(scan.source, Volume) and is_volume(scan.file):
        return patient_in(case_name(scan.file, scan.source.sequence))
    return scan.patient


def _without_strays(places: dict[Scan, str]) -> dict[Scan, str]:
    """Where images/ has masks, other folders hold no scans; nor does the top, where there are folders."""
    places = {
        s: p for s, p in places.items() if not UNLABELLED.fullmatch(plain(p.partition("/")[0]))
    } or places
    paired = {scan: p for scan, p in places.items() if plain(p.partition("/")[0]) in IMAGE_FOLDERS}
    if any(scan.has_mask for scan in paired):
        return paired
    loose = {scan: place for scan, place in places.items() if "/" not in place}
    inside = {scan: place for scan, place in places.items() if scan not in loose}
    only_loose_masks = any(scan.has_mask for scan in loose) and not any(scan.has_mask for scan in inside)
    return loose if only_loose_masks or not inside else inside


def _take_parts(root: Path, paths: dict[Scan, list[str]]) -> dict[Scan, str]:
    """Take Training/ and Testing/ off the front of the paths, and return each scan's part."""
    tops = sorted({path[0] for path in paths.values() if path})
    parts, others = ([top for top in tops if (plain(top) in PARTS) == wanted] for wanted in (True, False))
    if parts and others:
        raise InputError(f"{root}: holds both {parts[0]}/ and {others[0]}/; point at the folder of classes")
    return {scan: PARTS[plain(path.pop(0))] if parts and path else "" for scan, path in paths.items()}


def _are_patients(paths: dict[Scan, list[str]]) -> bool:
    """Whether the top folders, if any, are named like patients, or are all that tells volumes apart."""
    tops = Counter(path[0] for path in paths.values() if path)
    volumes = [scan for scan, path in paths.items() if isinstance(scan.source, Volume) and len(path) == 1]
    subjects = [subject_of(scan.file, any_sequence=True) for scan in volumes]
    own_names = {subject[-1] for subject in subjects if subject[1:] and subject[-1] not in subject[:-1]}
    one_volume_each = len(tops) == len(volumes) == len(paths) and len(own_names) < min(len(tops), 2)
    numbered = len(tops) >= MANY and all(re.search(r"\d", top) for top in tops)
    return one_volume_each or numbered or all(map(is_patient_id, tops))


def _refuse_lookalike_layouts(root: Path, scans: list[Scan]) -> None:
    inside = defaultdict(set)
    for scan in scans:
        inside[scan.label].add(scan.patient)
    for label, folders in inside.items():
        # Some archives unpack to the classes and, beside them, one folder that holds them all again.
        if len(folders) > 1 and folders == inside.keys() - {label}:
            raise _no_class(root, label, "the other classes again")
    inner = sorted(set().union(*inside.values()))
    few_words = len(inner) < len(inside) and not any(re.search(r"\d", name) for name in inner)
    if all(inner) and not all(map(is_patient_id, inner)) and (few_words or all(map(is_patient_id, inside))):
        example, advice = f"{scans[0].label}/{scans[0].patient}/", "swap the two levels, or add index.csv"
        raise InputError(f"{root}: {example} looks like patient/class/, not class/patient/; {advice}")
    if all(map(is_patient_id, inside)):
        advice = "add index.csv with the columns patient and label"
        raise NoLayoutError(f"{root}: {scans[0].label}/ is named like a patient, not a class; {advice}")


def _no_class(root: Path, folder: str, content: str) -> InputError:
    advice = "point at the folder of classes, or add index.csv"
    return InputError(f"{root}: {folder}/ is no class, as it holds {content}; {advice}")
