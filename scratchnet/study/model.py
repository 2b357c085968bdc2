"""Saved models: a NumPy .npz of arrays and a JSON header. No pickle, and no code, is ever loaded from one.

header          JSON as UTF-8 bytes: format, pipeline, classes, settings, preprocessing, trained_on, versions,
                and the limits of image_checks.py if the model has them
state/NAME      the pipeline's `state_dict`
safeguards/NAME its calibration and the distance from its training scans (safeguards.py)

The other arrays, and the header's salt, are the record of its training scans (training_record.py).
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

from scratchnet.arguments import refuse_masked
from scratchnet.data import InputError, Scan, find_scans
from scratchnet.data.framing import prepare_scan
from scratchnet.kernels import DeviceMemoryError, require_device
from scratchnet.study.answers import Answers
from scratchnet.study.image_checks import LIMITS, check_images
from scratchnet.study.looking import over_whole_scans
from scratchnet.study.out_of_distribution import BLANK, FAR, is_constant
from scratchnet.study.outputs import digest
from scratchnet.study.pipeline import Pipeline
from scratchnet.study.prediction import Prediction, make_prediction
from scratchnet.study.reading import Described, describe_scans
from scratchnet.study.safeguards import Safeguards
from scratchnet.study.shipped import shipped_pipeline
from scratchnet.study.training import join_states, part_of
from scratchnet.study.training_record import TrainingRecord
from scratchnet.writing import write_files

FORMAT = 2
PREPROCESSING = {  # as a header names each preparation. What one of these does must never change.
    "whole": {"scale": "min-max to 8 bits", "resize": "block mean, then bilinear"},
    "head": {
        "scale": "percentiles of the head to 8 bits",
        "frame": "square about the head",
        "resize": "bilinear",
    },
}
MAX_BYTES = 4 << 30  # unpacked
MAX_SIZE = 4096  # pixels a side

Input = np.ndarray | str | os.PathLike[str]


@dataclass(frozen=True)
class Model:
    pipeline: Pipeline
    safeguards: Safeguards
    classes: list[str]
    trained_on: dict[str, Any]  # the data set's name, sequence and counts, and whether it is synthetic
    known: TrainingRecord
    limits: dict[str, float] | None  # without a network: beyond which an image is no scan (image_checks.py)

    @property
    def modality(self) -> str | None:
        """The MRI sequence that it was trained on, if the data or the user said."""
        return self.trained_on.get("modality") or None

    def predict(self, inputs: Input | Iterable[Input], modality: str | None = None) -> Prediction:
        """Label an (H, W) or (N, H, W) array, a file, a folder, or a list of any of these.

        `modality` chooses among a patient's MRI sequences, in place of the one that the model was trained on.
        """
        prediction = self.predict_scans(self._scans(inputs, modality), modality)
        return prediction if prediction.masks is None else replace(prediction, masks=list(prediction.masks))

    def heatmaps(self, inputs: Input | Iterable[Input], modality: str | None = None) -> np.ndarray | None:
        """Grad-CAM for the same inputs: (N, h, w) from 0 to 1, each over its whole scan. Or None."""
        return self.explain_scans(self._scans(inputs, modality))

    def _scans(self, inputs: Input | Iterable[Input], modality: str | None) -> list[Scan]:
        scans = []
        items: Iterable[Any] = [inputs] if isinstance(inputs, np.ndarray | str | os.PathLike) else inputs
        for are_paths, alike in itertools.groupby(items, lambda item: isinstance(item, str | os.PathLike)):
            if are_paths:
                scans += find_scans(alike, modality=modality or self.modality).scans
            else:
                scans += [Scan("", image) for item in alike for image in _slices(item)]
        if not scans:
            raise InputError("there are no scans to label")
        return scans

    def predict_scans(
        self, scans: list[Scan], modality: str | None = None, progress: bool = False
    ) -> Prediction:
        described = describe_scans(self.pipeline, scans, progress, glimpses=bool(self.limits))
        answers = self.answer(described.inputs)
        reasons = self._why_unfamiliar(scans, described, answers, (modality or "").lower())
        seen = self.known.knows_images(described.thumbnails)
        return make_prediction(scans, described, answers, self.classes, reasons, seen)

    def answer(self, inputs: np.ndarray) -> Answers:
        return self.safeguards.answer(self.pipeline, inputs)

    def _why_unfamiliar(
        self, scans: list[Scan], described: Described, answers: Answers, asked: str
    ) -> list[str]:
        """For each scan, why it is out of distribution; mostly "". Any sequence may be `asked` for."""
        reasons = [""] * len(scans)
        if answers.deviations is not None:
            far = self.safeguards.too_far(scans, answers.deviations, described.thumbnails)
            reasons = np.select([is_constant(described.thumbnails), far], [BLANK, FAR], "").tolist()
        elif self.limits and described.glimpses is not None:
            reasons = check_images(scans, described.glimpses, self.limits)
        for row, scan in enumerate(scans):
            if self.modality and scan.sequence not in ("", self.modality, asked):
                reasons[row] = f"its sequence is {scan.sequence}, not {self.modality}"
        return reasons

    def explain_scans(self, scans: list[Scan]) -> np.ndarray | None:
        if not (scans and self.classes) or type(self.pipeline).heatmaps is Pipeline.heatmaps:
            return None
        images, frames = [], []
        for scan in scans:
            prepared = prepare_scan(scan.image(), scan.spacing, self.pipeline.preparation)
            images.append(prepared.framed(self.pipeline.settings["size"]))
            frames.append(prepared.frame)
        heatmaps = self.pipeline.heatmaps(np.stack(images))
        if heatmaps is None or self.pipeline.preparation == "whole":
            return heatmaps
        return over_whole_scans(heatmaps, frames)

    def digest(self) -> str:
        """Tells one model from another."""
        return digest(self.classes, self.pipeline.settings, *self.pipeline.state_dict().values())

    def save(self, file: BinaryIO | str | os.PathLike[str]) -> None:
        if isinstance(file, str | os.PathLike):
            path = Path(os.fspath(file).removesuffix(".npz") + ".npz")
            write_files(path.parent, {path.name: self.save})
            return
        header = {
            "format": FORMAT,
            "pipeline": self.pipeline.name,
            "classes": self.classes,
            "settings": self.pipeline.settings,
            "preprocessing": PREPROCESSING[self.pipeline.preparation],
            "trained_on": self.trained_on,
            "limits": self.limits,
            **self.known.header(),
            "versions": versions(),
        }
        learnt = join_states(state=self.pipeline.state_dict(), safeguards=self.safeguards.state_dict())
        arrays: dict[str, Any] = learnt | self.known.arrays()
        np.savez(file, header=np.frombuffer(json.dumps(header).encode(), np.uint8), **arrays)


def _slices(item: Any) -> list[np.ndarray]:
    try:
        refuse_masked("inputs", item)
    except ValueError as error:
        raise InputError(str(error)) from None
    array = np.asarray(item)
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
        settings |= {"preparation": _preparation(header["preprocessing"])}
        model = Model(
            kind(settings, device).load_state_dict(part_of(arrays, "state")),
            Safeguards.from_state_dict(part_of(arrays, "safeguards")),
            [str(name) for name in classes],
            header["trained_on"],
            TrainingRecord.read(header, arrays),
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
        arrays = dict(archive)
    if "state/temperature/T" in arrays:  # in format 1 only tumour_unet was calibrated, and kept this itself
        arrays["safeguards/calibration/temperature"] = arrays.pop("state/temperature/T")
    return header, arrays


def _preparation(named: dict[str, str]) -> str:
    for preparation, preprocessing in PREPROCESSING.items():
        if named == preprocessing:
            return preparation
    raise InputError(f"its scans were prepared in a way that this scratchnet does not know: {named}")


def _try_out(model: Model) -> None:
    """Label a blank, so that parts which do not fit together are blamed on the file, and at once."""
    size = model.pipeline.settings["size"]
    if not 0 < size <= MAX_SIZE or not isinstance(model.trained_on["synthetic"], bool):
        raise ValueError("its header holds impossible values")
    answers = model.answer(model.pipeline.describe(np.zeros((1, size, size), np.uint8)))
    if answers.probabilities.shape != (1, len(model.classes)) or not np.isfinite(answers.probabilities).all():
        raise ValueError("its arrays do not match its classes")
    if (distance := model.safeguards.distance) and answers.deviations is not None:
        numbers = np.append(distance.limits, answers.deviations)
        if distance.limits.shape != (2,) or not np.isfinite(numbers).all():
            raise ValueError("its distance from the training scans is not a number")
