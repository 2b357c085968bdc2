"""The data of a training run. What is wrong without looking at a pixel is refused here, at once."""

import itertools
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from scratchnet.data import Dataset, InputError, Scan, load_dataset
from scratchnet.data.selection import choose_slices, without_bare_scans
from scratchnet.study.external import match_classes
from scratchnet.study.options import COLUMNS, Options
from scratchnet.study.pipeline import Pipeline
from scratchnet.study.shipped import example_scripts, shipped_pipeline
from scratchnet.study.training import NO_CLASS, class_indices
from scratchnet.study.wording import count


def trains_segmenter(kind: type[Pipeline], options: Options) -> bool:
    return kind.learns_from_masks and not options.segmenter


def load_training_data(kind: type[Pipeline], options: Options) -> Dataset:
    dataset = _load(kind, options.data, options.selection)
    if not dataset.classes and not trains_segmenter(kind, options):
        raise InputError(
            f"{options.data}: has no labels in class folders, index.csv, name_mapping.csv or data.csv."
            " With masks, --target presence makes them"
        )
    if trains_segmenter(kind, options):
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
    """(N,) bool: the slices that may be trained on. A test takes all that are in `dataset`."""
    usable = (class_indices(dataset) != NO_CLASS) | trains_segmenter(kind, options)
    most = options.selection.get("slices_per_patient")
    if not (most and kind.segments()):  # any other pipeline's data set has been thinned already
        return usable
    patients = defaultdict(list)
    for scan in itertools.compress(dataset.scans, usable):
        patients[scan.patient].append(scan)
    chosen = set(patients.pop("", []))
    if not patients:
        raise InputError(f"{dataset.name}: --slices-per-patient needs patient ids, and these scans have none")

    def spread(scans: list[Scan], count: int) -> list[Scan]:
        return choose_slices(Dataset("", scans), None, count).scans if scans and count else []

    for scans in patients.values():  # slices with a class and slices without share a patient's places
        classified = [scan for scan in scans if scan.label]
        others = spread([scan for scan in scans if not scan.label], most // 2 if classified else most)
        chosen.update(others, spread(classified, most - len(others)))
    return np.array([scan in chosen for scan in dataset.scans])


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
