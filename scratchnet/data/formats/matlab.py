"""The Figshare set's MATLAB files, unpacked or zipped. Each holds a slice in a struct, `cjdata`."""

import io
import os
import re
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO
from zipfile import ZipFile

import numpy as np

from scratchnet.data.errors import InputError, blaming, check_size
from scratchnet.data.formats.volume import LruCache

MAX_BYTES = 100_000_000  # of one .mat file or variable, unpacked
MAX_INNER_ZIP = 1_000_000_000  # which is held in memory
MAX_MEMBERS = 100_000

_archives: LruCache[ZipFile] = LruCache()


@dataclass(frozen=True)
class MatFile:
    path: str
    members: tuple[str, ...] = ()  # the way to it, if `path` is a zip

    def __str__(self) -> str:
        return "/".join([self.path, *self.members])

    def read(self, *names: str) -> list[np.ndarray | None]:
        """Variables, or fields as `struct/field`, as MATLAB shows them; text as its character codes."""
        from scipy.io.matlab import matfile_version

        with blaming(self, "MATLAB file"), self._open() as file:
            return (_read_hdf5 if matfile_version(file)[0] == 2 else _read_older)(file, names)

    def _open(self) -> BinaryIO:
        if self.members:
            return _unpack(open_zip(self.path, self.members[:-1]), self.members[-1], MAX_BYTES)
        check_size(os.path.getsize(self.path), MAX_BYTES)
        return io.BytesIO(Path(self.path).read_bytes())


def read_cjdata(path: str, name: str) -> np.ndarray:
    """The slice's "image" or "tumorMask". The path may lead through zips, as `all.zip/a.zip/1.mat` does."""
    first, *members = re.split(r"(?<=\.zip)/", path, flags=re.IGNORECASE)
    while members and os.path.isdir(first):  # a folder that is named like a zip
        first = f"{first}/{members.pop(0)}"
    (pixels,) = MatFile(first, tuple(members)).read(f"cjdata/{name}")
    if pixels is None:
        raise InputError(f"{path}: holds no cjdata.{name}, as the Figshare set's files do")
    if pixels.ndim != 2 or pixels.dtype.kind not in "buif" or not np.isfinite(pixels).all():
        raise InputError(f"{path}: cjdata.{name} is no 2-D array of finite numbers")
    return np.ascontiguousarray(pixels, pixels.dtype.newbyteorder("="))


def open_zip(path: str, inner: tuple[str, ...] = ()) -> ZipFile:
    """A zip, or a zip inside it. Nothing is ever unpacked to the disk."""

    def open_anew() -> ZipFile:
        archive = ZipFile(path)
        for name in inner:
            archive = ZipFile(_unpack(archive, name, MAX_INNER_ZIP))
        if len(archive.filelist) > MAX_MEMBERS:
            raise InputError(f"holds more than the limit of {MAX_MEMBERS:,} files")
        return archive

    with blaming("/".join([path, *inner]), "zip"):
        status = os.stat(path)
        return _archives.get((os.path.abspath(path), inner, status.st_mtime_ns, status.st_size), open_anew)


def _unpack(archive: ZipFile, name: str, limit: int) -> BinaryIO:
    size = archive.getinfo(name).file_size
    check_size(size, limit, "unpacks to")
    with archive.open(name) as member:
        return io.BytesIO(member.read(size + 1))  # no further, should the zip's directory lie


def _read_hdf5(file: BinaryIO, names: tuple[str, ...]) -> list[np.ndarray | None]:
    """Version 7.3 is HDF5, with the axes reversed."""
    try:
        import h5py
    except ImportError:
        raise InputError("MATLAB's version 7.3 needs `pip install h5py`") from None

    with h5py.File(file, "r") as content:
        found = [content.get(name) for name in names]
        check_size(sum(array.nbytes for array in found if array is not None), MAX_BYTES, "unpacks to")
        return [None if array is None else np.asarray(array[()]).T for array in found]


def _read_older(file: BinaryIO, names: tuple[str, ...]) -> list[np.ndarray | None]:
    """Versions 5 to 7, which MATLAB and SciPy write by default when a file is saved again."""
    from scipy.io.matlab import loadmat, varmats_from_mat

    wanted = {name.partition("/")[0] for name in names}
    content: dict[str, Any] = {}
    for name, variable in varmats_from_mat(file):
        stored = variable.getvalue()[128:]
        if name in wanted:
            if 15 in stored[:4]:  # the type "compressed"
                unpacked = zlib.decompressobj().decompress(stored[8:], MAX_BYTES + 1)
                check_size(len(unpacked), MAX_BYTES, "unpacks to")
            content |= loadmat(variable, simplify_cells=True)

    def find(name: str) -> np.ndarray | None:
        variable, _, field = name.partition("/")
        value: Any = content.get(variable, {}).get(field) if field else content.get(variable)
        return None if value is None else np.array(list(map(ord, value)) if isinstance(value, str) else value)

    return [find(name) for name in names]
