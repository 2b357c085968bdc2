"""Checkpoints: arrays and a JSON header in one .npz file, with no pickle."""

import contextlib
import json
import math
import os
import zipfile
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from scratchnet import random
from scratchnet.nn.examples import Examples
from scratchnet.nn.history import History
from scratchnet.nn.identity import describe_setup, describe_start
from scratchnet.nn.module import Module
from scratchnet.nn.replay import Replay
from scratchnet.writing import after_checkpoint, naming

FORMAT = 1
State = dict[str, np.ndarray]


def save_checkpoint(path: str | os.PathLike[str], header: dict[str, Any], sections: dict[str, State]) -> None:
    """Write a draft, then rename it. Whenever the run is killed, `path` holds one whole checkpoint."""
    arrays: dict[str, Any] = {
        f"{section}/{name}": array for section, state in sections.items() for name, array in state.items()
    }
    draft = Path(f"{os.fspath(path)}.part")
    try:
        with naming(path), draft.open("wb") as file:
            np.savez(file, header=json.dumps({"checkpoint_format": FORMAT, **header}), **arrays)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    after_checkpoint.get()()


def load_checkpoint(path: str | os.PathLike[str]) -> tuple[dict[str, Any], dict[str, State]]:
    """The header, and arrays by section. `fit` writes "model", "optimizer", "schedule" and maybe "best"."""
    sections: dict[str, State] = {}
    try:
        with open(path, "rb") as file, np.lib.npyio.NpzFile(file) as archive:
            header = json.loads(archive["header"].item())
            version = header.pop("checkpoint_format")
            for key in archive.keys() - {"header"}:
                section, name = key.split("/", 1)
                sections.setdefault(section, {})[name] = archive[key]
    except (KeyError, ValueError, EOFError, zipfile.BadZipFile) as error:
        raise ValueError(f"{path} is damaged, or is no scratchnet checkpoint: {error}") from None
    if version > FORMAT:
        raise ValueError(f"{path} has checkpoint format {version}: it needs a newer scratchnet")
    return header, sections


@dataclass
class Plan:
    """How long a run trains, and in what steps."""

    epochs: int
    batch_size: int
    patience: int | None

    def is_finished(self, history: History) -> bool:
        out_of_patience = history.epochs - history.best_epoch >= (self.patience or math.inf)
        return history.epochs >= self.epochs or out_of_patience


class SavedRun:
    """All that the next epoch depends on: weights, optimiser state, the random generator and the history.

    Only the run that wrote a file may resume it. So weights that have seen one fold's patients never meet
    another fold. That run may go on for longer, and with another batch size, as it must if memory ran out.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        replay: Replay,
        optimizer: Any,
        validation: Examples | None,
        scored: bool,
        plan: Plan,
    ) -> None:
        self.path, self.replay, self.optimizer, self.plan = Path(path), replay, optimizer, plan
        self.model = replay.model
        examples = [rows for rows in (replay.train, validation) if rows is not None]
        run = {"data": [rows.checksum() for rows in examples], "score": scored} | optimizer.settings()
        self.run = json.loads(json.dumps(run))  # as it will be read back
        self.setup = describe_setup(self.model, optimizer, examples)
        self.start = describe_start(self.model, path)
        self.path.parent.mkdir(parents=True, exist_ok=True)

    def save(self, history: History, weights: State, best: State) -> None:
        header = {
            "run": self.run,
            "setup": self.setup,
            "start": self.start,
            "plan": asdict(self.plan),
            "results": self.replay.results(),
            "history": asdict(history),
            "random": random.generator().bit_generator.state,
        }
        sections = {
            "model": weights,
            "optimizer": self.optimizer.state_dict(),
            "schedule": {"factors": np.array(self.replay.factors)},
        }
        save_checkpoint(self.path, header, sections if best is weights else sections | {"best": best})

    def resume(self) -> tuple[History, State]:
        """Put everything back as it was saved, and return the history and the best weights so far."""
        if not self.path.exists():
            return History(), {}
        header, sections = load_checkpoint(self.path)
        if "history" not in header:
            raise ValueError(f"{self.path} is from another run: nn.fit did not write it")
        history, weights = History(**header["history"]), sections.get("model", {})
        self._refuse(_differences(header["run"], self.run) + self._changes_of_plan(header, history))
        with _trying(self.model):
            try:
                self.model.load_state_dict(weights)
            except ValueError as error:
                raise ValueError(f"{self.path} is from another run: {error}") from None
            if "results" in header:  # up to version 0.3.0 a checkpoint held none of this
                self._refuse(_differences(header["setup"], self.setup))
                self._refuse([name for name, now in self.start.items() if header["start"].get(name) != now])
                self.start, self.replay.factors = header["start"], sections["schedule"]["factors"].tolist()
                difference = self.replay.difference(header["results"], history, header["plan"]["batch_size"])
                self._refuse([difference] if difference else [])
            try:
                self.optimizer.load_state_dict(sections["optimizer"])
            except ValueError as error:
                raise ValueError(f"{self.path} is from another run: {error}") from None
        random.generator().bit_generator.state = header["random"]
        return history, sections.get("best", weights)

    def _changes_of_plan(self, header: dict[str, Any], history: History) -> list[str]:
        now, changes = self.plan, []
        before = Plan(**header["plan"]) if "plan" in header else replace(now, epochs=history.epochs)
        if now.epochs < before.epochs:
            changes.append(f"epochs, which was {before.epochs} and may only be raised")
        if (now.patience or math.inf) < (before.patience or math.inf):
            changes.append(f"patience, which was {before.patience} and may only be raised")
        if now.batch_size != before.batch_size and now.is_finished(history):
            changes.append(f"batch_size, which was {before.batch_size} to the end")
        return changes

    def _refuse(self, differences: list[str]) -> None:
        if differences:
            listed = ", ".join(differences[:5]) + (" and more" if len(differences) > 5 else "")
            raise ValueError(
                f"{self.path} is from another run: it differs in {listed}. "
                "Name another checkpoint file, or delete this one."
            )


def _differences(saved: dict[str, Any], now: dict[str, Any]) -> list[str]:
    return [name for name in now | saved if saved.get(name) != now.get(name)]


@contextlib.contextmanager
def _trying(model: Module) -> Iterator[None]:
    """If the block fails, the model gets its own weights back. Either way they keep their `sources`."""
    weights, sources = (
        model.state_dict(),
        [(parameter, parameter.sources) for parameter in model.parameters()],
    )
    try:
        yield
    except BaseException:
        model.load_state_dict(weights)
        raise
    finally:
        for parameter, own in sources:
            parameter.sources = own
