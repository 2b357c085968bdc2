"""Writing files so that none is left half done, and so that a failure names the file."""

import contextlib
import os
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextvars import ContextVar
from pathlib import Path
from typing import BinaryIO

DRAFTS = f".{'[0-9a-f]' * 32}.draft"  # the pattern of their names
_drafts: set[Path] = set()  # those being written, by any thread
# Called whenever a checkpoint has been saved. An evaluation sets it, to record the training time so far.
after_checkpoint: ContextVar[Callable[[], None]] = ContextVar("after_checkpoint", default=lambda: None)


@contextlib.contextmanager
def naming(path: str | os.PathLike[str]) -> Iterator[None]:
    """Put `path` into an OSError that names no file, as that of a full disk, or that names only a draft."""
    try:
        yield
    except OSError as error:
        if error.filename is not None and not Path(str(error.filename)).match(DRAFTS):
            raise
        if error.errno is None:  # NumPy and Pillow raise these after a short write
            raise OSError(f"{os.fspath(path)}: {error}") from error
        raise OSError(error.errno, error.strerror, os.fspath(path)) from error


def write_files(folder: Path, files: Mapping[str, str | Callable[[BinaryIO], object]]) -> None:
    """Write each text, or call each writer, into a draft. They take their names once all are whole."""
    drafts = {name: folder / f".{uuid.uuid4().hex}.draft" for name in files}
    folder.mkdir(parents=True, exist_ok=True)
    _drafts.update(drafts.values())
    try:
        for name, content in files.items():
            with naming(folder / name), drafts[name].open("wb") as file:
                if isinstance(content, str):
                    file.write(content.encode(errors="backslashreplace"))
                else:
                    content(file)
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
        for name, draft in drafts.items():
            with naming(folder / name):
                draft.replace(folder / name)
    finally:
        for draft in drafts.values():
            draft.unlink(missing_ok=True)
        _drafts.difference_update(drafts.values())


def discard_drafts() -> None:
    """For a process that must end at once, and cannot wait for its writers to tidy up."""
    for draft in list(_drafts):
        with contextlib.suppress(OSError):  # Windows does not delete an open file
            draft.unlink()
