"""How the files in a folder become a data set: class folders, or a table named index.csv."""

import os
import posixpath
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from scratchnet.data.dataset import Dataset, Scan
from scratchnet.data.errors import InputError
from scratchnet.data.files import IMAGE_FOLDERS, among_masks, is_scan, on_unread, walk
from scratchnet.data.index import Row, read_index
from scratchnet.data.names import PARTS, is_missing, meaning, one_spelling, plain
from scratchnet.data.phantoms import make_phantoms
from scratchnet.data.targets import spread_over_patients, with_label, with_presence


def load_dataset(
    data: str | os.PathLike[str],
    *,
    modality: str = "flair",
    target: str | None = "label",
    slices_per_patient: int | None = None,
) -> Dataset:
    dataset = _load(data)
    scans = {"label": with_label, "presence": with_presence, None: list}[target](dataset.scans)
    if slices_per_patient is not None:
        scans = spread_over_patients(scans, slices_per_patient)
    return replace(dataset, scans=scans)


def _load(data: str | os.PathLike[str]) -> Dataset:
    """The labelled scans in a folder, in a CSV table, or in the built-in "phantoms". Reads no pixels."""
    if data == "phantoms":
        return _phantoms()
    path = Path(data).expanduser()
    if not path.exists():
        raise InputError(f"{path}: no such folder")
    if path.is_file() and path.suffix.lower() not in (".csv", ".tsv"):
        raise InputError(f"{path}: expected a folder of scans or its index.csv, not one file")
    root = path if path.is_dir() else path.parent
    files = list(walk(root))
    index = _index_among(root, files) if path.is_dir() else path
    scans = _from_index(index, files) if index else _from_class_folders(root, files)
    labels = one_spelling([scan.label for scan in scans])
    patients = one_spelling([scan.patient for scan in scans])
    scans = [
        scan
        if (scan.label, scan.patient) == (label, patient)
        else replace(scan, label=label, patient=patient)
        for scan, label, patient in zip(scans, labels, patients, strict=True)
    ]
    used = {*(scan.source for scan in scans), *(scan.mask_source for scan in scans), _join(root, path.name)}
    skipped = [file for file in files if _join(root, file) not in used and file.lower() != "index.csv"]
    root = root.resolve()
    return Dataset(
        f"{root.parent.name}/{root.name}" if plain(root.name) in PARTS else root.name, scans, skipped
    )


def find_scans(paths: Iterable[str | os.PathLike[str]], *, modality: str = "flair") -> Dataset:
    """Unlabelled scans: the files named, and the pictures at any depth in the folders named, but no masks."""
    scans, skipped = [], []
    for path in (Path(path).expanduser() for path in paths):
        if not path.exists():
            raise InputError(f"{path}: no such file or folder")
        if not path.is_dir():
            scans.append(Scan(path.name, str(path)))
            continue
        files = list(walk(path))
        index = _index_among(path, files)
        masks = {plain(_slashes(row.get("mask", ""))) for row in read_index(index).values()} if index else ()
        pictures = dict.fromkeys(
            file
            for file in files
            if is_scan(file) and plain(file) not in masks and not among_masks(file.split("/")[:-1])
        )
        if not pictures:
            raise InputError(f"{path}: holds no JPEG, PNG, TIFF or BMP picture{on_unread(files)}")
        scans += [Scan(file, _join(path, file)) for file in pictures]
        skipped += [file for file in files if file not in pictures]
    if len({scan.file for scan in scans}) < len(scans):  # two inputs hold the same name: tell them apart
        scans = [replace(scan, file=Path(str(scan.source)).as_posix()) for scan in scans]
    return Dataset("", scans, skipped)


def _phantoms() -> Dataset:
    made = make_phantoms()
    parts = zip(made.images, made.labels.tolist(), made.patients.tolist(), made.masks, strict=True)
    scans = [
        Scan(f"synthetic/{i + 1:03}", image, label, patient, mask_source=mask)
        for i, (image, label, patient, mask) in enumerate(parts)
    ]
    return Dataset("synthetic phantoms", scans, synthetic=True)


