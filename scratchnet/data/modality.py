"""One MRI sequence of each patient. Two sequences are never read as one."""

from collections import defaultdict

from scratchnet.data.errors import AmbiguousError, InputError
from scratchnet.data.manifest import Row
from scratchnet.data.names import some_of
from scratchnet.data.sequences import MODALITIES, SEQUENCES


def checked_modality(modality: str) -> str:
    if str(modality).lower() not in SEQUENCES:
        raise InputError(f"modality must be one of {', '.join(MODALITIES)}, not {modality!r}")
    return modality.lower()


def choose_sequence(rows: list[Row], modality: str | None, notes: list[str], take_lone: bool) -> list[Row]:
    """Each patient's rows of that sequence. The default also stands for the only one that the data have.

    A patient who lacks it is an error, unless all their scans are of one unknown sequence. With `take_lone`,
    that one sequence may be a known one too.
    """
    if not any(row.sequence or row.series for row in rows):
        return rows
    present = sorted({row.sequence for row in rows} - {""})
    usual = [sequence for sequence in present if sequence in MODALITIES] or present
    wanted = usual[0] if modality == MODALITIES[0] and len(usual) == 1 else modality
    chosen = {row for own in _by_person(rows) for row in _of_sequence(own, wanted, present, take_lone)}

    read = {row.sequence for row in chosen}
    if modality and (others := " and ".join(sorted(read - {"", modality}))):
        notes.append(
            f"Read scans that are {others}, not {modality}." if take_lone else f"The sequence is {others}."
        )
    unknown = [row for row in rows if not row.sequence]
    if skipped := [row.shown_as for row in unknown if row not in chosen]:
        notes.append(f"Skipped {some_of(skipped)}, of no known sequence, for those that are {wanted}.")
    if len(read) > 1 and (taken := [row.shown_as for row in unknown if row in chosen]):
        notes.append(f"Read {some_of(taken)}, of no known sequence, together with those that have one.")
    return [row for row in rows if row in chosen]


def _by_person(rows: list[Row]) -> list[list[Row]]:
    """Each patient's rows. A folder that holds the DICOM series of several people gives a list for each."""
    identities, people = defaultdict(set), defaultdict(list)
    for row in rows:
        if row.series:
            identities[row.patient].add(row.series.identity)
    for row in rows:
        identity = row.series.identity if row.series and len(identities[row.patient]) > 1 else ""
        people[row.patient, identity].append(row)
    return list(people.values())


def _of_sequence(own: list[Row], wanted: str | None, present: list[str], take_lone: bool) -> list[Row]:
    """Those of one person's rows that are to be read."""
    named = sorted({row.sequence for row in own} - {""})
    if wanted in named:
        return [row for row in own if row.sequence == wanted]
    # Series of no known sequence differ if their protocols do. A table that lists them overrules that.
    kinds = {row.sequence or (row.series.protocol if row.series and not row.line else "") for row in own}
    if len(kinds) == 1 and (take_lone or not named):
        return own
    first = own[0]
    place = f"{first.line}: {first.shown_as}" if first.line else first.path(first.shown_as)
    if len(kinds) > len(named):
        cause = f"cannot tell which of this patient's {len(kinds)} kinds of series to read"
        advice = "give --modality, or each its sequence in an index.csv"
        raise AmbiguousError(f"{place}: {cause}; {advice}", "sequence")
    if wanted is None:
        cause = f"this patient has several MRI sequences ({', '.join(named)})"
        raise AmbiguousError(f"{place}: {cause}; choose one with --modality")
    cause = f"has no {wanted} scan beside it; these data have {', '.join(present)}"
    raise AmbiguousError(f"{place}: {cause} (see --modality)")
