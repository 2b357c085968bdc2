"""What can be written down of a training run, to tell it from another. replay.py judges the rest."""

import contextlib
import os
import zlib
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from scratchnet import random
from scratchnet.nn.examples import Examples
from scratchnet.nn.module import Module
from scratchnet.nn.truth import on_host

File = str | os.PathLike[str]


def describe_setup(model: Module, optimizer: Any, examples: list[Examples]) -> dict[str, Any]:
    """Each key names something that a resumed run must share with the first."""
    held = {id(parameter) for parameter in getattr(optimizer, "parameters", ())}
    setup = {
        "the data's shape": [f"{x.shape} {x.dtype}" for rows in examples for x in rows.inputs + rows.targets],
        "the weights' dtype": sorted({parameter.dtype.name for parameter in model.parameters()}),
        "the weights that are frozen": [
            name
            for name, parameter in model.named_parameters()
            if not parameter.requires_grad or (held and id(parameter) not in held)
        ],
    }
    # A user's own module may hold anything, such as a timer. It is judged by what it computes.
    for name, module in model.named_modules():
        if type(module).__module__.startswith("scratchnet.nn."):
            settings = [f"{key}={value}" for key, value in vars(module).items() if _is_setting(key, value)]
            setup[f"the layer {name!r}"] = [type(module).__name__, *sorted(settings)]
    return setup


def _is_setting(key: str, value: Any) -> bool:
    if isinstance(value, dict | list | tuple):
        return all(_is_setting(key, item) for item in (value.values() if isinstance(value, dict) else value))
    return key != "training" and (value is None or np.isscalar(value))


def describe_start(model: Module, checkpoint: File) -> dict[str, Any]:
    """What the program fixes of the start. Weights that are drawn without a seed differ at every start."""
    path, parameters = os.path.realpath(checkpoint), model.parameters()
    if all(path in parameter.sources for parameter in parameters):
        return {}  # this very model was trained here before, so it is past its start
    loaded = [on_host("a weight", parameter) for parameter in parameters if parameter.sources]
    start: dict[str, Any] = {"the weights that were loaded": _checksum(loaded)}
    seeding = random.last_seeding()
    if (
        seeding.seed is not None and path not in seeding.checkpoints
    ):  # a seed fixes only the first run after it
        start |= {
            "the seed": str(seeding.seed),
            "the initial weights": _checksum(model.state_dict().values()),
        }
    return start


def _checksum(arrays: Iterable[np.ndarray]) -> int:
    checksum = 0
    for array in arrays:
        checksum = zlib.crc32(array.tobytes(), checksum)
    return checksum


@contextlib.contextmanager
def noting_sources(model: Module, checkpoint: File | None) -> Iterator[None]:
    """Tell `describe_start` that the block trains the model. Without a checkpoint, that may not repeat."""
    before = [(parameter, parameter.sources) for parameter in model.parameters()]
    if checkpoint:
        random.last_seeding().checkpoints.add(os.path.realpath(checkpoint))
    try:
        yield
    finally:
        for parameter, sources in before:
            parameter.sources = sources | {os.path.realpath(checkpoint)} if checkpoint else frozenset()
