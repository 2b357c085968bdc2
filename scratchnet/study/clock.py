"""How long a fold took to train, in however many sittings.

The time so far is noted beside the fold's checkpoints whenever they change. A resumed run counts on from
there, so work that was lost is not counted twice. A run that only reads its finished checkpoints again
reports the time that it took to make them.
"""

import contextlib
import json
import math
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from scratchnet.study.outputs import write_files

Seconds = dict[str, float]  # NaN where it is not known
NONE: Seconds = {"wall_seconds": 0.0, "cpu_seconds": 0.0}
LOOK_EVERY = 1.0  # seconds


class Stopwatch:
    """The time on the wall, and that of all this process's threads."""

    def __init__(self, earlier: Seconds = NONE) -> None:
        self.start = {name: now - earlier[name] for name, now in _now().items()}

    def read(self) -> Seconds:
        return {name: round(now - self.start[name], 3) for name, now in _now().items()}


def _now() -> Seconds:
    return {"wall_seconds": time.perf_counter(), "cpu_seconds": time.process_time()}


@contextlib.contextmanager
def timing(checkpoints: Path | None) -> Iterator[Seconds]:
    """Time a block that keeps its progress in the folder `checkpoints`. The dict is filled when it ends."""
    seconds, finished = _recall(checkpoints)
    if finished:
        yield seconds
        return
    watch = Stopwatch(seconds)
    with _noting_progress(checkpoints, watch):
        yield seconds
    seconds |= watch.read()
    _note(checkpoints, seconds, finished=True)


@contextlib.contextmanager
def _noting_progress(checkpoints: Path | None, watch: Stopwatch) -> Iterator[None]:
    """A thread looks on, since a process that is killed gets no chance to say how long it ran."""
    ended = threading.Event()

    def look_on(noted: dict[Path, int]) -> None:
        last_look = False
        while not last_look:
            last_look = ended.wait(LOOK_EVERY)
            saved = _saved(checkpoints)
            if saved != noted:
                _note(checkpoints, watch.read(), finished=False)
            noted = saved

    onlooker = threading.Thread(target=look_on, args=[_saved(checkpoints)], daemon=True)
    onlooker.start()
    try:
        yield
    finally:
        ended.set()
        onlooker.join()


def _saved(checkpoints: Path | None) -> dict[Path, int]:
    """Each checkpoint, and when it was written."""
    return {file: file.stat().st_mtime_ns for file in checkpoints.glob("*.npz")} if checkpoints else {}


def _note(checkpoints: Path | None, seconds: Seconds, finished: bool) -> None:
    if checkpoints and checkpoints.exists():
        write_files(checkpoints.parent, {f"{checkpoints.name}.json": json.dumps([seconds, finished])})


def _recall(checkpoints: Path | None) -> tuple[Seconds, bool]:
    if checkpoints is None or not _saved(checkpoints):
        return dict(NONE), False
    try:
        seconds, finished = json.loads(checkpoints.with_suffix(".json").read_bytes())
    except (OSError, ValueError):  # nobody timed these checkpoints
        return dict.fromkeys(NONE, math.nan), False
    return seconds, finished
