"""How the files in a folder become a data set.

find whole scans  ->  pair their masks  ->  label them  ->  cut volumes into slices  ->  choose slices
"""

import itertools
import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from scratchnet.data.dataset import Dataset, Scan
from scratchnet.data.errors import InputError, NoLayoutError
from scratchnet.data.figshare import PUBLISHED_NAME, download_figshare, figshare_scans, is_figshare
from scratchnet.data.files import VOLUME_SUFFIXES, is_mask, on_unread, walk
from scratchnet.data.folders import label_by_folders
from scratchnet.data.gather import TCGA_NAME, gather, is_dicom_file, open_scan, series_scans
from scratchnet.data.listed import listed_masks, listed_scans
from scratchnet.data.names import MODALITIES, PARTS, one_spelling, plain, split_suffix
from scratchnet.data.pairing import pair_masks
from scratchnet.data.patients import with_patients
from scratchnet.data.phantoms import make_phantoms
from scratchnet.data.published import label_brats, label_tcga
from scratchnet.data.targets import check_choice, choose_slices
from scratchnet.data.volume import Volume


def load_dataset(
    data: str | os.PathLike[str],
    *,
    modality: str = "flair",
    target: str | None = "label",
    slices_per_patient: int | None = None,
) -> Dataset:
    """The scans in a folder, a CSV table or a Figshare zip; "phantoms"; or "figshare", a download.

    `modality` chooses among a patient's MRI sequences. `target` is "label", for the slices that show the
    tumour, "presence", for tumour against none, or None, for every slice as it is. Reads no image yet.
    """
    modality = _checked(modality)
    check_choice(target, slices_per_patient)
    if data == "figshare" and not os.path.exists(data):
        data = download_figshare()
    dataset = _phantoms() if data == "phantoms" else _load(Path(data).expanduser(), modality)
    return choose_slices(dataset, target, slices_per_patient)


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


def _load(path: Path, modality: str) -> Dataset:
    if not path.exists():
        raise InputError(f"{path}: no such folder")
    is_table = path.is_file() and path.suffix.lower() in (".csv", ".tsv")
    if path.is_file() and not is_table and path.suffix.lower() != ".zip":
        raise NoLayoutError(f"{path}: expected a folder of scans or its index.csv, not one file")
    root = path if path.is_dir() else path.parent
    files = list(walk(root)) if path.is_dir() or is_table else [path.name]
    if index := path if is_table else _index_among(root, files):
        scans, used = listed_scans(index, files, modality)
        used.add(os.path.join(root, index.name))
    else:
        scans, used = _from_folders(root, files, modality)
    scans = _with_one_spelling(scans)
    named = (root if is_table else path).resolve()
    name = f"{named.parent.name}/{named.name}" if plain(named.name) in PARTS else named.name
    return _sliced(name, scans, _unused(root, files, scans, used), modality)


def _with_one_spelling(scans: list[Scan]) -> list[Scan]:
    labels = one_spelling([scan.label for scan in scans])
    patients = one_spelling([scan.patient for scan in scans])
    facts = zip(scans, labels, patients, strict=True)
    return [replace(scan, label=label, patient=patient) for scan, label, patient in facts]


def _from_folders(root: Path, files: list[str], modality: str) -> tuple[list[Scan], set[str]]:
    """Whole scans, with what their layout tells of them; and the masks and archives that they come from."""
    scans = gather(root, files, modality)
    published = [file for file in files if PUBLISHED_NAME.fullmatch(file)]
    if not scans or len(published) > len(scans) or any(file.lower().endswith(".zip") for file in published):
        slices, used = figshare_scans(root, files)
        if slices:
            return slices, used
    if not scans and any(map(is_mask, files)):
        raise InputError(f"{root}: holds masks, but no scans{on_unread(files)}")
    if not scans:
        raise InputError(f"{root}: holds no pictures or volumes, and no index.csv{on_unread(files)}")
    scans, used = pair_masks(root, files, scans)
    scans = label_tcga(root, files, scans) or label_brats(root, files, scans) or label_by_folders(root, scans)
    if not any(scan.label or scan.has_mask for scan in scans):
        raise NoLayoutError(f"{root}: its scans have neither labels nor masks; --predict can label them")
    tables = [file for file in files if file.endswith(("name_mapping.csv", "data.csv"))]
    return scans, used | {os.path.join(root, table) for table in tables}


