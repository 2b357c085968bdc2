"""Saved models: a NumPy .npz of arrays and a JSON header. No pickle, and no code, is ever loaded from one.

header          JSON as UTF-8 bytes: format, pipeline, classes, settings, preprocessing, trained_on, versions;
                a model may lack the two others, limits and salt
fingerprints    a 64-bit hash of each training scan's thumbnail
sketches        256 bits of each that survive re-encoding (sketches.py); a model may have none
owners          for each sketch, a salted hash of its patient's id (identities.py), or 0; likewise
state/NAME      the pipeline's `state_dict`
"""

import itertools
import json
import os
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, BinaryIO
from zipfile import ZipFile

import numpy as np

from scratchnet.data import InputError, Scan, find_scans, resize, scale_to_bytes
from scratchnet.kernels import DeviceMemoryError, require_device
from scratchnet.study.identities import Acquaintances
from scratchnet.study.outputs import digest
from scratchnet.study.pipeline import Pipeline
from scratchnet.study.prediction import Prediction, make_prediction
from scratchnet.study.reading import describe_scans
from scratchnet.study.shipped import shipped_pipeline
from scratchnet.study.sketches import NO_SKETCHES
from scratchnet.study.strangers import LIMITS

FORMAT = 1
PREPROCESSING = {"scale": "min-max to 8 bits", "resize": "block mean, then bilinear"}
MAX_BYTES = 4 << 30  # unpacked
MAX_SIZE = 4096  # pixels a side

Input = np.ndarray | str | os.PathLike[str]


@dataclass(frozen=True)
class Model:
    pipeline: Pipeline
    classes: list[str]
    trained_on: dict[str, Any]  # the data set's name and counts, and whether it is synthetic
    fingerprints: np.ndarray
    known: Acquaintances
    limits: dict[str, float] | None  # beyond which a picture is unlike its training scans (strangers.py)

    @property
    def modality(self) -> str:
        """The MRI sequence to read where a patient has several."""
        return self.trained_on.get("modality") or "flair"

    def predict(self, inputs: Input | Iterable[Input]) -> Prediction:
        """Label an (H, W) or (N, H, W) array, a file, a folder, or a list of any of these."""
        prediction = self.predict_scans(self._scans(inputs))
        return prediction if prediction.masks is None else replace(prediction, masks=list(prediction.masks))

    def heatmaps(self, inputs: Input | Iterable[Input]) -> np.ndarray | None:
        """Grad-CAM for the same inputs: (N, h, w) from 0 to 1, each over its whole scan. Or None."""
        return self.explain_scans(self._scans(inputs))

    def _scans(self, inputs: Input | Iterable[Input]) -> list[Scan]:
        scans = []
        items: Iterable[Any] = [inputs] if isinstance(inputs, np.ndarray | str | os.PathLike) else inputs
        for are_paths, alike in itertools.groupby(items, lambda item: isinstance(item, str | os.PathLike)):
            if are_paths:
                scans += find_scans(alike, modality=self.modality).scans
            else:
                scans += [Scan("", image) for item in alike for image in _slices(np.asarray(item))]
        if not scans:
            raise InputError("there are no scans to label")
        return scans

    def predict_scans(self, scans: list[Scan], progress: bool = False) -> Prediction:
        described = describe_scans(self.pipeline, scans, progress, glimpses=True)
        answers = self.pipeline.answer(described.inputs)
        return make_prediction(scans, described, answers, self.classes, self.fingerprints, self.limits)

    def explain_scans(self, scans: list[Scan]) -> np.ndarray | None:
        if not (scans and self.classes) or type(self.pipeline).heatmaps is Pipeline.heatmaps:
            return None
        size = self.pipeline.settings["size"]
        return self.pipeline.heatmaps(np.stack([resize(scale_to_bytes(s.image()), size) for s in scans]))

    def digest(self) -> str:
        """Tells one model from another."""
        return digest(self.classes, self.pipeline.settings, *self.pipeline.state_dict().values())

    def save(self, file: BinaryIO | str | os.PathLike[str]) -> None:
        header = {
            "format": FORMAT,
            "pipeline": self.pipeline.name,
            "classes": self.classes,
            "settings": self.pipeline.settings,
            "preprocessing": PREPROCESSING,
            "trained_on": self.trained_on,
            "limits": self.limits,
            "salt": self.known.salt,
            "versions": versions(),
        }
        arrays: dict[str, Any] = {f"state/{key}": array for key, array in self.pipeline.state_dict().items()}
        text = np.frombuffer(json.dumps(header).encode(), np.uint8)
        arrays |= {"sketches": self.known.sketches, "owners": self.known.owners}
        np.savez(file, header=text, fingerprints=self.fingerprints, **arrays)


