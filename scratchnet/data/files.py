"""Which files in a folder are scans, and which are masks or strays. Names alone decide: no file is opened."""

import os
import posixpath
import re
from collections.abc import Iterator
from pathlib import Path

from scratchnet.data.names import plain
from scratchnet.data.pictures import SUFFIXES

SYSTEM_FOLDERS = ("__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information", "lost+found")
UNREAD_SUFFIXES = (".dcm", ".ima", ".nii", ".nii.gz", ".mha", ".nrrd", ".mat", ".npy", ".h5", ".zip")
MASK_NAME = re.compile(r"masks?[\W_\d].*|(.*[\W_\d])?masks?[\W_\d]*")  # mask_a, a-mask, a_mask (2)
MASK_FOLDERS, IMAGE_FOLDERS = ("mask", "masks"), ("image", "images")


def walk(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[str]:
    """The relative path of every file at any depth, sorted. An empty folder is listed as `name/`."""
    real = folder.resolve()
    if real in above:  # a link back up the tree
        return
    with os.scandir(folder) as listing:
        entries = sorted((entry.name, entry.is_dir()) for entry in listing)
    for name, is_folder in entries:
        if not is_folder:
            yield name
        else:
            inside = [] if _is_hidden(name) else list(walk(folder / name, (*above, real)))
            yield from (f"{name}/{file}" for file in inside or [""])


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or name in SYSTEM_FOLDERS


def is_scan(file: str) -> bool:
    stem, suffix = posixpath.splitext(posixpath.basename(file).lower())
    return suffix in SUFFIXES and not _is_hidden(stem) and not MASK_NAME.fullmatch(stem)


def among_masks(folders: list[str]) -> bool:
    return any(plain(folder) in MASK_FOLDERS for folder in folders)


def on_unread(files: list[str]) -> str:
    """The end of an error, if the folder holds scans in a format that is no picture."""
    file = next((file for file in files if file.lower().endswith(UNREAD_SUFFIXES)), None)
    return f"; files like {file} are not read, so save each slice as a PNG or TIFF file" if file else ""