def find_scans(paths: Iterable[str | os.PathLike[str]], *, modality: str = "flair") -> Dataset:
    """Every slice, unlabelled, of the files named and of the scans at any depth in the folders named."""
    modality, found, skipped = _checked(modality), [], []
    for folder, run in itertools.groupby((Path(path).expanduser() for path in paths), _dicom_folder):
        if folder:  # DICOM files that are named in a row, as by *.dcm, may be one series
            found += [(folder, scan) for scan in _named_series(folder, list(run))]
            continue
        for path in run:
            scans, unused = _in_folder(path, modality) if path.is_dir() else (_in_file(path, modality), [])
            found += [(path if path.is_dir() else path.parent, scan) for scan in scans]
            skipped += unused
    scans = [scan for _, scan in found]
    if len({scan.file for scan in scans}) < len(scans):  # two inputs hold the same name: tell them apart
        scans = [replace(scan, file=(root / scan.file).as_posix()) for root, scan in found]
    return _sliced("", scans, skipped, modality)


def _dicom_folder(path: Path) -> Path | None:
    return path.parent if path.is_file() and is_dicom_file(path.parent, path.name) else None


def _named_series(folder: Path, paths: list[Path]) -> list[Scan]:
    if scans := series_scans(folder, [path.name for path in paths]):
        return scans
    raise InputError(f"{paths[0]}: this DICOM file holds no scan")


def _in_file(path: Path, modality: str) -> list[Scan]:
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    if path.suffix.lower() != ".zip":
        return [open_scan(path.parent, path.name, modality)]
    if scans := figshare_scans(path.parent, [path.name])[0]:
        return [Scan(scan.file, scan.source) for scan in scans]
    raise InputError(f"{path}: holds no Figshare .mat files; unpack it first")


def _in_folder(root: Path, modality: str) -> tuple[list[Scan], list[str]]:
    files = list(walk(root))
    masks = listed_masks(index, files) if (index := _index_among(root, files)) else set()
    scans = gather(root, [file for file in files if file not in masks], modality, take_lone=True)
    slices, used = figshare_scans(root, [file for file in files if not scans or is_figshare(root, file)])
    if not scans and not slices:
        raise InputError(f"{root}: holds no picture, volume, DICOM or Figshare file{on_unread(files)}")
    return scans + [Scan(scan.file, scan.source) for scan in slices], _unused(root, files, scans, used)


def _sliced(name: str, whole: list[Scan], skipped: list[str], modality: str) -> Dataset:
    scans, sequences = [], set()
    for scan in with_patients(whole):
        if not isinstance(volume := scan.source, Volume):
            scans.append(scan)
            sequences |= {modality} if TCGA_NAME.fullmatch(scan.file) else set()
            continue
        is_picture = volume.shape[0] == 1 and split_suffix(scan.file)[1] not in VOLUME_SUFFIXES
        indices = [scan.slice] if is_picture or scan.slice is not None else range(volume.shape[0])
        spacing = volume.spacing[1:]
        scans += [replace(scan, slice=index, spacing=spacing) for index in indices]
        sequences.add(volume.sequence)
    others = " and ".join(sorted(sequences - {"", modality}))
    notes = [f"Read volumes that are named {others}, not {modality}."] if others else []
    return Dataset(name, scans, skipped, modality=sequences.pop() if len(sequences) == 1 else "", notes=notes)


def _unused(root: Path, files: list[str], scans: list[Scan], used: set[str]) -> list[str]:
    series = (path for scan in scans if isinstance(scan.source, Volume) for path in scan.source.files)
    used, names = {*used, *series}, {scan.file for scan in scans}
    return [file for file in files if file not in names and os.path.join(root, file) not in used]


def _phantoms() -> Dataset:
    made = make_phantoms()
    parts = zip(made.images, made.labels.tolist(), made.patients.tolist(), made.masks, strict=True)
    scans = [
        Scan(f"synthetic/{i + 1:03}", image, label, patient, mask_source=mask)
        for i, (image, label, patient, mask) in enumerate(parts)
    ]
    return Dataset("synthetic phantoms", scans, synthetic=True)


def _checked(modality: str) -> str:
    if str(modality).lower() not in MODALITIES:
        raise InputError(f"modality must be one of {', '.join(MODALITIES)}, not {modality!r}")
    return modality.lower()


def _index_among(root: Path, files: list[str]) -> Path | None:
    return next((root / file for file in files if file.lower() == "index.csv"), None)
