"""Scans that need be no data set: the files and folders that --predict and the tools are given."""

import itertools
import os
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from scratchnet.data.dataset import Dataset, Scan
from scratchnet.data.errors import InputError, NoLayoutError
from scratchnet.data.figshare import figshare_scans, is_figshare
from scratchnet.data.files import is_mask, is_volume, on_unread, subject_of, walk
from scratchnet.data.gather import (
    checked_modality,
    gather,
    is_dicom_file,
    open_scan,
    series_scans,
    unused_files,
)
from scratchnet.data.hidden_ids import tables_of_scans, with_ids_from_names, with_ids_from_tables
from scratchnet.data.index import Row, index_among
from scratchnet.data.layouts import load_dataset
from scratchnet.data.listed import listed_masks, slice_number
from scratchnet.data.names import sequence_named, stem_of
from scratchnet.data.slices import cut_into_slices
from scratchnet.data.targets import choose_slices
from scratchnet.data.volume import Volume


def load_any(
    data: str | os.PathLike[str],
    *,
    modality: str = "flair",
    target: str | None = "label",
    slices_per_patient: int | None = None,
) -> Dataset:
    """A data set, as `load_dataset` gives it; or else every slice of one file, or of a folder of such."""
    try:
        return load_dataset(data, modality=modality, target=target, slices_per_patient=slices_per_patient)
    except NoLayoutError:
        loose = replace(find_scans([data], modality=modality), name=Path(data).resolve().name)
    return choose_slices(loose, target, slices_per_patient)


def find_scans(paths: Iterable[str | os.PathLike[str]], *, modality: str | None = "flair") -> Dataset:
    """Every slice, unlabelled, of the files named and of the scans at any depth in the folders named.

    `modality=None` takes the one MRI sequence that each patient has, and refuses a patient with several.
    """
    modality = None if modality is None else checked_modality(modality)
    named = [Path(path).expanduser() for path in paths]
    companions = _companions(named, modality)
    found, skipped = [], sorted(path.name for path in companions)
    for folder, run in itertools.groupby((path for path in named if path not in companions), _dicom_folder):
        if folder:  # DICOM files that are named in a row, as by *.dcm, may be one series
            found += [(folder, scan) for scan in _named_series(folder, list(run))]
            continue
        for path in run:
            scans, unused = _in_folder(path, modality) if path.is_dir() else (_in_file(path, modality), [])
            found += [(path if path.is_dir() else path.parent, scan) for scan in scans]
            skipped += unused
    return cut_into_slices("", _told_apart(found), skipped, modality)


def _told_apart(found: list[tuple[Path, Scan]]) -> list[Scan]:
    """Where two inputs use one name for a file, or one id for a patient, each gets its folder in front."""
    files_clash = len({scan.file for _, scan in found}) < len(found)
    homes = Counter(patient for _, patient in {(root, scan.patient) for root, scan in found} if patient)
    return [
        replace(
            scan,
            file=(root / scan.file).as_posix() if files_clash else scan.file,
            patient=f"{root.as_posix()}/{scan.patient}" if homes[scan.patient] > 1 else scan.patient,
        )
        for root, scan in found
    ]


def _companions(paths: list[Path], modality: str | None) -> set[Path]:
    """`case/*.nii.gz` also names a volume's mask and its other sequences. They must not vote on the case."""

    def unfitness(path: Path) -> tuple[bool, bool]:
        return is_mask(path.name), sequence_named(stem_of(path.name)) != modality

    cases = defaultdict(list)
    for path in paths:
        if is_volume(path.name) and path.is_file():
            cases[path.parent, subject_of(path.name, any_sequence=True)].append(path)
    return {path for case in cases.values() for path in case if unfitness(path) > min(map(unfitness, case))}


def _dicom_folder(path: Path) -> Path | None:
    return path.parent if path.is_file() and is_dicom_file(path.parent, path.name) else None


def _named_series(folder: Path, paths: list[Path]) -> list[Scan]:
    if scans := series_scans(folder, [path.name for path in paths]):
        return scans
    raise InputError(f"{paths[0]}: this DICOM file holds no scan")


def _in_file(path: Path, modality: str | None) -> list[Scan]:
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    if path.suffix.lower() != ".zip":
        return [open_scan(path.parent, path.name, modality)]
    if scans := figshare_scans(path.parent, [path.name])[0]:
        return list(map(_unlabelled, scans))
    raise InputError(f"{path}: holds no Figshare .mat files; unpack it first")


def _in_folder(root: Path, modality: str | None) -> tuple[list[Scan], list[str]]:
    files = list(walk(root))
    masks = listed_masks(index, files) if (index := index_among(root, files)) else set()
    scans = gather(root, [file for file in files if file not in masks], modality, take_lone=True)
    slices, used = figshare_scans(root, [file for file in files if not scans or is_figshare(root, file)])
    if not scans and not slices:
        raise InputError(f"{root}: holds no picture, volume, DICOM or Figshare file{on_unread(files)}")
    unused = unused_files(root, files, scans, used)
    return _with_ids(scans, tables_of_scans(root, files)) + list(map(_unlabelled, slices)), unused


def _with_ids(scans: list[Scan], tables: dict[str, dict[str, Row]]) -> list[Scan]:
    """With the patients, and the pictures' places in their stacks, that tables or names give."""
    scans, _ = with_ids_from_tables(scans, tables)
    scans, _ = with_ids_from_names(scans)
    numbers = {file: slice_number(row) for rows in tables.values() for file, row in rows.items()}
    return [
        scan
        if isinstance(scan.source, Volume) or scan.slice is not None
        else replace(scan, slice=numbers.get(scan.file))
        for scan in scans
    ]


def _unlabelled(scan: Scan) -> Scan:
    return Scan(scan.file, scan.source, patient=scan.patient, sequence=scan.sequence)
