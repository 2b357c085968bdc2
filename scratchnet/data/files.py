"""The listing of a folder."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

SYSTEM_FOLDERS = ("__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information", "lost+found")
SYSTEM_FILES = ("Thumbs.db", "desktop.ini", "Icon\r")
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


def is_hidden(name: str) -> bool:
    """Also Excel's `~$index.xlsx`, which exists while the workbook is open."""
    return name.startswith((".", "~$")) or name in SYSTEM_FOLDERS or name in SYSTEM_FILES


def list_folder(path: Path) -> Folder:
    """A file stands for a folder that holds nothing else."""
    if not path.is_dir():
        return Folder(str(path.parent), [path.name])
    folder = Folder(str(path), [])
    for file in walk(path):
        name = file.rpartition("/")[2]
        (folder.files if name and not is_hidden(name) else folder.hidden).append(file)
    return folder
