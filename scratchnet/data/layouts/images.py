"""A row for each picture, volume and DICOM series that belongs to no published layout."""

import os
import posixpath
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any

from scratchnet.data import tables
from scratchnet.data.files import Folder
from scratchnet.data.formats import dicom, is_picture, is_volume
from scratchnet.data.layouts.paths import folders_of, subject_of
from scratchnet.data.manifest import Row
from scratchnet.data.names import natural, some_of, stem_of
from scratchnet.data.sequences import SEQUENCE, is_view, sequence_named, sequence_of_file

TEXT_SUFFIXES = (*tables.SUFFIXES, ".json", ".xml")


def plain_rows(folder: Folder, files: list[str]) -> list[Row]:
    dicoms = dict.fromkeys(_dicom_files(folder, files))
    pictures = [file for file in files if is_picture(file) and file not in dicoms]
    pictures = _without_previews(folder, pictures)
    volumes = [volume_row(folder, file) for file in sorted(filter(is_volume, files), key=folders_of)]
    return [*_picture_rows(folder, pictures), *volumes, *series_rows(folder, list(dicoms))]


def _dicom_files(folder: Folder, files: list[str]) -> Iterator[str]:
    """By their mark. Of a folder's pictures and texts, the first of each extension speaks for the rest."""
    may_be: dict[tuple[str, str], bool] = {}
    for file in files:
        if is_picture(file) or file.lower().endswith(TEXT_SUFFIXES):
            kind = file.rpartition("/")[0], file.rpartition(".")[2]
            if kind not in may_be:
                may_be[kind] = dicom.is_dicom(folder.path(file))
            if not may_be[kind]:
                continue
        if not is_volume(file) and dicom.is_dicom(folder.path(file)):
            yield file


def _without_previews(folder: Folder, pictures: list[str]) -> list[str]:
    """A DICOM disc and a 3D Slicer scene bring logos and screenshots, which may show a patient's name."""
    discs = tuple(file[: -len("dicomdir")] for file in folder.named("dicomdir"))
    scenes = {f"{file.removesuffix('.mrml')}.png" for file in folder.files if file.endswith(".mrml")}
    previews = dict.fromkeys(file for file in pictures if file.startswith(discs) or file in scenes)
    if previews:
        folder.notes.append(f"Skipped {some_of(list(previews))}, as previews of a DICOM disc or a scene.")
    return [file for file in pictures if file not in previews]


def _picture_rows(folder: Folder, files: list[str]) -> list[Row]:
    """Names tell sequences only where several lie side by side. `t1.png` and `t2.png` may be numbered."""
    sequences = {file: _sequence_by_path(file) for file in files}
    side_by_side = defaultdict(set)
    for file, sequence in sequences.items() if any(sequences.values()) else []:
        # All of one patient's pictures, and those whose names differ in nothing else.
        side_by_side["folder", *(name for name in folders_of(file) if not is_view(name))].add(sequence)
        side_by_side["name", *subject_of(file, any_sequence=True)].add(sequence)
    are_several = any(len(found) > 1 and "" not in found for found in side_by_side.values())
    are_numbered = all(stem_of(file).lower() in ("t1", "t2") for file in files if sequences[file])
    if are_several and not are_numbered:
        return [Row(folder.root, file, sequence=sequence) for file, sequence in sequences.items()]
    return [Row(folder.root, file) for file in files]


def _sequence_by_path(file: str) -> str:
    stem = stem_of(file)
    return sequence_of_file(stem) if SEQUENCE.search(stem) else _sequence_of_folder(folders_of(file))


@lru_cache(1024)
def _sequence_of_folder(folders: tuple[str, ...]) -> str:
    """Of the innermost that is named like `T1` or `axial_flair`."""
    return next(filter(None, map(sequence_named, filter(is_view, reversed(folders)))), "")


def volume_row(folder: Folder, file: str) -> Row:
    """Its sequence is told by the JSON sidecar that dcm2niix writes, by its name, or by its folder's."""
    sidecar = posixpath.join(posixpath.dirname(file), f"{stem_of(file)}.json")
    tags = sidecar_tags([folder.path(sidecar)] if os.path.isfile(folder.path(sidecar)) else [])
    folder.used.add(sidecar)
    sequence = sequence_of_file(stem_of(file), tags) or _sequence_of_folder(folders_of(file))
    return Row(folder.root, file, sequence=sequence)


def sidecar_tags(paths: Iterable[str]) -> dict[str, Any]:
    """As DICOM has them: a sidecar gives its times in seconds. A later file overrules an earlier one."""
    tags: dict[str, Any] = {}
    for path in paths:
        tags |= tables.read_json(path)
    for name in ("RepetitionTime", "EchoTime", "InversionTime"):
        if isinstance(tags.get(name), int | float):
            tags[name] *= 1000
    return {"ContrastBolusAgent": tags.get("ContrastBolusIngredient")} | tags


def series_rows(folder: Folder, files: list[str], is_chosen: bool = False) -> Iterator[Row]:
    """A series is named after its folder or its one file, and numbered if it shares that with another."""
    names = {folder.path(file): file for file in sorted(files, key=natural)}
    volumes, skipped = dicom.open_series(names, is_chosen)
    for reason in dict.fromkeys(skipped.values()):
        places = [
            posixpath.dirname(names[path]) or folder.name for path in skipped if skipped[path] == reason
        ]
        where = some_of([f"{place}/" for place in dict.fromkeys(places)])
        folder.notes.append(f"Skipped {len(places)} of the DICOM files as {reason}, in {where}.")
    in_file = Counter(volume.path for volume in volumes)
    in_folder = Counter(posixpath.dirname(names[volume.path]) for volume in volumes)
    number = Counter[str]()
    for volume in volumes:
        file = names[volume.path]
        home = posixpath.dirname(file) if len(volume.files) > 1 else file
        number[home] += 1
        is_shared = (in_folder[home] if len(volume.files) > 1 else in_file[volume.path]) > 1
        name = posixpath.join(home, f"series_{number[home]}") if is_shared else home or folder.name
        yield Row(folder.root, file, name, sequence=volume.sequence, series=volume)