def _from_class_folders(root: Path, files: list[str]) -> list[Scan]:
    """[Training or Testing/]class/[patient/]picture"""
    pictures = [file for file in files if is_scan(file) and "/" in file]
    if not pictures:
        what = "pictures, but no" if any(map(is_scan, files)) else "no pictures in"
        raise InputError(f"{root}: holds {what} class folders, and no index.csv{on_unread(files)}")
    tops = sorted({file.partition("/")[0] for file in pictures})
    parts, others = ([top for top in tops if (plain(top) in PARTS) == wanted] for wanted in (True, False))
    if parts and others:
        raise InputError(f"{root}: holds both {parts[0]}/ and {others[0]}/; point at the folder of classes")
    scans = []
    for file in pictures:
        *folders, _ = file.split("/")
        fold = PARTS[plain(folders.pop(0))] if parts else ""
        if not folders:
            raise InputError(f"{_join(root, file)}: lies in no class folder")
        label, *inner = folders
        patient = next((folder for folder in inner if plain(folder) not in IMAGE_FOLDERS), "")
        if among_masks([label]):
            raise _no_class(root, label, "masks")
        if plain(patient) in PARTS:
            raise _no_class(root, label, f"{patient}/")
        if not among_masks(inner):
            scans.append(Scan(file, _join(root, file), label, patient, fold))
    if not scans:
        raise InputError(f"{root}: holds masks, but no scans")
    _refuse_inner_copy(root, scans)
    return scans


def _refuse_inner_copy(root: Path, scans: list[Scan]) -> None:
    """Some archives unpack to the classes and, beside them, one folder that holds them all again."""
    inside: dict[str, set[str]] = {}
    for scan in scans:
        inside.setdefault(scan.label, set()).add(scan.patient)
    for label, folders in inside.items():
        if len(folders) > 1 and folders == inside.keys() - {label}:
            raise _no_class(root, label, "the other classes again")


def _no_class(root: Path, folder: str, content: str) -> InputError:
    advice = "point at the folder of classes, or add index.csv"
    return InputError(f"{root}: {folder}/ is no class, as it holds {content}; {advice}")


def _from_index(index: Path, files: list[str]) -> list[Scan]:
    rows = read_index(index)
    if not rows:
        raise InputError(f"{index}: lists no scans")
    has_labels = "label" in next(iter(rows.values()))
    if not has_labels and "mask" not in next(iter(rows.values())):
        raise InputError(f"{index}: has no 'label' column")
    has_ids = not all(is_missing(row.get("patient", "")) for row in rows.values())
    root, exact, by_plain_name = index.parent, set(files), {plain(file): file for file in files}

    def find(cell: str) -> str:
        """The file that a cell means. A table typed on Windows or macOS may spell it in another case."""
        name = _slashes(cell)
        return name if name in exact else by_plain_name.get(plain(name), name)

    scans: dict[str, tuple[int, Scan]] = {}
    for line, row in rows.items():
        file = find(row["image"])
        source, mask = _join(root, file), _join(root, find(row["mask"])) if row.get("mask") else None
        if file not in exact and not os.path.isfile(source):
            raise InputError(f"{index}, line {line}: found no image file '{row['image']}'")
        for column in ["label"] * has_labels + ["patient"] * has_ids:
            if is_missing(row[column]):
                raise InputError(f"{index}, line {line}: the {column} is missing ('{row[column]}')")
        scan = Scan(file, source, row.get("label", ""), row["patient"] if has_ids else "", _fold(row), mask)
        first_line, first = scans.setdefault(file, (line, scan))  # a repeated row counts once
        if first is not scan and _facts(first) != _facts(scan):
            raise InputError(f"{index}, line {line}: says other things of {file} than line {first_line}")
    return [scan for _, scan in scans.values()]


def _facts(scan: Scan) -> tuple[str, ...]:
    return meaning(scan.label), meaning(scan.patient), scan.fold


def _fold(row: Row) -> str:
    fold = plain(row.get("fold", ""))
    try:
        return "" if is_missing(fold) else f"{float(fold.replace(',', '.')):g}"
    except ValueError:
        return PARTS.get(fold, fold)


def _index_among(root: Path, files: list[str]) -> Path | None:
    return next((root / file for file in files if file.lower() == "index.csv"), None)


def _slashes(cell: str) -> str:
    return posixpath.normpath(cell.replace("\\", "/"))


def _join(root: Path, file: str) -> str:
    return os.path.join(root, file)  # several times quicker than `root / file`
