"""The files of a folder, and what their paths say: which are masks, and which scan each mask belongs to.

Where nothing declares it, a mask has its scan's path but for words such as `mask`, `images` and `flair`:

    images/1.jpg    masks/1.png                 glioma/1.png    glioma/1_mask.png

In a folder with one volume and one mask, their names do not matter.
"""

import itertools
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from scratchnet.data.formats import VOLUME_SUFFIXES, is_2d_image, is_scan_file, is_volume
from scratchnet.data.manifest import Row
from scratchnet.data.names import is_hidden, plain, split_suffix, stem_of, word
from scratchnet.data.sequences import SEQUENCE

UNREAD_SUFFIXES = (".npy", ".npz", ".h5", ".hdr", ".mgz", ".mnc")  # may hold scans or masks
RUN_MARKER = "run.json"  # in the folder of a run's outputs
IMAGE_FOLDERS = ("image", "images", "imagestr", "imagests", "dicom")
MASK_FOLDER = re.compile(r"(mask|label|seg|segmentation|annotation)s?|labelst[rs]|gt|ground[ _-]?truth")
# The name of a 2-D mask: mask_a; a-mask, a_mask (2) and a_mask - Copy; a_seg
IMAGE_MASK = re.compile(
    r"masks?[\W_\d].*|(.*[\W_\d])?(masks?([\W_\d]|copy)*|segm?|segmentation|labels?|gt|(ground)?truth)"
)
# OT is BraTS 2015's "other", and GTV the gross tumour volume.
MASK_WORDS = r"masks?|msk|seg|segm|segmentation|labels?|gtv?|(?:ground[ _-]?)?truth|ot"
VOLUME_MASK = re.compile(word(MASK_WORDS) + r"|(?<=\d)(mask|seg)|brainmask")
BRAIN_MASK = re.compile(r"(brain|bet|head)[\W_]?mask[^/]*$", re.IGNORECASE)
ROLE = re.compile(rf"(?<![a-z])({MASK_WORDS}|images?|img|volume)(?![a-z])")


@dataclass(frozen=True)
class Folder:
    """The files that a layout may read, and what the layouts report of them."""

    root: str
    files: list[str]  # relative, with forward slashes
    hidden: list[str] = field(default_factory=list)  # the other files, and the folders that were not entered
    notes: list[str] = field(default_factory=list)
    used: set[str] = field(default_factory=set)  # tables and other files that describe the scans
    ignored: set[str] = field(default_factory=set)  # what a published layout knows to be no scan of it

    @property
    def name(self) -> str:
        return os.path.basename(os.path.realpath(self.root))

    def path(self, file: str) -> str:
        return os.path.join(self.root, file)

    def named(self, name: str) -> list[str]:
        """The files of this name, at any depth and in any letter case."""
        return [file for file in self.files if f"/{file.lower()}".endswith(f"/{name}")]


def list_folder(path: Path) -> Folder:
    """The files in a folder, at any depth. A file stands for a folder that holds nothing else."""
    if not path.is_dir():
        return Folder(str(path.parent), [path.name])
    folder = Folder(str(path), [])
    for file in _walk(path):
        name = file.rpartition("/")[2]
        (folder.files if name and not is_hidden(name) else folder.hidden).append(file)
    return folder


def _walk(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[str]:
    """Relative paths, sorted. A folder that is empty, hidden or a run's output is listed as `name/`."""
    real = folder.resolve()
    with os.scandir(folder) as listing:
        entries = sorted((entry.name, entry.is_dir()) for entry in listing)
    if real in above or (above and (RUN_MARKER, False) in entries):  # the first is a link back up the tree
        return
    for name, is_folder in entries:
        if not is_folder:
            yield name
        else:
            inside = [] if is_hidden(name) else list(_walk(folder / name, (*above, real)))
            yield from (f"{name}/{file}" for file in inside or [""])


def paths_down_to(path: str) -> Iterator[str]:
    """`a/b/c` gives `a`, `a/b` and `a/b/c`."""
    return itertools.accumulate(path.split("/"), "{}/{}".format)


def is_mask(file: str) -> bool:
    above, _, name = file.rpartition("/")
    stem, suffix = split_suffix(name.lower())
    by_name = VOLUME_MASK.search(stem) if suffix in VOLUME_SUFFIXES else IMAGE_MASK.fullmatch(stem)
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


def pair_masks(folder: Folder, rows: list[Row]) -> None:
    """Give the rows their masks by the paths, unless a table or a published layout has declared any."""
    if any(row.masks for row in rows):
        return
    by_subject, by_folder = defaultdict(list), defaultdict(list)
    for file in sorted(filter(is_mask, set(folder.files) - folder.ignored - {row.image for row in rows})):
        if is_scan_file(file) and not BRAIN_MASK.search(file):
            by_subject[is_volume(file), subject_of(file)].append(file)
            by_folder[is_volume(file), folders_of(file)].append(file)
    if not by_subject:
        return

    def named_like(file: str, is_3d: bool) -> list[str]:
        return (
            by_subject.get((is_3d, subject_of(file)))
            or by_subject[is_3d, subject_of(file, any_sequence=True)]
        )

    # How many volumes of each sequence lie at or below each folder. A table may list one slice by slice.
    homes = {
        (r.shown_as, r.sequence): folders_of(r.image) for r in rows if r.series or not is_2d_image(r.image)
    }
    below = Counter((home[:k], key[1]) for key, home in homes.items() for k in range(len(home) + 1))
    for row in rows:
        if (home := homes.get((row.shown_as, row.sequence))) is None:
            row.masks = tuple(named_like(row.image, is_3d=False))
            continue
        alone_in = [place for place in {home, home[:-1]} if below[place, row.sequence] == 1]
        beside = sorted(mask for place in alone_in for mask in by_folder[True, place])
        row.masks = tuple(named_like(row.shown_as, is_3d=True) or beside)
        if row.series and not row.masks:  # it may have a 2-D mask for each of its files
            files = (os.path.relpath(path, folder.root).replace(os.sep, "/") for path in row.series.files)
            each = tuple(min(named_like(file, is_3d=False), default="") for file in files)
            row.masks = each if all(each) else ()
