"""--segmenter and --init: a model from an earlier run, whose patients must never be scored again."""

import numpy as np

from scratchnet.data import Dataset, InputError
from scratchnet.study.model import Model, restore
from scratchnet.study.options import Options
from scratchnet.study.pipeline import Pipeline
from scratchnet.study.shipped import example_scripts, shipped_pipeline
from scratchnet.study.sketches import recognise


def open_reused(kind: type[Pipeline], options: Options) -> Model | None:
    path = options.segmenter or options.init
    if path is None:
        return None
    model = restore(path, options.device, running=kind)
    if model.pipeline.name != kind.name:
        raise InputError(f"{path}: is a model of {model.pipeline.name}; {kind.name} needs one of its own")
    return model


def require_masks(kind: type[Pipeline], dataset: Dataset, options: Options) -> None:
    bare = [scan.file for scan in dataset.scans if not scan.has_mask]
    if not kind.learns_from_masks or options.segmenter or not bare:
        return
    others = (shipped_pipeline(name) for name in example_scripts())
    names = ", ".join(other.name for other in others if other and not other.learns_from_masks)
    raise InputError(
        f"{options.data}: {bare[0]} has no tumour mask. {kind.name} needs one for every scan,"
        f" or --segmenter MODEL. These pipelines need no masks: {names}"
    )


def seen_before(model: Model, thumbnails: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """(N,) bool: the scans of every group in which `model` has learnt from some scan."""
    return np.isin(groups, groups[recognise(thumbnails, model.sketches)])
