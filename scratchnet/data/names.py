"""Names as people type them: of classes, patients, files and the parts of a split."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache

# Validation scans are no test scans, so under the given split they are trained on.
PARTS = {
    word + ending: "test" if word.startswith("test") else "train"
    for word in ("train", "training", "val", "valid", "validation", "test", "testing")
    for ending in ("", *(gap + noun for gap in ("", " ", "_", "-") for noun in ("set", "data", "images")))
}
SUFFIX = re.compile(r"(?<=[^/])\.(nii\.gz|[a-z][a-z0-9]{0,3})$", re.IGNORECASE)
SYSTEM_FOLDERS = ("__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information", "lost+found")
SYSTEM_FILES = ("Thumbs.db", "desktop.ini", "Icon\r")
MISSING = re.compile(r"[-?]?|n/?a|nan|null|#n/a|#.+[!?]")


def word(pattern: str) -> str:
    """A pattern that matches only between the separators of a name in lower case."""
    return rf"(?<![a-z0-9])(?:{pattern})(?![a-z0-9])"


@lru_cache(4096)  # the names of classes and folders recur in every row
def plain(name: str) -> str:
    """What is left of a name without letter case, extra spaces, and the system's way of storing letters."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


@lru_cache(4096)
def meaning(cell: str) -> str:
    """The same for `No tumour.` and `no_tumour`, or for `12.0` and `12`. `007` and `7` stay apart."""
    return re.sub(r"\.0*$", "", plain(cell.replace("_", " ")))


@lru_cache(4096)
def is_missing(cell: str) -> bool:
    """Empty, a word for that, or a spreadsheet's error."""
    return bool(MISSING.fullmatch(plain(cell)))


def is_hidden(name: str) -> bool:
    """Also Excel's `~$index.xlsx`, which exists while the workbook is open."""
    return name.startswith((".", "~$")) or name in SYSTEM_FOLDERS or name in SYSTEM_FILES


def one_spelling(names: Sequence[str]) -> list[str]:
    """Give names of one meaning, such as `Glioma` and `glioma`, their commonest spelling."""
    counts = Counter(names)
    commonest = {meaning(name): name for name, _ in reversed(counts.most_common())}
    spelling = {name: commonest[meaning(name)] for name in counts}
    return [spelling[name] for name in names]


def natural(name: str) -> list[tuple[str, int]]:
    """A key that sorts 2.png before 10.png."""
    return [(text, int(number or -1)) for text, number in re.findall(r"(\D*)(\d{0,30})", name)]


def stem_of(file: str) -> str:
    """A path's last name, without its extension."""
    return split_suffix(file.rpartition("/")[2])[0]


def split_suffix(file: str) -> tuple[str, str]:
    """A path's stem, and its extension in lower case. `.nii.gz` is one extension, and `.001` is none."""
    found = SUFFIX.search(file, max(len(file) - len(".nii.gz"), 0))
    return (file[: found.start()], found[0].lower()) if found else (file, "")


def some_of(names: Sequence[str], most: int = 3) -> str:
    """The first few, for a message."""
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")
