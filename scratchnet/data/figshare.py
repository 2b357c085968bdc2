"""The Figshare set: 3064 contrast T1 slices with masks (Cheng et al., DOI 10.6084/m9.figshare.1512427)."""

import os
import posixpath
import re
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

from scratchnet.data.dataset import Scan
from scratchnet.data.errors import InputError
from scratchnet.data.files import is_hidden
from scratchnet.data.matlab import MatFile, open_zip
from scratchnet.data.names import natural, split_suffix, stem_of

CLASSES = {1: "meningioma", 2: "glioma", 3: "pituitary"}
PUBLISHED_NAME = re.compile(r"(.*/)?(\d+\.mat|(brainTumorDataPublic|1512427).*\.zip)", re.IGNORECASE)

RETRIES = 3
URL = "https://ndownloader.figshare.com/files"
DOWNLOADS = {  # each file's id at that address, and its MD5 sum
    "brainTumorDataPublic_1-766.zip": (3381290, "74b949ad33f042e6e103523091cd1428"),
    "brainTumorDataPublic_767-1532.zip": (3381296, "7e8a875500d2c8a346f270538e29890e"),
    "brainTumorDataPublic_1533-2298.zip": (3381293, "8227bf6080cb71f15a88be8d25c79ae7"),
    "brainTumorDataPublic_2299-3064.zip": (3381302, "b378a80d6174e5317d59eb28430c6652"),
    "cvind.mat": (7005344, "5ea82eb3212c9fcb84290ccf0beb486d"),
}


def download_figshare() -> Path:
    """The set's folder in the user's cache, after fetching each file that is missing or damaged."""
    import pooch

    folder = (
        Path(os.environ.get("SCRATCHNET_CACHE") or pooch.os_cache("scratchnet")).expanduser() / "figshare"
    )
    cache = pooch.create(
        folder,
        base_url="",
        registry={name: f"md5:{checksum}" for name, (_, checksum) in DOWNLOADS.items()},
        urls={name: f"{URL}/{number}" for name, (number, _) in DOWNLOADS.items()},
        retry_if_failed=RETRIES,
    )
    downloader = pooch.HTTPDownloader(progressbar=sys.stderr.isatty(), chunk_size=1 << 16)
    for name in DOWNLOADS:
        try:
            cache.fetch(name, downloader=downloader)
        except (OSError, ValueError) as error:
            cause = " ".join(str(error).split()) if isinstance(error, OSError) else "its checksum is wrong"
            advice = "try again, or download https://doi.org/10.6084/m9.figshare.1512427 and give its folder"
            raise InputError(f"could not download {name} to {folder}: {cause}; {advice}") from error
    return folder


def figshare_scans(root: Path, files: list[str]) -> tuple[list[Scan], set[str]]:
    """The slices in the .mat files and zips among `files`, with the author's folds; and the files used."""
    found = _mat_files(root, files)
    loose = {posixpath.basename(name) for name, mat in found.items() if not mat.members}
    scans, used, folds = [], set(), np.zeros(0)
    for name in sorted(found, key=lambda name: natural(posixpath.basename(name))):
        mat, stem = found[name], stem_of(name)
        if mat.members and posixpath.basename(name) in loose:  # a zip that was unpacked beside itself
            continue
        if scan := _scan(name, mat):
            scans.append(scan)
        elif (numbers := mat.read("cvind")[0]) is not None:
            folds = numbers.ravel()
        elif stem.isdecimal():
            raise InputError(f"{mat}: holds no cjdata, as the Figshare set's files do")
        else:
            continue
        used.add(mat.path)
    return [replace(scan, fold=_fold(scan.file, folds)) for scan in scans], used


def is_figshare(root: Path, file: str) -> bool:
    """By its published name or, if it was renamed, by its content."""
    if PUBLISHED_NAME.fullmatch(file):
        return True
    try:
        return file.lower().endswith(".mat") and MatFile(str(root / file)).read("cjdata/label")[0] is not None
    except InputError:
        return False


def _mat_files(root: Path, files: list[str]) -> dict[str, MatFile]:
    """Figshare's "Download all" is a zip of zips, so look two deep."""
    waiting = [(file, MatFile(os.path.join(root, file))) for file in files]
    found = {}
    for name, mat in waiting:
        suffix = "" if any(map(is_hidden, name.split("/"))) else split_suffix(name)[1]
        if suffix == ".mat":
            found[name] = mat
        elif suffix == ".zip" and len(mat.members) < 2:
            members = open_zip(mat.path, mat.members).namelist()
            waiting += [(f"{name}/{member}", MatFile(mat.path, (*mat.members, member))) for member in members]
    return found


def _scan(name: str, mat: MatFile) -> Scan | None:
    label, characters, mask = mat.read("cjdata/label", "cjdata/PID", "cjdata/tumorMask")
    if label is None:
        return None
    if label.size != 1 or label.item() not in CLASSES:
        raise InputError(f"{mat}: cjdata.label is not 1, 2 or 3")
    codes = [] if characters is None else characters.ravel().tolist()
    if not all(isinstance(code, int) and 0 <= code < 1 << 16 for code in codes):
        raise InputError(f"{mat}: cjdata.PID is no text")
    # MR048294 and MR048294B are one patient, scanned again.
    patient = re.sub(r"(?<=\d)[A-Z]$", "", "".join(map(chr, codes)).strip("\0 "))
    scan = Scan(name, mat.image, CLASSES[label.item()], patient, sequence="t1ce")
    return scan if mask is None else replace(scan, mask_source=mat.mask, shows_tumour=bool(mask.any()))


def _fold(file: str, folds: np.ndarray) -> str:
    """`cvind` lists the folds of 1.mat, 2.mat and so on."""
    stem = stem_of(file)
    return f"{folds[int(stem) - 1]:g}" if stem.isdecimal() and 0 < int(stem) <= len(folds) else ""
