"""How files become the rows of a manifest.

A published layout is a function that yields the rows of the files that it knows. All other scans are labelled
by their folders, or by a table.
"""

import itertools
import os
import posixpath
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import lru_cache

from scratchnet.data.errors import drafting
from scratchnet.data.formats import dicom, is_picture, is_volume
from scratchnet.data.formats.tables import TABLE_SUFFIXES
from scratchnet.data.layouts import bids, nnunet
from scratchnet.data.layouts.bids import sidecar_tags
from scratchnet.data.layouts.folders import by_folders
from scratchnet.data.layouts.paths import Folder, folders_of, is_mask, pair_masks, subject_of
from scratchnet.data.layouts.published import brats_rows, declare_brats_labels, figshare_rows, tcga_rows
from scratchnet.data.manifest import Row
from scratchnet.data.names import PARTS, natural, plain, some_of, stem_of
from scratchnet.data.sequences import SEQUENCE, is_view, sequence_named, sequence_of_file

PUBLISHED = (bids.rows, nnunet.rows, brats_rows, tcga_rows, figshare_rows)
LABEL_DECLARATIONS = (bids.declare_labels, nnunet.declare_labels, declare_brats_labels)


def find_images(folder: Folder, are_named: bool = False) -> tuple[list[Row], list[Row]]:
    """The rows of published layouts, and those of all other scans. A named file is never a mask."""
    published: list[Row] = []
    for layout in PUBLISHED:
        taken = {row.image for row in published}
        published += [row for row in layout(folder) if row.image not in taken]
    taken = {row.image for row in published} | folder.used
    files = [file for file in folder.files if file not in taken]
    if not are_named:
        files = [file for file in files if file not in folder.passed_over and not is_mask(file)]
    return published, plain_rows(folder, files)


def all_images(folder: Folder, are_named: bool = False) -> list[Row]:
    published, others = find_images(folder, are_named)
    return others + published


def labelled_rows(
    folder: Folder, published: list[Row], others: list[Row], listed_patients: list[str]
) -> list[Row]:
    """The scans of a data set, with the masks, classes, patients and folds that its layout gives."""
    is_published = len({row.image for row in published}) >= len(others)
    rows = published if is_published else others + published
    if not any(row.masks for row in rows):
        pair_masks(folder, rows)
    if is_published and (any(row.label for row in rows) or len(set(map(_folders_above, rows))) == 1):
        for row in rows:
            parts = (PARTS[plain(name)] for name in folders_of(row.image) if plain(name) in PARTS)
            row.fold = row.fold or next(parts, "")
        return rows
    with drafting(rows):  # also where the user has sorted the patients of a published set into classes
        return by_folders(folder.root, rows, listed_patients)


def _folders_above(row: Row) -> tuple[str, ...]:
    """Those above the patient's own, without the ones that the archive itself has."""
    above = itertools.takewhile(lambda name: not name.startswith(row.patient or "/"), folders_of(row.image))
    return tuple(name for name in above if "brats" not in plain(name) and plain(name) not in PARTS)


def declare_tumour_labels(rows: list[Row]) -> None:
    for declare in LABEL_DECLARATIONS:
        declare([row for row in rows if row.masks and row.tumour_labels is None])


TEXT_SUFFIXES = (*TABLE_SUFFIXES, ".json", ".xml")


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
