"""The data of a training run. What is wrong without looking at a pixel is refused here, at once."""

from pathlib import Path
from typing import Any

import numpy as np

from scratchnet.data import Dataset, InputError, load_dataset
from scratchnet.data.targets import without_bare_scans
from scratchnet.study.external import match_classes
from scratchnet.study.options import Options
from scratchnet.study.pipeline import Pipeline
from scratchnet.study.shipped import example_scripts, shipped_pipeline


def load_training_data(kind: type[Pipeline], options: Options) -> Dataset:
    trains_segmenter = kind.learns_from_masks and not options.segmenter
    dataset = load_dataset(options.data, **options.selection)
    if not dataset.classes:
        if not trains_segmenter:
            raise InputError(
                f"{options.data}: has no labels in class folders, index.csv, name_mapping.csv or data.csv."
                " With masks, --target presence makes them"
            )
        # Empty slices teach a segmenter too.
        every_slice: dict[str, Any] = options.selection | {"target": None}
        dataset = without_bare_scans(load_dataset(options.data, **every_slice))
    if trains_segmenter:
        _require_masks(dataset, options.data, kind.name)
    if len(dataset.classes) == 1:
        raise _one_class(dataset, options.data)
    if options.protocol.split == "given":  # which needs no groups, so it can be tried out now
        options.protocol.assign(dataset, groups=np.arange(len(dataset)))
    return dataset


def load_external(dataset: Dataset, options: Options) -> Dataset | None:
    """The data of --external, in the MRI sequence that was read of `dataset`."""
    if not options.external:
        return None
    selection: dict[str, Any] = options.selection | (
        {"modality": dataset.modality} if dataset.modality else {}
    )
    other = load_dataset(options.external, **selection)
    match_classes(other, dataset.classes)
    return other


def _require_masks(dataset: Dataset, data: str, pipeline: str) -> None:
    if bare := next((scan for scan in dataset.scans if not scan.has_mask), None):
        others = (shipped_pipeline(name) for name in example_scripts())
        names = ", ".join(other.name for other in others if other and not other.learns_from_masks)
        raise InputError(
            f"{data}: {bare.file} has no tumour mask. {pipeline} needs one for every scan,"
            f" or --segmenter MODEL. These pipelines need no masks: {names}"
        )


def _one_class(dataset: Dataset, data: str) -> InputError:
    only, first = dataset.classes[0], dataset.scans[0]
    nested = first.file.startswith(f"{only}/{first.patient}/")  # as when an archive unpacks to one folder
    advice = f". If its folders are the classes, give --data {Path(data, only)}" if nested else ""
    return InputError(f"{data}: holds one class, '{only}'; two or more are needed{advice}")
