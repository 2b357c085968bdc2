"""Which slices lie one upon another."""

import posixpath
from collections import defaultdict
from collections.abc import Sequence

from scratchnet.data import Scan


def stack_of(scan: Scan) -> object:
    """What a slice shares with its neighbours: a volume, or the patient of numbered images. Else None."""
    return None if scan.slice is None else scan.source if scan.in_volume else scan.patient or None


def find_stacks(scans: Sequence[Scan]) -> list[list[int]]:
    """The rows of each stack, from its lowest slice up. A lone slice is a stack of its own."""
    rows_of = defaultdict(list)
    for row, scan in enumerate(scans):
        rows_of[stack_of(scan)].append(row)
    stacks = [[row] for row in rows_of.pop(None, [])]
    for rows in rows_of.values():
        for series in _series(scans, rows):
            stacks.append(sorted(series, key=lambda row: scans[row].slice or 0))
    return stacks


def _series(scans: Sequence[Scan], rows: list[int]) -> list[list[int]]:
    """Where a patient's slice numbers repeat, there are several series, and only folders can part them."""

    def are_one_series(some: list[int]) -> bool:
        return len({scans[row].slice for row in some}) == len(some)

    if are_one_series(rows):
        return [rows]
    folders = defaultdict(list)
    for row in rows:
        folders[posixpath.dirname(scans[row].file)].append(row)
    return list(folders.values()) if all(map(are_one_series, folders.values())) else [[row] for row in rows]
