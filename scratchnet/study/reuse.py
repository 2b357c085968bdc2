"""--segmenter and --init: a model from an earlier run, whose patients must never be scored again."""

import contextlib
from dataclasses import replace

import numpy as np

from scratchnet.data import Dataset, InputError, Scan, load_dataset
from scratchnet.study.known_patients import explain_shared_ids, find_known_patients
from scratchnet.study.model import Model, restore
from scratchnet.study.options import Options
from scratchnet.study.pipeline import Pipeline


def open_reused(kind: type[Pipeline], options: Options) -> Model | None:
    path = options.segmenter or options.init
    if path is None:
        return None
    model = restore(path, options.device, running=kind)
    if model.pipeline.name != kind.name:
        raise InputError(f"{path}: is a model of {model.pipeline.name}; {kind.name} needs one of its own")
    return model


def with_its_settings(model: Model, options: Options) -> Options:
    """A segmenter fixes its preparation, image size and widths. Its MRI sequence becomes the default."""
    brought = {name: model.pipeline.settings[name] for name in model.pipeline.segmenter_settings}
    brought["preparation"] = model.pipeline.preparation
    selection = ({"modality": model.modality} if model.modality else {}) | options.selection
    return replace(options, settings=options.settings | brought, selection=selection)


def seen_before(
    model: Model, dataset: Dataset, thumbnails: np.ndarray, groups: np.ndarray, data: str
) -> tuple[np.ndarray, list[str]]:
    """(N,) bool: the scans of every group that `model` has learnt from; and a sentence on ids in doubt."""
    unchosen = dataset.left_out + _in_its_sequence(model, dataset, data)
    known = find_known_patients(model.known, dataset, thumbnails, groups, unchosen)
    return known.barred, explain_shared_ids(known.by_id_alone)


def _in_its_sequence(model: Model, dataset: Dataset, data: str) -> list[Scan]:
    """The same patients in the MRI sequence that the model learnt from, if that is another one."""
    if model.modality and dataset.modality not in ("", model.modality):
        with contextlib.suppress(InputError):  # the data need not have it
            return load_dataset(data, modality=model.modality, target=None).scans
    return []
