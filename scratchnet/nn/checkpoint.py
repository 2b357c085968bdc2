"""Checkpoints: arrays and a JSON header in one .npz file, with no pickle."""

import json
import os
import zipfile
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from scratchnet import random
from scratchnet.nn.history import History
from scratchnet.nn.module import Module

FORMAT = 1
State = dict[str, np.ndarray]


def save_checkpoint(path: str | os.PathLike[str], header: dict[str, Any], sections: dict[str, State]) -> None:
    """Write a draft, then rename it. Whenever the run is killed, `path` holds one whole checkpoint."""
    arrays: dict[str, Any] = {
        f"{section}/{name}": array for section, state in sections.items() for name, array in state.items()
    }
    draft = Path(f"{os.fspath(path)}.part")
    try:
        with draft.open("wb") as file:
            np.savez(file, header=json.dumps({"checkpoint_format": FORMAT, **header}), **arrays)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def load_checkpoint(path: str | os.PathLike[str]) -> tuple[dict[str, Any], dict[str, State]]:
    """The header, and the state dicts by section. `fit` writes "model", "optimizer" and maybe "best"."""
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


class SavedRun:
    """All that the next epoch depends on: weights, optimiser state, the random generator and the history.

    A file is resumed only by a run with the same `identity` and optimiser settings. So weights that have seen
    one fold's patients never meet another fold. The batch size may change, as it must if memory ran out.
    """

    def __init__(self, path: str | os.PathLike[str], model: Module, optimizer: Any, **identity: Any) -> None:
        self.path, self.model, self.optimizer = Path(path), model, optimizer
        self.identity = json.loads(json.dumps(identity | optimizer.settings()))  # as it will be read back
        self.path.parent.mkdir(parents=True, exist_ok=True)

    def save(self, history: History, weights: State, best: State) -> None:
        header = {
            "run": self.identity,
            "history": asdict(history),
            "random": random.generator().bit_generator.state,
        }
        sections = {"model": weights, "optimizer": self.optimizer.state_dict()}
        save_checkpoint(self.path, header, sections if best is weights else sections | {"best": best})

    def resume(self) -> tuple[History, State]:
        """Put everything back as it was saved, and return the history and the best weights so far."""
        if not self.path.exists():
            return History(), {}
        header, sections = load_checkpoint(self.path)
        saved = header.get("run", {})
        if changed := [name for name, value in self.identity.items() if saved.get(name) != value]:
            raise ValueError(
                f"{self.path} is from another run: it differs in {', '.join(changed)}. "
                "Name another checkpoint file, or delete this one."
            )
        try:
            self.model.load_state_dict(sections["model"])
            self.optimizer.load_state_dict(sections["optimizer"])
        except ValueError as error:
            raise ValueError(f"{self.path} is from another run: {error}") from None
        random.generator().bit_generator.state = header["random"]
        return History(**header["history"]), sections.get("best", sections["model"])
