"""The rows of what --data or --predict names: which table or layout speaks for a folder."""

import itertools
from collections import Counter
from dataclasses import replace
from pathlib import Path

from scratchnet.data.errors import AmbiguousError, InputError, NoLayoutError, drafting
from scratchnet.data.formats import dicom, is_volume
from scratchnet.data.formats.tables import TABLE_SUFFIXES, Table, is_table
from scratchnet.data.layouts.index import Chosen, Finder, cells_of, listed_rows, open_index, refuse_unread_ids
from scratchnet.data.layouts.paths import UNREAD_SUFFIXES, Folder, folders_of, is_mask, list_folder
from scratchnet.data.layouts.patients import id_among, join_numbered_visits, name_pictures, name_volumes
from scratchnet.data.layouts.scans import all_images, find_images, labelled_rows
from scratchnet.data.layouts.side_tables import add_enclosing_index, add_side_tables, open_side_tables
from scratchnet.data.manifest import Row

INDEX_NAMES = [f"index{suffix}" for suffix in TABLE_SUFFIXES if suffix != ".txt"]
ARCHIVE_SUFFIXES = (".zip", ".tar", ".tar.gz", ".tgz", ".7z", ".rar")


def labelled_manifest(path: Path, chosen: Chosen) -> tuple[Folder, list[Row]]:
    """The rows of a data set, in all its sequences: of a folder, a table or a Figshare zip."""
    folder = list_folder(path.parent if _is_table(path) else path)
    index = path.name if _is_table(path) else _index_in(folder)
    found = {index: open_index(folder.path(index), chosen)} if index else {}
    if index and "shown_as" in found[index].columns:  # a run's own manifest needs nothing added
        rows = listed_rows(folder, found[index])
        return Folder(folder.root, []), _with_labels_or_masks(rows, folder.path(index))
    if not index or not cells_of(found[index], "patient"):
        found = open_side_tables(folder, chosen) | found
    for name, column in chosen.items():
        if column and not any(name in table.columns for table in found.values()):
            raise InputError(f"--{name}-column: no table of scans in {folder.root} has a column '{column}'")

    rows = _by_index(folder, index, found, chosen) if index else _by_layout(folder, found, chosen)
    listed = {row for row in rows if row.line and row.patient}  # whose ids stay as their table gives them
    with drafting(rows):
        name_volumes(rows)
        join_numbered_visits([row for row in rows if row not in listed], folder.notes)
        add_side_tables(folder, rows, found, chosen)
        name_pictures(rows, folder.notes, must_be_sure=chosen.get("patient") != "")
        return folder, _with_labels_or_masks(rows, index and folder.path(index))


def _is_table(path: Path) -> bool:
    return path.is_file() and is_table(path.name)


def _index_in(folder: Folder) -> str:
    at_top = {file.lower(): file for file in folder.files if "/" not in file}
    index = next((at_top[name] for name in INDEX_NAMES if name in at_top), "")
    if not index and (nested := folder.named("index.csv")):
        advice = "point at its folder, or rename it"
        raise InputError(f"{folder.root}: holds {nested[0]}, which would be ignored; {advice}")
    return index


def _with_labels_or_masks(rows: list[Row], index: str) -> list[Row]:
    if any(row.label or row.masks for row in rows):
        return rows
    if index:
        raise InputError(
            f"{index}: has no 'label' column with labels in it, and no masks; see --label-column"
        )
    raise NoLayoutError(
        f"{rows[0].root}: its scans have neither labels nor masks; see --label-column, or --predict", "label"
    )


def _by_index(folder: Folder, name: str, found: dict[str, Table], chosen: Chosen) -> list[Row]:
    """Takes the table out of those `found`."""
    table = found.pop(name)
    folder.used.add(name)
    rows = listed_rows(folder, table)
    if not cells_of(table, "patient"):
        for row in rows:
            row.patient = row.patient or id_among(folders_of(row.image))
    if "patient" not in chosen and not any(cells_of(other, "patient") for other in found.values()):
        with drafting(rows):
            refuse_unread_ids(table)
    return rows


def _by_layout(folder: Folder, found: dict[str, Table], chosen: Chosen) -> list[Row]:
    """Where the folders give no classes, the one table with labels is the index."""
    published, others = find_images(folder)
    if not published and not others:
        raise _no_scans(folder)
    of_patients = filter(_may_name_folders, found.values())
    listed_patients = [cell for table in of_patients for cell in cells_of(table, "patient")]
    try:
        return labelled_rows(folder, published, others, listed_patients)
    except AmbiguousError as error:
        names = [name for name, table in found.items() if cells_of(table, "label") and "/" not in name]
        if not names:
            name_volumes(error.draft)
            raise
        if len(names) > 1:
            cause = f"{' and '.join(names)} each list its scans; name one, or join them into index.csv"
            raise NoLayoutError(f"{folder.root}: {cause}") from None
    folder.notes[:] = [f"Read {names[0]} as the index."]
    return _by_index(folder, names[0], found, chosen)


