"""nnU-Net's layout, which numbers a case's MRI sequences and names them in dataset.json.

imagesTr/case_07_0000.nii.gz    imagesTr/case_07_0001.nii.gz    labelsTr/case_07.nii.gz
"""

import json
import posixpath
import re
from pathlib import Path

from scratchnet.data.errors import InputError, blaming, several_sequences
from scratchnet.data.names import sequence_named, stem_of

CHANNEL = re.compile(r"_000(\d)(?=\.[a-z.]+$)", re.IGNORECASE)
IN_IMAGES = re.compile(r"(.*/)?images(tr|ts)?/[^/]+", re.IGNORECASE)


def without_channel(file: str) -> str:
    return CHANNEL.sub("", file)


def case_name(file: str, sequence: str) -> str:
    """A volume's name, without the channel if it is that which told its `sequence`."""
    by_channel = sequence and not sequence_named(stem_of(file))
    return stem_of(without_channel(file) if by_channel else file)


def choose_channel(root: Path, volumes: list[str], modality: str | None) -> dict[str, str]:
    """One file of each case, and its sequence. Empty if the volumes are not in this layout."""
    channels = {file: found[1] for file in volumes if (found := CHANNEL.search(file))}
    cases = {without_channel(file) for file in volumes}
    has_first = {without_channel(file) for file, channel in channels.items() if channel == "0"}
    several = len(set(map(posixpath.basename, cases))) > 1  # or else case_0000 and case_0001 are two cases
    if not (several and has_first == cases and all(map(IN_IMAGES.fullmatch, volumes))):
        return {}
    description = (root / volumes[0]).parents[1] / "dataset.json"
    sequences = _sequences(description) if description.exists() else {}
    wanted = [channel for channel, sequence in sequences.items() if sequence == modality]
    if modality is None and len(cases) < len(volumes):
        raise several_sequences(root, filter(None, sequences.values()))
    if not wanted and len(cases) < len(volumes):
        raise InputError(f"{description}: must name one channel {modality}, since each case has several")
    chosen = wanted[0] if wanted else "0"
    return {file: sequences.get(chosen, "") for file, channel in channels.items() if channel == chosen}


def _sequences(description: Path) -> dict[str, str]:
    with blaming(description, "JSON file"):
        content = json.loads(description.read_bytes())
        names = content.get("channel_names") or content.get("modality", {})  # in versions 2 and 1
        return {channel: sequence_named(name) for channel, name in names.items()}
