"""A training run: read, group, split, cross-validate, keep a model, and write it all down."""

import functools
import time
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from scratchnet.data import Dataset, InputError, find_groups, load_dataset
from scratchnet.study import console
from scratchnet.study.experiment import ALL_SCANS, Experiment, cross_validate
from scratchnet.study.external import match_classes, prepare_external
from scratchnet.study.findings import Findings
from scratchnet.study.model import Model
from scratchnet.study.options import Options
from scratchnet.study.outputs import CHECKPOINTS, check_folder, claim_folder, dataset_digest, write_files
from scratchnet.study.pipeline import Pipeline
from scratchnet.study.reading import Described, describe_scans
from scratchnet.study.reuse import open_reused, require_masks, seen_before
from scratchnet.study.sketches import sketch
from scratchnet.study.training import Map, Training
from scratchnet.study.workers import open_workers


def study(kind: type[Pipeline], options: Options) -> None:
    reused = open_reused(kind, options)
    if reused:
        brought = {name: reused.pipeline.settings[name] for name in kind.segmenter_settings}
        options = replace(options, settings=options.settings | brought)
    run = {"pipeline": kind.name, "task": "train", "settings": options.settings, **asdict(options.protocol)}
    run |= {"segmenter": None, "init": None, "compare": options.compare}
    if reused:
        run["segmenter" if options.segmenter else "init"] = reused.digest()
    check_folder(options.out, run)
    with open_workers(options.jobs, options.cluster) as spread:
        _study(kind, options, run, reused, spread)


def _study(
    kind: type[Pipeline], options: Options, run: dict[str, Any], reused: Model | None, spread: Map
) -> None:
    protocol, new_pipeline = options.protocol, functools.partial(kind, options.settings, options.device)
    dataset, other = _load(kind, options)
    if options.preset == "paper":
        _print_estimate(new_pipeline(), dataset, options, reused)
    print("Reading and describing the scans at {size} x {size} pixels.".format(**options.settings))
    described = _describe(new_pipeline(), dataset, options, progress=True)

    groups = find_groups(described.thumbnails, dataset.patients, protocol.folds, protocol.seed)
    barred = seen_before(reused, described.thumbnails, groups.index) if reused else None
    fold = protocol.assign(dataset, groups.index, barred)
    to_run = protocol.to_run(fold)

    run = run | {"data": dataset_digest(dataset, described.fingerprints()), "external": None}
    external = None
    if other:
        seen = _with_inherited(sketch(described.thumbnails), reused and reused.sketches)
        external = prepare_external(other, dataset.classes, new_pipeline(), seen, protocol.seed)
        run["external"] = dataset_digest(other, external.inputs)
    folder = claim_folder(options.out, run)

    everything = _training(dataset, described, groups.index, options, reused)
    fits_here = options.cluster is None or len(to_run) <= 1  # a cluster's workers cannot reach the folder
    everything = replace(everything, map=spread, folder=folder / CHECKPOINTS if fits_here else None)
    kept = to_run[0] if kind.trains_network and to_run else ALL_SCANS
    experiment = Experiment(new_pipeline, everything, fold, to_run, kept, options.compare)
    explanation = protocol.explain(dataset, groups, fold, barred) if to_run else []
    for sentence in explanation:
        print(sentence, flush=True)
    outcome = cross_validate(experiment)

    model = _keep(new_pipeline().load_state_dict(outcome.state), dataset, described, experiment, reused)
    files = Findings(dataset, groups, experiment, outcome, model, external, options, explanation).files()
    write_files(folder, {"model.npz": model.save, **files})
    console.print_written([*files, "model.npz"], folder)


def _keep(
    pipeline: Pipeline, dataset: Dataset, described: Described, experiment: Experiment, reused: Model | None
) -> Model:
    """The fitted pipeline, with a record of every scan that it has learnt from, even at second hand."""
    learnt = experiment.fold != experiment.kept
    synthetic_segmenter = reused and experiment.everything.segmenter and reused.trained_on["synthetic"]
    trained_on = {
        "data": dataset.name,
        "modality": dataset.modality,
        "scans": int(learnt.sum()),
        "groups": len(np.unique(experiment.everything.groups[learnt])),
        "synthetic": bool(dataset.synthetic or synthetic_segmenter),
    }
    fingerprints = _with_inherited(described.fingerprints()[learnt], reused and reused.fingerprints)
    sketches = _with_inherited(sketch(described.thumbnails[learnt]), reused and reused.sketches)
    return Model(pipeline, dataset.classes, trained_on, fingerprints, sketches)


def _with_inherited(own: np.ndarray, inherited: Any) -> np.ndarray:
    return np.unique(own if inherited is None else np.concatenate([own, inherited]), axis=0)


def _load(kind: type[Pipeline], options: Options) -> tuple[Dataset, Dataset | None]:
    """The data, and that of --external. What is wrong without looking at a pixel is refused here."""
    load = functools.partial(load_dataset, **options.selection)
    dataset = load(options.data)
    require_masks(kind, dataset, options)
    if not dataset.classes:
        if options.segmenter or not kind.learns_from_masks:
            raise InputError(f"{options.data}: has no labels. With masks, --target presence makes them")
        dataset = load(options.data, target=None)  # empty slices teach too
    if len(dataset.classes) == 1:
        only, first = dataset.classes[0], dataset.scans[0]
        nested = first.file.startswith(f"{only}/{first.patient}/")  # as when an archive unpacks to one folder
        advice = f". If its folders are the classes, give --data {Path(options.data, only)}" if nested else ""
        raise InputError(f"{options.data}: holds one class, '{only}'; two or more are needed{advice}")
    if options.protocol.split == "given":
        options.protocol.assign(dataset, np.arange(len(dataset)))
    modality = options.selection.get("modality", dataset.modality or "flair")
    other = load(options.external, modality=modality) if options.external else None
    if other:
        match_classes(other, dataset.classes)
    if dataset.synthetic:
        print(f"These scans are synthetic. For real ones, run: scratchnet {kind.name} --data FOLDER")
    console.print_dataset(dataset)
    return dataset, other


def _describe(pipeline: Pipeline, dataset: Dataset, options: Options, progress: bool = False) -> Described:
    masks = pipeline.learns_from_masks and not options.segmenter
    return describe_scans(pipeline, dataset.scans, progress, masks)


def _training(
    dataset: Dataset, described: Described, groups: np.ndarray, options: Options, reused: Model | None
) -> Training:
    return Training(
        described.inputs,
        dataset.labels,
        groups,
        described.masks,
        tuple(dataset.classes),
        options.protocol.seed,
        segmenter=reused.pipeline if reused and options.segmenter else None,
        init=reused.pipeline if reused and options.init else None,
    )


def _print_estimate(pipeline: Pipeline, dataset: Dataset, options: Options, reused: Model | None) -> None:
    """From a trial on about 16 scans."""
    rows = np.arange(0, len(dataset), len(dataset) // 16 + 1)
    few = replace(dataset, scans=[dataset.scans[row] for row in rows])
    _describe(pipeline, few, options)  # compiles
    start = time.perf_counter()
    described = _describe(pipeline, few, options)
    seconds = (time.perf_counter() - start) * len(dataset) / len(few) + 1

    sample = _training(few, described, rows, options, reused)
    sample = replace(sample, labels=dataset.labels[rows], classes=tuple(dataset.classes))
    fits, share = options.protocol.workload()
    seconds += fits * pipeline.seconds_to_fit(sample, round(share * len(dataset)))
    print(f"Estimated time: {console.duration(seconds)}.", flush=True)
