"""Which files in a folder are scans, and which are masks or strays. Names alone decide: no file is opened."""

import os
import posixpath
import re
from collections.abc import Iterator
from pathlib import Path

from scratchnet.data.formats import METAIMAGE, NIFTI
from scratchnet.data.names import SEQUENCE, plain, split_suffix, stem_of, word

SYSTEM_FOLDERS = ("__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information", "lost+found")
SYSTEM_FILES = ("Thumbs.db", "desktop.ini", "Icon\r")
VOLUME_SUFFIXES = NIFTI + METAIMAGE
UNREAD_SUFFIXES = (".nrrd", ".npy", ".npz", ".h5", ".hdr", ".mgz", ".mnc")
ARCHIVE_SUFFIXES = (".zip", ".tar", ".tar.gz", ".tgz", ".7z", ".rar")
SPREADSHEET_SUFFIXES = (".xlsx", ".xls", ".ods", ".numbers")

MASK_FOLDER = re.compile(r"(mask|label|seg|segmentation|annotation)s?|labelst[rs]|gt|ground[ _-]?truth")
IMAGE_FOLDERS = ("image", "images", "imagestr", "imagests", "dicom")
# mask_a; a-mask, a_mask (2) and a_mask - Copy; a_seg
PICTURE_MASK = re.compile(
    r"masks?[\W_\d].*|(.*[\W_\d])?(masks?([\W_\d]|copy)*|segm?|segmentation|labels?|gt|(ground)?truth)"
)
MASK_WORDS = r"masks?|seg|segm|segmentation|labels?|gt|(?:ground[ _-]?)?truth|ot"  # OT: BraTS 2015's "other"
VOLUME_MASK = re.compile(word(MASK_WORDS) + r"|(?<=\d)(mask|seg)|brainmask")
ROLE = re.compile(rf"(?<![a-z])({MASK_WORDS}|images?|img|volume)(?![a-z])")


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
            inside = [] if is_hidden(name) else list(walk(folder / name, (*above, real)))
            yield from (f"{name}/{file}" for file in inside or [""])


def is_hidden(name: str) -> bool:
    return name.startswith(".") or name in SYSTEM_FOLDERS + SYSTEM_FILES


def is_volume(file: str) -> bool:
    return split_suffix(file)[1] in VOLUME_SUFFIXES


def is_mask(file: str) -> bool:
    *folders, name = file.split("/")
    stem, suffix = split_suffix(name.lower())
    by_name = VOLUME_MASK.search(stem) if suffix in VOLUME_SUFFIXES else PICTURE_MASK.fullmatch(stem)
    return bool(by_name) or any(MASK_FOLDER.fullmatch(plain(folder)) for folder in folders)


def folders_of(file: str) -> list[str]:
    """The folders that may name a file's class or patient: not images/, masks/ or BraTS 2015's VSD.*/"""
    return [
        folder
        for folder in posixpath.dirname(file).split("/")
        if plain(folder) not in ("", *IMAGE_FOLDERS)
        and not MASK_FOLDER.fullmatch(plain(folder))
        and not folder.startswith("VSD.")
    ]


def subject_of(file: str, any_sequence: bool = False) -> tuple[str, ...]:
    """What is the same in the paths of an image and of its mask, or also of its other MRI sequences."""
    name = ROLE.sub(" ", plain(stem_of(file)))
    parts = *map(plain, folders_of(file)), SEQUENCE.sub(" ", name) if any_sequence else name
    return tuple(filter(None, (re.sub(r"[\s_.-]+", " ", part).strip() for part in parts)))


def on_unread(files: list[str]) -> str:
    """The end of an error, if the folder holds scans or a table in a form that is not read."""
    for file in files:
        if file.lower().endswith(UNREAD_SUFFIXES):
            return f"; files like {file} are not read, so save them as NIfTI, PNG or TIFF"
        if file.lower().endswith(ARCHIVE_SUFFIXES):
            return f"; unpack {file} first"
        if file.lower().endswith(SPREADSHEET_SUFFIXES):
            return f"; save {file} as 'CSV UTF-8', named index.csv"
    return ""
