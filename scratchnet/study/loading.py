"""The data of a training run. What is wrong without looking at a pixel is refused here, at once."""

import itertools
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from scratchnet.data import Dataset, InputError, Scan, load_dataset
from scratchnet.data.targets import choose_slices, without_bare_scans
from scratchnet.study.external import match_classes
from scratchnet.study.options import COLUMNS, Options
from scratchnet.study.pipeline import Pipeline
from scratchnet.study.shipped import example_scripts, shipped_pipeline
from scratchnet.study.training import NO_CLASS, class_indices
from scratchnet.study.wording import count


def load_training_data(kind: type[Pipeline], options: Options) -> Dataset:
    trains_segmenter = kind.learns_from_masks and not options.segmenter
    dataset = _load(kind, options.data, options.selection)
    if not dataset.classes and not trains_segmenter:
        raise InputError(
            f"{options.data}: has no labels in class folders, index.csv, name_mapping.csv or data.csv."
            " With masks, --target presence makes them"
        )
    if trains_segmenter:
        _require_masks(dataset, options.data, kind.name)
    if len(dataset.classes) == 1:
        raise _one_class(dataset, options.data)
    if options.protocol.split == "given":  # which needs no groups, so it can be tried out now
        options.protocol.assign(dataset, groups=np.arange(len(dataset)))
    return dataset


def load_external(kind: type[Pipeline], dataset: Dataset, options: Options) -> Dataset | None:
    """The data of --external, in the MRI sequence that was read of `dataset`."""
    if not options.external:
        return None
    sequence = {"modality": dataset.modality} if dataset.modality else {}
    selection = {name: value for name, value in options.selection.items() if name not in COLUMNS}  # of --data
    other = _load(kind, options.external, selection | sequence)
    match_classes(other, dataset.classes)
    return other


def _load(kind: type[Pipeline], data: str, selection: dict[str, Any]) -> Dataset:
    """A segmenter gets whole volumes: a new patient's slices do not come sorted into ill and healthy."""
    if not kind.segments():
        return load_dataset(data, **selection)
    every_slice: dict[str, Any] = selection | {"target": None, "slices_per_patient": None}
    whole = without_bare_scans(load_dataset(data, **every_slice))
    if selection.get("target") == "presence":
        return choose_slices(whole, "presence", None)
    if not whole.classes:
        return whole
    classified = set(choose_slices(whole, "label", None).scans)
    if len(classified) == len(whole):
        return whole
    note = (
        f"{count(len(whole) - len(classified), 'slice')} without a label, or without their patient's tumour,"
        " count for the masks alone."
    )
    scans = [scan if scan in classified else replace(scan, label="") for scan in whole.scans]
    return replace(whole, scans=scans, notes=[*whole.notes, note])


def training_slices(kind: type[Pipeline], dataset: Dataset, options: Options) -> np.ndarray:
    """(N,) bool: the slices that may be trained on. A test takes all that are in `dataset`.

    Under --slices-per-patient, a patient's slices that count for the masks alone get half of the places.
    """
    most = options.selection.get("slices_per_patient") if kind.segments() else None
    has_class = class_indices(dataset) != NO_CLASS
    classified = list(itertools.compress(dataset.scans, has_class))
    trains_segmenter = kind.learns_from_masks and not options.segmenter
    others = list(itertools.compress(dataset.scans, ~has_class)) if trains_segmenter else []

    def thinned(scans: list[Scan], most: int) -> list[Scan]:
        return choose_slices(replace(dataset, scans=scans), None, most).scans if scans and most else []

    chosen = classified + others
    if most:
        both = {scan.patient for scan in others} - {""}
        chosen = thinned(others, most // 2)
        chosen += thinned([scan for scan in classified if scan.patient in both], most - most // 2)
        chosen += thinned([scan for scan in classified if scan.patient not in both], most)
    kept = set(chosen)
    return np.array([scan in kept for scan in dataset.scans])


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
