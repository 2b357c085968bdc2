"""How the files in a folder become a data set.

1. Find the whole scans: pictures, volumes and series.    gather.py, or listed.py for an index.csv
2. Pair them with their masks.                            pairing.py
3. Label them.                                            published.py, or else folders.py
4. Name their patients, and cut volumes into slices.      hidden_ids.py, patients.py, slices.py
5. Choose the slices to learn from.                       targets.py
"""

import os
from dataclasses import replace
from pathlib import Path

from scratchnet.data.dataset import Dataset, Scan
from scratchnet.data.errors import InputError, NoLayoutError
from scratchnet.data.figshare import PUBLISHED_NAME, download_figshare, figshare_scans
from scratchnet.data.files import is_mask, on_unread, walk
from scratchnet.data.folders import label_by_folders
from scratchnet.data.gather import checked_modality, gather, unused_files
from scratchnet.data.hidden_ids import tables_of_scans, with_ids_from_names, with_ids_from_tables
from scratchnet.data.index import index_among
from scratchnet.data.listed import listed_scans
from scratchnet.data.names import PARTS, one_spelling, plain
from scratchnet.data.pairing import pair_masks
from scratchnet.data.phantoms import make_phantoms
from scratchnet.data.published import label_brats, label_tcga
from scratchnet.data.slices import cut_into_slices
from scratchnet.data.targets import check_choice, choose_slices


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
    modality = checked_modality(modality)
    check_choice(target, slices_per_patient)
    if data == "figshare" and not os.path.exists(data):
        data = download_figshare()
    dataset = _phantoms() if data == "phantoms" else _load(Path(data).expanduser(), modality)
    return choose_slices(dataset, target, slices_per_patient)


def _load(path: Path, modality: str) -> Dataset:
    if not path.exists():
        raise InputError(f"{path}: no such folder")
    is_table = path.is_file() and path.suffix.lower() in (".csv", ".tsv")
    if path.is_file() and not is_table and path.suffix.lower() != ".zip":
        raise NoLayoutError(f"{path}: expected a folder of scans or its index.csv, not one file")
    root = path if path.is_dir() else path.parent
    files = list(walk(root)) if path.is_dir() or is_table else [path.name]
    notes: list[str] = []
    if index := path if is_table else index_among(root, files):
        scans, used = listed_scans(index, files, modality)
    elif nested := [file for file in files if file.lower().endswith("/index.csv")]:
        raise InputError(
            f"{root}: holds {nested[0]}, which would be ignored; point at its folder, or rename it"
        )
    else:
        scans, used, notes = _without_index(root, files, modality)
    scans, on_names = with_ids_from_names(scans)
    scans = _with_one_spelling(scans)
    named = (root if is_table else path).resolve()
    name = f"{named.parent.name}/{named.name}" if plain(named.name) in PARTS else named.name
    dataset = cut_into_slices(name, scans, unused_files(root, files, scans, used), modality)
    return replace(dataset, notes=notes + on_names + dataset.notes)


def _without_index(root: Path, files: list[str], modality: str) -> tuple[list[Scan], set[str], list[str]]:
    """The folders give the classes, and tables of any name the patients; or else such a table gives both."""
    tables = tables_of_scans(root, files)
    try:
        scans, used = _from_folders(root, files, modality)
    except NoLayoutError as error:
        names = [name for name, rows in tables.items() if any(row.get("label") for row in rows.values())]
        if len(names) == 1:
            return *listed_scans(root / names[0], files, modality), [f"Read {names[0]} as the index."]
        both = f"{root}: {' and '.join(names)} each list its scans; name one, or join them into index.csv"
        raise NoLayoutError(both if names else f"{error}{on_unread(files)}") from None
    scans, notes = with_ids_from_tables(scans, tables)
    return scans, used | {os.path.join(root, name) for name in tables if notes}, notes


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


def _phantoms() -> Dataset:
    made = make_phantoms()
    parts = zip(made.images, made.labels.tolist(), made.patients.tolist(), made.masks, strict=True)
    scans = [
        Scan(f"synthetic/{i + 1:03}", image, label, patient, mask_source=mask)
        for i, (image, label, patient, mask) in enumerate(parts)
    ]
    return Dataset("synthetic phantoms", scans, synthetic=True)