def _may_name_folders(table: Table) -> bool:
    """Whether its patients may be the top folders. Beside an image's path, that can be checked."""
    return all(
        "image" not in entry or entry.get("patient") in entry["image"].replace("\\", "/").split("/")[:-1]
        for entry in table.entries.values()
    )


def _no_scans(folder: Folder) -> InputError:
    causes = [note.rstrip(".").replace("Skipped", "skipped") for note in folder.notes]
    for file in folder.files:
        if file.lower().endswith(UNREAD_SUFFIXES):
            causes.append(f"files like {file} are not read, so save them as NIfTI, PNG or TIFF")
        elif file.lower().endswith(ARCHIVE_SUFFIXES):
            causes.append(f"unpack {file} first")
    place = folder.path(folder.files[0]) if len(folder.files) == 1 and folder.notes else folder.root
    what = "masks, but no scans" if any(map(is_mask, folder.files)) else "no pictures, volumes or DICOM scans"
    return InputError("; ".join([f"{place}: holds {what}", *causes[:3]]))


def unlabelled_manifest(paths: list[Path], chosen: Chosen) -> tuple[list[Folder], list[Row]]:
    """The rows of the files, tables and folders that are to be predicted, in all their sequences."""
    if missing := next((path for path in paths if not path.exists()), None):
        raise InputError(f"{missing}: no such file or folder")
    inputs = []
    if all(map(_is_table, paths)):
        for path in paths:
            listed = listed_rows(list_folder(path.parent), open_index(str(path), chosen))
            inputs.append((Folder(str(path.parent), []), listed))
    else:  # files that are named in a row, as by *.dcm, may be one series
        for (home, is_folder), run in itertools.groupby(paths, _home):
            named = Folder(str(home), list(dict.fromkeys(path.name for path in run)))
            inputs.append(_in_folder(list_folder(home), chosen) if is_folder else _named_files(named))
    rows = [row for _, own in inputs for row in own]
    for folder, own in inputs:  # `study/*` also names the folders of localisers, which must not stop the rest
        if not own and not (rows and (folder.notes or all(map(is_table, folder.files or [""])))):
            raise _no_scans(folder)
    # Where two inputs use one name for a file, or one id for a patient, each gets its folder in front.
    names_clash = len({(row.root, row.shown_as) for row in rows}) > len({row.shown_as for row in rows})
    homes = Counter(patient for _, patient in {(row.root, row.patient) for row in rows} if patient)
    for row in rows:
        row.label, row.fold, row.masks, row.tumour_labels, row.shows_tumour = "", "", (), None, None
        row.shown_as = Path(row.root, row.shown_as).as_posix() if names_clash else row.shown_as
        row.patient = f"{Path(row.root).as_posix()}/{row.patient}" if homes[row.patient] > 1 else row.patient
    add_enclosing_index(inputs, chosen)
    return [folder for folder, _ in inputs], rows


def _home(path: Path) -> tuple[Path, bool]:
    return (path, True) if path.is_dir() else (path.parent, False)


def _in_folder(folder: Folder, chosen: Chosen) -> tuple[Folder, list[Row]]:
    """A table that cannot be used costs a prediction only its votes per patient, so that is just a note."""
    found: dict[str, Table] = {}
    try:
        found = open_side_tables(folder, chosen)
    except InputError as error:
        folder.notes.append(f"Took no patient ids from tables. {error}.")
    find = Finder(folder)
    folder.passed_over.update(
        find.path(cell) or "" for table in found.values() for cell in cells_of(table, "mask")
    )
    rows = all_images(folder)
    try:
        add_side_tables(folder, rows, found, chosen)
    except AmbiguousError as error:
        folder.notes.append(f"Some patient ids may be missing. {error}.")
    name_pictures(rows, folder.notes, must_be_sure=False)
    return folder, rows


def _named_files(folder: Folder) -> tuple[Folder, list[Row]]:
    """`case/*.nii.gz` also names a volume's mask, which must not vote on the case."""
    volumes = list(filter(is_volume, folder.files))
    has_image = not all(map(is_mask, volumes))
    files = [file for file in folder.files if not (has_image and is_volume(file) and is_mask(file))]
    rows = all_images(replace(folder, files=files), are_named=True)
    found = {row.image for row in rows} | folder.used
    for file in files:
        if file in found or is_table(file) or dicom.is_dicom(folder.path(file)):
            continue
        if file.lower().endswith(".zip"):
            raise InputError(f"{folder.path(file)}: holds no Figshare .mat files; unpack it first")
        rows.append(Row(folder.root, file))  # perhaps a picture: its content will tell
    order = {file: place for place, file in enumerate(files)}
    return folder, sorted(rows, key=lambda row: order.get(row.image.partition("/")[0], 0))
