"""The listing of a folder."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from scratchnet.data.formats import VOLUME_SUFFIXES, is_picture, is_volume
from scratchnet.data.manifest import Row
from scratchnet.data.names import is_hidden, plain, split_suffix, stem_of, word
from scratchnet.data.sequences import SEQUENCE

UNREAD_SUFFIXES = (".npy", ".npz", ".h5", ".hdr", ".mgz", ".mnc")  # may hold scans or masks
RUN_MARKER = "run.json"  # in the folder of a run's outputs


@dataclass(frozen=True)
class Folder:
    """The files that a layout may read, and what it reports of them."""

    root: str
    files: list[str]  # relative, with forward slashes
    hidden: list[str] = field(default_factory=list)  # the other files, and the folders that were not entered
    notes: list[str] = field(default_factory=list)
    used: set[str] = field(default_factory=set)  # tables and other files that describe the scans
    passed_over: set[str] = field(default_factory=set)  # what a published layout knows to be no scan of it

    @property
    def name(self) -> str:
        return os.path.basename(os.path.realpath(self.root))

    def path(self, file: str) -> str:
        return os.path.join(self.root, file)

    def named(self, name: str) -> list[str]:
        """The files of this name, at any depth and in any letter case."""
        return [file for file in self.files if f"/{file.lower()}".endswith(f"/{name}")]


def walk(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[str]:
    """The relative path of every file at any depth, sorted.

    A folder that is empty, hidden or holds a run's outputs is listed as `name/`.
    """
    real = folder.resolve()
    if real in above:  # a link back up the tree
        return
    with os.scandir(folder) as listing:
        entries = sorted((entry.name, entry.is_dir()) for entry in listing)
    if above and (RUN_MARKER, False) in entries:
        return
    for name, is_folder in entries:
        if not is_folder:
            yield name
        else:
            inside = [] if is_hidden(name) else list(walk(folder / name, (*above, real)))
            yield from (f"{name}/{file}" for file in inside or [""])


def list_folder(path: Path) -> Folder:
    """A file stands for a folder that holds nothing else."""
    if not path.is_dir():
        return Folder(str(path.parent), [path.name])
    folder = Folder(str(path), [])
    for file in walk(path):
        name = file.rpartition("/")[2]
        (folder.files if name and not is_hidden(name) else folder.hidden).append(file)
    return folder


MASK_FOLDER = re.compile(r"(mask|label|seg|segmentation|annotation)s?|labelst[rs]|gt|ground[ _-]?truth")
IMAGE_FOLDERS = ("image", "images", "imagestr", "imagests", "dicom")
# mask_a; a-mask, a_mask (2) and a_mask - Copy; a_seg
PICTURE_MASK = re.compile(
    r"masks?[\W_\d].*|(.*[\W_\d])?(masks?([\W_\d]|copy)*|segm?|segmentation|labels?|gt|(ground)?truth)"
)
# OT is BraTS 2015's "other", and GTV the gross tumour volume.
MASK_WORDS = r"masks?|msk|seg|segm|segmentation|labels?|gtv?|(?:ground[ _-]?)?truth|ot"
VOLUME_MASK = re.compile(word(MASK_WORDS) + r"|(?<=\d)(mask|seg)|brainmask")
ROLE = re.compile(rf"(?<![a-z])({MASK_WORDS}|images?|img|volume)(?![a-z])")


def is_mask(file: str) -> bool:
    above, _, name = file.rpartition("/")
    stem, suffix = split_suffix(name.lower())
    by_name = VOLUME_MASK.search(stem) if suffix in VOLUME_SUFFIXES else PICTURE_MASK.fullmatch(stem)
    return bool(by_name) or _holds_masks(above)


@lru_cache(1024)
def _holds_masks(path: str) -> bool:
    return any(MASK_FOLDER.fullmatch(plain(folder)) for folder in path.split("/"))


def folders_of(file: str) -> tuple[str, ...]:
    """The folders that may name a file's class or patient: not images/, masks/ or BraTS 2015's VSD.*/"""
    return _named_folders(file.rpartition("/")[0])


@lru_cache(1024)
def _named_folders(path: str) -> tuple[str, ...]:
    named = (folder for folder in path.split("/") if plain(folder) not in ("", *IMAGE_FOLDERS))
    return tuple(folder for folder in named if not (_holds_masks(folder) or folder.startswith("VSD.")))


def subject_of(file: str, any_sequence: bool = False) -> tuple[str, ...]:
    """What is the same in the paths of an image and of its mask, or also of its other MRI sequences."""
    name = ROLE.sub(" ", plain(stem_of(file)))
    parts = *folders_of(file), SEQUENCE.sub(" ", name) if any_sequence else name
    return tuple(filter(None, map(_words, parts)))


@lru_cache(1024)
def _words(name: str) -> str:
    return re.sub(r"[\s_.+-]+", " ", plain(name)).strip()


BRAIN_MASK = re.compile(r"(brain|bet|head)[\W_]?mask[^/]*$", re.IGNORECASE)


def pair_masks(folder: Folder, rows: list[Row]) -> None:
    by_subject, by_folder = defaultdict(list), defaultdict(list)
    for file in set(folder.files) - folder.passed_over - {row.image for row in rows}:
        if (is_picture(file) or is_volume(file)) and is_mask(file) and not BRAIN_MASK.search(file):
            by_subject[is_volume(file), subject_of(file)].append(file)
            by_folder[is_volume(file), folders_of(file)].append(file)
    if not by_subject:
        return

    def named_like(file: str, solid: bool) -> list[str]:
        found = by_subject.get((solid, subject_of(file)))
        return found or by_subject.get((solid, subject_of(file, any_sequence=True)), [])

    def mask_of_file(path: str) -> str:
        file = os.path.relpath(path, folder.root).replace(os.sep, "/")
        return min(named_like(file, solid=False), default="")

    # How many volumes of each sequence lie at or below each folder. A table may list one slice by slice.
    volumes = [row for row in rows if row.series or not is_picture(row.image)]
    homes = {(row.shown_as, row.sequence): folders_of(row.image) for row in volumes}
    below = Counter((home[:k], key[1]) for key, home in homes.items() for k in range(len(home) + 1))
    for row in volumes:
        home = folders_of(row.image)
        alone_in = [place for place in {home, home[:-1]} if below[place, row.sequence] == 1]
        beside = [mask for place in alone_in for mask in by_folder[True, place]]
        row.masks = tuple(sorted(named_like(row.shown_as, solid=True) or beside))
        if row.series and not row.masks:  # or a picture for each of its files
            each = tuple(map(mask_of_file, row.series.files))
            row.masks = each if all(each) else ()
    for row in set(rows).difference(volumes):
        row.masks = tuple(sorted(named_like(row.image, solid=False)))
