"""A patient for every volume, and one name for all of a patient's scans."""

import posixpath
from dataclasses import replace
from pathlib import Path

import numpy as np

from scratchnet.data.dataset import Scan
from scratchnet.data.duplicates import components
from scratchnet.data.files import subject_of
from scratchnet.data.names import SEQUENCE, patient_in, plain
from scratchnet.data.nnunet import case_name
from scratchnet.data.volume import Volume


def with_patients(scans: list[Scan]) -> list[Scan]:
    """A volume that has no patient is named after its file, and a DICOM patient after their first series.

    Patients whose DICOM headers name one person become one, unless the headers of all name the same.
    """
    first_names: dict[object, str] = {}
    owners: dict[str, object] = {}
    names, identities = [], []
    for scan in scans:
        name, identity = scan.patient, scan.source.identity if isinstance(scan.source, Volume) else ""
        if isinstance(scan.source, Volume) and not name:
            key, name = (identity, scan.file) if identity else _subject(scan.file, scan.source)
            if owners.setdefault(name, key) != key:  # as in two folders that are given to --predict
                name = Path(scan.source.path).as_posix()
            name = first_names.setdefault(key, name)
        names.append(name)
        identities.append(identity)
    if len(set(identities) - {""}) > 1:
        names = [names[first] for first in components(_first_alike(names), _first_alike(identities))]
    pairs = zip(scans, names, strict=True)
    return [scan if scan.patient == name else replace(scan, patient=name) for scan, name in pairs]


def _subject(file: str, volume: Volume) -> tuple[object, str]:
    """A key that a patient's sequences and visits in one folder share, and a name."""
    path, folder, stem = Path(volume.path), posixpath.dirname(file), case_name(file, volume.sequence)
    if patient := patient_in(stem):
        return (path.parent, plain(patient)), posixpath.join(folder, patient)
    if subject := subject_of(path.name, any_sequence=True):
        return (path.parent, subject), posixpath.join(folder, SEQUENCE.sub("", stem).strip(" _.-"))
    return path.parent, folder or path.parent.resolve().name  # flair.nii.gz names nobody


def _first_alike(keys: list[str]) -> np.ndarray:
    first: dict[str, int] = {}
    return np.array([first.setdefault(key, i) if key else i for i, key in enumerate(keys)])
