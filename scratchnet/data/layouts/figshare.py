"""The Figshare set: 3064 contrast T1 slices with masks (Cheng et al., DOI 10.6084/m9.figshare.1512427).

1.mat ... 3064.mat    cvind.mat        loose, in four zips, or in a zip of those
"""

import posixpath
import re
from collections.abc import Iterator

import numpy as np

from scratchnet.data.errors import InputError
from scratchnet.data.files import Folder, is_hidden
from scratchnet.data.formats import is_picture, is_volume
from scratchnet.data.formats.matlab import MatFile, open_zip
from scratchnet.data.manifest import Row
from scratchnet.data.names import natural, stem_of

CLASSES = {1: "meningioma", 2: "glioma", 3: "pituitary"}
PUBLISHED_ZIP = re.compile(r"(.*/)?(brainTumorDataPublic|1512427).*\.zip", re.IGNORECASE)


def rows(folder: Folder) -> Iterator[Row]:
    """Among other scans, a .mat file or a zip that is not of this set is a stray. Alone, it is an error."""
    files = [file for file in folder.files if file.lower().endswith((".mat", ".zip"))]
    is_alone = bool(files) and len(files) > sum(is_picture(file) or is_volume(file) for file in folder.files)
    slices: dict[str, Row] = {}
    folds, loose = np.zeros(0), {posixpath.basename(file) for file in files}
    for file in files:
        try:
            for name, mat in _mat_files(file, MatFile(folder.path(file))):
                if mat.members and posixpath.basename(name) in loose:  # a zip, unpacked beside itself
                    continue
                if row := _row(folder, name, mat):
                    slices[name] = row
                elif (numbers := mat.read("cvind")[0]) is not None:
                    folds = numbers.ravel()
                elif stem_of(name).isdecimal():
                    raise InputError(f"{mat}: holds no cjdata, as the Figshare set's files do")
                else:
                    continue
                folder.used.add(file)
        except InputError:
            if PUBLISHED_ZIP.fullmatch(file) or (is_alone and stem_of(file).isdecimal()):
                raise
    for name in sorted(slices, key=lambda name: natural(posixpath.basename(name))):
        number = stem_of(name)
        if number.isdecimal() and 0 < int(number) <= len(folds):  # cvind lists the folds of 1.mat, 2.mat, ...
            slices[name].fold = f"{folds[int(number) - 1]:g}"
        yield slices[name]


def _mat_files(name: str, file: MatFile) -> Iterator[tuple[str, MatFile]]:
    if name.lower().endswith(".mat") and not any(map(is_hidden, name.split("/"))):
        yield name, file
    elif name.lower().endswith(".zip") and len(file.members) < 2:
        for member in open_zip(file.path, file.members).namelist():
            if "__MACOSX" not in member:
                yield from _mat_files(f"{name}/{member}", MatFile(file.path, (*file.members, member)))


def _row(folder: Folder, name: str, mat: MatFile) -> Row | None:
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
    row = Row(folder.root, name, label=CLASSES[label.item()], patient=patient, sequence="t1ce")
    if mask is not None:
        row.masks, row.tumour_labels, row.shows_tumour = (name,), (1,), bool(mask.any())
    return row
