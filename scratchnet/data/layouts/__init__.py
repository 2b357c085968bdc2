"""How files become the rows of a manifest.

A published layout is a function that yields the rows of the files that it knows. All other scans are labelled
by their folders, or by a table.
"""

import itertools

from scratchnet.data.errors import drafting
from scratchnet.data.files import Folder
from scratchnet.data.layouts import bids, brats, figshare, nnunet, tcga
from scratchnet.data.layouts.folders import by_folders
from scratchnet.data.layouts.images import plain_rows
from scratchnet.data.layouts.pairing import pair_masks
from scratchnet.data.layouts.paths import folders_of, is_mask
from scratchnet.data.manifest import Row
from scratchnet.data.names import PARTS, plain

PUBLISHED = (bids.rows, nnunet.rows, brats.rows, tcga.rows, figshare.rows)
LABEL_DECLARATIONS = (bids.declare_labels, nnunet.declare_labels, brats.declare_labels)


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
