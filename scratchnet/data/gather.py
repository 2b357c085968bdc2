"""From a folder's files to whole scans: pictures, volumes and DICOM series, not yet cut into slices."""

import os
import posixpath
import re
from collections import Counter, defaultdict
from dataclasses import replace
from functools import partial
from pathlib import Path

from scratchnet.data import dicom, pictures
from scratchnet.data.dataset import Scan
from scratchnet.data.errors import InputError, several_sequences
from scratchnet.data.files import VOLUME_SUFFIXES, folders_of, is_hidden, is_mask, subject_of
from scratchnet.data.formats import open_volume
from scratchnet.data.names import MODALITIES, natural, sequence_named, split_suffix, stem_of
from scratchnet.data.nnunet import choose_channel
from scratchnet.data.volume import Volume

TCGA_NAME = re.compile(r"(.*/)?(?P<patient>TCGA_\w\w_\w{4})_\d{8}_(?P<slice>\d{1,4})\.tiff?", re.IGNORECASE)
TCGA_CHANNELS = ("t1", "flair", "t1ce")  # where a picture has red, green and blue


def checked_modality(modality: str) -> str:
    if str(modality).lower() not in MODALITIES:
        raise InputError(f"modality must be one of {', '.join(MODALITIES)}, not {modality!r}")
    return modality.lower()


def gather(root: Path, files: list[str], modality: str | None, take_lone: bool = False) -> list[Scan]:
    """The scans among `files`, without masks, strays, or the volumes of other MRI sequences.

    A case that lacks `modality` is an error, unless it has just one volume and `take_lone` is set.
    """
    flat, volumes, dicoms = [], [], []
    for file in files:
        suffix = split_suffix(file)[1]
        if is_hidden(posixpath.basename(file)) or is_mask(file):
            continue
        if suffix in pictures.SUFFIXES:
            flat.append(file)
        elif suffix in VOLUME_SUFFIXES:
            volumes.append(file)
        elif is_dicom_file(root, file):
            dicoms.append(file)
    if all(map(TCGA_NAME.fullmatch, flat)):
        flat.sort(key=natural)  # so that neighbouring slices are neighbours
    scans = [open_scan(root, file, modality) for file in flat]
    chosen = choose_channel(root, volumes, modality) or _of_sequence(root, volumes, modality, take_lone)
    scans += [_volume_scan(root, file, sequence) for file, sequence in chosen.items()]
    return scans + _prefer_sequence(series_scans(root, dicoms), modality)


def is_dicom_file(root: Path, file: str) -> bool:
    suffix = split_suffix(file)[1]
    return suffix in dicom.SUFFIXES or (not suffix and dicom.is_dicom(os.path.join(root, file)))


def open_scan(root: Path, file: str, modality: str | None) -> Scan:
    """The scan in one file."""
    path, suffix = os.path.join(root, file), split_suffix(file)[1]
    if tcga := TCGA_NAME.fullmatch(file):
        if modality is None:
            raise several_sequences(path, TCGA_CHANNELS)
        if modality not in TCGA_CHANNELS:
            raise InputError(f"{path}: its channels are {', '.join(TCGA_CHANNELS)}; it has no {modality}")
        read = partial(pictures.read_channel, path, TCGA_CHANNELS.index(modality))
        return Scan(file, read, patient=tcga["patient"], slice=int(tcga["slice"]), sequence=modality)
    if suffix in pictures.SUFFIXES:
        return Scan(file, path)
    if suffix in VOLUME_SUFFIXES:
        return _volume_scan(root, file, sequence_named(stem_of(file)))
    return Scan(
        file, open_volume(path) if is_dicom_file(root, file) else path, sequence="t1ce" * (suffix == ".mat")
    )


def series_scans(root: Path, files: list[str]) -> list[Scan]:
    """A series is named after its folder, and numbered if it shares that. A lone file keeps its name."""
    names = {os.path.join(root, file): file for file in sorted(files, key=natural)}
    volumes = dicom.open_series(names)
    sharing = Counter(posixpath.dirname(names[volume.path]) for volume in volumes)
    scans, number = [], Counter[str]()
    for volume in volumes:
        file, folder = names[volume.path], posixpath.dirname(names[volume.path])
        if len(volume.files) > 1:
            number[folder] += 1
            numbered = posixpath.join(folder, f"series_{number[folder]}")
            file = numbered if sharing[folder] > 1 else folder or root.resolve().name
        scans.append(Scan(file, volume))
    return scans


def place_of(root: Path, scan: Scan) -> str:
    """The relative path of the scan's file, or of the first file of its series."""
    if isinstance(scan.source, Volume) and len(scan.source.files) > 1:
        return relative(scan.source.path, root)
    return scan.file


def unused_files(root: Path, files: list[str], scans: list[Scan], used: set[str]) -> list[str]:
    """The files that are neither a scan, nor part of one, nor among the paths `used` otherwise."""
    series = (path for scan in scans if isinstance(scan.source, Volume) for path in scan.source.files)
    used, names = {*used, *series}, {scan.file for scan in scans}
    return [file for file in files if file not in names and os.path.join(root, file) not in used]


def relative(path: str, root: Path) -> str:
    return Path(os.path.relpath(path, root)).as_posix()


def _volume_scan(root: Path, file: str, sequence: str) -> Scan:
    return Scan(file, replace(open_volume(os.path.join(root, file)), sequence=sequence))


def _of_sequence(root: Path, volumes: list[str], modality: str | None, take_lone: bool) -> dict[str, str]:
    """The volumes named `modality`, or after no sequence. The default also takes the only one there is."""
    named = {file: sequence_named(stem_of(file)) for file in volumes}
    if modality is None:
        return named
    present = sorted(set(named.values()) - {""})
    take_lone |= modality == MODALITIES[0] and len(present) == 1
    kept = []
    for case in _cases(named):
        chosen = [file for file in case if named[file] == modality]
        if not chosen and named[case[0]] and not (take_lone and len(case) == 1):
            cause = f"has no {modality} volume beside it; these data have {', '.join(present)}"
            raise InputError(f"{os.path.join(root, case[0])}: {cause} (see --modality)")
        kept += chosen or case
    return {file: named[file] for file in kept}


def _cases(named: dict[str, str]) -> list[list[str]]:
    """One scan's sequences: files that differ in nothing else, or a folder with each of several once."""
    sequences = defaultdict(list)
    for file in filter(named.get, named):
        sequences[tuple(folders_of(file))].append(named[file])
    cases = defaultdict(list)
    for file in sorted(named, key=lambda file: (folders_of(file), not named[file])):
        folder = tuple(folders_of(file))
        is_one_case = len(set(sequences[folder])) == len(sequences[folder]) > 1
        cases[folder, () if is_one_case else subject_of(file, any_sequence=True)].append(file)
    return list(cases.values())


def _prefer_sequence(scans: list[Scan], modality: str | None) -> list[Scan]:
    """Descriptions of series are free text, so a patient keeps all series unless one names `modality`."""
    series = [(scan, scan.source) for scan in scans if isinstance(scan.source, Volume)]
    served = {volume.identity for _, volume in series if volume.sequence == modality}
    return [scan for scan, volume in series if volume.sequence == modality or volume.identity not in served]
