"""What a file's path says: whether it is a mask, and which of its folders may be classes or patients."""

import re
from functools import lru_cache

from scratchnet.data.formats import VOLUME_SUFFIXES
from scratchnet.data.names import plain, split_suffix, stem_of, word
from scratchnet.data.sequences import SEQUENCE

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