def _slices(array: np.ndarray) -> list[np.ndarray]:
    if array.ndim == 2:
        return [array]
    if array.ndim != 3 or array.shape[2] <= 4:  # the latter is a colour picture, not a batch of thin ones
        raise InputError(f"expected grey scans, (H, W) or (N, H, W), not an array of shape {array.shape}")
    return list(array)


def versions() -> dict[str, str]:
    import platform

    import numba
    import PIL

    import scratchnet

    libraries = {library.__name__: library.__version__ for library in (scratchnet, np, numba, PIL)}
    return {**libraries, "python": platform.python_version()}


def load_model(path: str | os.PathLike[str], device: str = "cpu") -> Model:
    """Open a model.npz, or the folder of the run that wrote it. Its pipeline must be a shipped example."""
    require_device(device)
    return restore(path, device)


def restore(path: str | os.PathLike[str], device: str, running: type[Pipeline] | None = None) -> Model:
    """`load_model`, in which the script that is `running` may also open models of its own pipeline."""
    path = Path(path).expanduser()
    path = path / "model.npz" if path.is_dir() else path
    if not path.is_file():
        raise InputError(f"{path}: no such model file")
    try:
        header, arrays = _read(path)
        name, classes, settings = header["pipeline"], header["classes"], header["settings"]
        kind = running if running and running.name == name else shipped_pipeline(name)
        if kind is None:
            raise InputError(f"its pipeline {name!r} is not among this scratchnet's examples")
        state = {key.removeprefix("state/"): arrays[key] for key in arrays if key.startswith("state/")}
        pipeline = kind(settings, device).load_state_dict(state)
        sketches = arrays.get("sketches", NO_SKETCHES)
        owners = arrays.get("owners", np.zeros(len(sketches), "<u8"))
        model = Model(
            pipeline,
            [str(name) for name in classes],
            header["trained_on"],
            arrays["fingerprints"],
            Acquaintances(sketches, owners, str(header.get("salt", ""))),
            {name: float(header["limits"][name]) for name in LIMITS} if header.get("limits") else None,
        )
        _try_out(model)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except (DeviceMemoryError, ImportError, PermissionError):
        raise
    except Exception as error:  # zipfile, NumPy, JSON and the pipeline each have their own
        raise InputError(
            f"{path}: damaged, or no scratchnet model ({type(error).__name__}: {error})"
        ) from error
    return model


def _read(path: Path) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
        if sum(member.file_size for member in ZipFile(file).infolist()) > MAX_BYTES:
            raise InputError(f"unpacks to more than the limit of {MAX_BYTES >> 30} GB")
        header = json.loads(archive["header"].tobytes())
        if header["format"] > FORMAT:
            raise InputError(
                f"saved by a newer scratchnet (format {header['format']}; this one reads up to {FORMAT})"
            )
        return header, dict(archive)


def _try_out(model: Model) -> None:
    """Label a blank, so that parts which do not fit together are blamed on the file, and at once."""
    size, sketches, owners = model.pipeline.settings["size"], model.known.sketches, model.known.owners
    if not 0 < size <= MAX_SIZE or not isinstance(model.trained_on["synthetic"], bool):
        raise ValueError("its header holds impossible values")
    if sketches.dtype != np.uint8 or sketches.shape[1:] != NO_SKETCHES.shape[1:]:
        raise ValueError("its sketches are not rows of bytes")
    if owners.dtype != "<u8" or owners.shape != sketches.shape[:1]:
        raise ValueError("its sketches do not have one owner each")
    blank = model.pipeline.describe(np.zeros((1, size, size), np.uint8))
    probabilities = model.pipeline.predict(blank).probabilities
    if probabilities.shape != (1, len(model.classes)) or not np.isfinite(probabilities).all():
        raise ValueError("its arrays do not match its classes")
