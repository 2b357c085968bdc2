"""A patient for every volume, and one name for all of a patient's scans."""

import posixpath
import re
from dataclasses import replace

import numpy as np

from scratchnet.data.dataset import Scan
from scratchnet.data.duplicates import components
from scratchnet.data.files import subject_of
from scratchnet.data.names import PATIENT_ID, plain, split_suffix
from scratchnet.data.volume import Volume

VISIT = re.compile(
    rf"(?:{PATIENT_ID.pattern})(?=[\W_]+[a-z])", re.IGNORECASE
)  # sub-01_ses-2, patient7_postop


def with_patients(scans: list[Scan]) -> list[Scan]:
    """A volume that has no patient is named after its file, and a DICOM patient after their first series.

    Patients whose DICOM headers name one person become one, unless the headers of all name the same.
    """
    first_names: dict[object, str] = {}
    names, identities = [], []
    for scan in scans:
        name, identity = scan.patient, scan.source.identity if isinstance(scan.source, Volume) else ""
        if isinstance(scan.source, Volume) and not name:
            key, stem = (identity, scan.file) if identity else _subject(scan.file)
            name = first_names.setdefault(key, stem)
        names.append(name)
        identities.append(identity)
    if len(set(identities) - {""}) > 1:
        names = [names[first] for first in components(_first_alike(names), _first_alike(identities))]
    pairs = zip(scans, names, strict=True)
    return [scan if scan.patient == name else replace(scan, patient=name) for scan, name in pairs]


def _subject(file: str) -> tuple[tuple[str, ...], str]:
    """A key that a patient's sequences and visits in one folder share, and a name."""
    folder, stem = posixpath.split(split_suffix(file)[0])
    if visit := VISIT.match(stem):
        return (folder, plain(visit[0])), posixpath.join(folder, visit[0])
    return (folder, *subject_of(file, any_sequence=True)), posixpath.join(folder, stem)


def _first_alike(keys: list[str]) -> np.ndarray:
    first: dict[str, int] = {}
    return np.array([first.setdefault(key, i) if key else i for i, key in enumerate(keys)])
