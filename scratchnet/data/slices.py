"""From whole scans to a data set, which has a scan for each slice of a volume."""

from dataclasses import replace

from scratchnet.data.dataset import Dataset, Scan
from scratchnet.data.files import is_volume
from scratchnet.data.gather import TCGA_NAME
from scratchnet.data.patients import with_patients
from scratchnet.data.volume import Volume


def cut_into_slices(name: str, whole: list[Scan], skipped: list[str], modality: str) -> Dataset:
    scans = [one for scan in with_patients(whole) for one in _slices(scan)]
    sequences = {scan.source.sequence for scan in whole if isinstance(scan.source, Volume)}
    if any(TCGA_NAME.fullmatch(scan.file) for scan in whole):
        sequences.add(modality)
    notes = []
    if others := sorted(sequences - {"", modality}):
        notes.append(f"Read volumes that are named {' and '.join(others)}, not {modality}.")
    if (single := sum(map(_is_single_dicom, whole))) > 1:
        notes.append(f"Read {single} DICOM files as single pictures, since they form no evenly spaced stack.")
    return Dataset(name, scans, skipped, modality=sequences.pop() if len(sequences) == 1 else "", notes=notes)


def _slices(scan: Scan) -> list[Scan]:
    if not isinstance(scan.source, Volume):
        return [scan]
    is_one_slice = scan.slice is not None or _is_single_dicom(scan)  # a table's row may have picked one
    indices = [scan.slice] if is_one_slice else range(scan.source.shape[0])
    spacing = None if scan.source.unit == "unknown" else scan.source.spacing[1:]
    return [replace(scan, slice=index, spacing=spacing) for index in indices]


def _is_single_dicom(scan: Scan) -> bool:
    return isinstance(scan.source, Volume) and scan.source.shape[0] == 1 and not is_volume(scan.file)
