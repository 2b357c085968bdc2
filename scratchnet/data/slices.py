"""From whole scans to a data set, which has a scan for each slice of a volume."""

from collections import defaultdict
from dataclasses import replace

from scratchnet.data.dataset import Dataset, Scan
from scratchnet.data.errors import several_sequences
from scratchnet.data.files import is_volume
from scratchnet.data.patients import with_patients
from scratchnet.data.volume import Volume


def cut_into_slices(name: str, whole: list[Scan], skipped: list[str], modality: str | None) -> Dataset:
    scans = [one for scan in with_patients(whole) for one in _slices(scan)]
    sequences = {scan.sequence for scan in scans}
    notes = []
    if modality is None:
        _require_one_sequence(scans)
    elif others := sorted({scan.sequence for scan in scans if scan.in_volume} - {"", modality}):
        notes.append(f"Read volumes that are named {' and '.join(others)}, not {modality}.")
    if any(scan.label in ("grade_1", "grade_2") and scan.patient.startswith("TCGA") for scan in scans):
        notes.append("TCGA's grade_1 and grade_2 are the source's own codes, not WHO grades.")
    if (single := sum(map(_is_single_dicom, whole))) > 1:
        notes.append(f"Read {single} DICOM files as single pictures, since they form no evenly spaced stack.")
    return Dataset(name, scans, skipped, modality=sequences.pop() if len(sequences) == 1 else "", notes=notes)


def _require_one_sequence(scans: list[Scan]) -> None:
    of_patient = defaultdict(set)
    for scan in scans:
        if scan.patient and scan.sequence:
            of_patient[scan.patient].add(scan.sequence)
    for patient, sequences in of_patient.items():
        if len(sequences) > 1:
            raise several_sequences(patient, sorted(sequences))


def _slices(scan: Scan) -> list[Scan]:
    if not isinstance(scan.source, Volume):
        return [scan]
    is_one_slice = scan.slice is not None or _is_single_dicom(scan)  # a table's row may have picked one
    indices = [scan.slice] if is_one_slice else range(scan.source.shape[0])
    spacing = None if scan.source.unit == "unknown" else scan.source.spacing[1:]
    thickness = scan.source.spacing[0] if spacing and scan.source.shape[0] > 1 else None
    scan = replace(scan, spacing=spacing, thickness=thickness, sequence=scan.sequence or scan.source.sequence)
    return [replace(scan, slice=index) for index in indices]


def _is_single_dicom(scan: Scan) -> bool:
    return isinstance(scan.source, Volume) and scan.source.shape[0] == 1 and not is_volume(scan.file)
