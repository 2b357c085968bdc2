"""Which patients of a data set a model has already seen. Testing it on them would be data leakage."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from scratchnet.data import Dataset, Scan, thumbnail
from scratchnet.data.prepare import THUMBNAIL
from scratchnet.study.training_record import TrainingRecord
from scratchnet.study.wording import count


@dataclass(frozen=True)
class KnownPatients:
    copies: np.ndarray  # (N,) bool: the scans that are copies of training images
    barred: np.ndarray  # (N,) bool: the scans of every group that has such a copy, or a training patient's id
    by_id_alone: int  # how many patients are barred for their id, though no image of theirs is known


def find_known_patients(
    record: TrainingRecord,
    dataset: Dataset,
    thumbnails: np.ndarray,
    groups: np.ndarray,
    unchosen: Sequence[Scan],
) -> KnownPatients:
    """A patient is known by their id or by any image, even that of a slice which is `unchosen` now.

    Two data sets may both have a patient_01, and nothing here can prove that those are two people. Leaving a
    new patient out costs a little precision, whereas testing on a known one gives a score that is too high.
    """
    copies = record.knows_images(thumbnails)
    others = slices_of_its_patients(dataset, unchosen)
    with_other_copy = [
        others[row].patient for row in np.flatnonzero(record.knows_images(read_thumbnails(others)))
    ]
    by_image = np.isin(groups, groups[copies | np.isin(dataset.patients, with_other_copy)])
    same_id = record.knows_ids(dataset.patients)
    barred = by_image | np.isin(groups, groups[same_id])
    return KnownPatients(copies, barred, len(np.unique(dataset.patients[same_id & ~by_image])))


def explain_shared_ids(patients: int) -> list[str]:
    """A sentence on the patients who are barred by their id alone, if there are any."""
    if not patients:
        return []
    return [
        f"The test leaves out {count(patients, 'patient')} whose id, but none of whose images, the training"
        " data had too: if they are other people, give them ids that it does not use."
    ]


def slices_of_its_patients(dataset: Dataset, scans: Sequence[Scan]) -> list[Scan]:
    patients = {scan.patient for scan in dataset.scans} - {""}
    return [scan for scan in scans if scan.patient in patients]


def read_thumbnails(scans: Sequence[Scan]) -> np.ndarray:
    return np.array([thumbnail(scan.image()) for scan in scans], np.uint8).reshape(-1, THUMBNAIL, THUMBNAIL)
