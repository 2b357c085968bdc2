"""An example's whole run, from its command line to its output files."""

import functools
import gc
import hashlib
import sys
import time
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from scratchnet.data import Dataset, InputError, find_groups, find_scans, leaked_groups, load_dataset
from scratchnet.kernels import CudaUnavailableError, announce_compiling, require_device
from scratchnet.study import console, report
from scratchnet.study.experiment import Results, cross_validate
from scratchnet.study.model import Model, restore, versions
from scratchnet.study.options import Options, parse_options
from scratchnet.study.outputs import check_folder, claim_folder, json_text, predictions_csv, write_files
from scratchnet.study.pipeline import Pipeline, Training
from scratchnet.study.reading import describe_scans

NOTICE = "For study, not diagnosis."


def main(pipeline: type[Pipeline], arguments: Sequence[str] | None = None) -> int:
    """Run `pipeline` as the command line says. Returns the exit status: 2 for bad input, after one line."""
    console.prepare()
    gc.freeze()  # the collector need not search the imported libraries again, now or at exit
    try:
        options = parse_options(pipeline, arguments)
        require_device(options.device)
        announce_compiling()
        (_predict if options.predict else _study)(pipeline, options)
    except (InputError, OSError, MemoryError, CudaUnavailableError) as error:
        print("error:", *(str(error) or "out of memory").splitlines(), file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("Interrupted. Earlier results are untouched.", file=sys.stderr)
        return 130
    return 0


def _study(kind: type[Pipeline], options: Options) -> None:
    """Read, group, split, cross-validate, refit on everything, and write it all down."""
    protocol, new_pipeline = options.protocol, functools.partial(kind, options.settings, options.device)
    run = {"pipeline": kind.name, "task": "train", "settings": options.settings, **asdict(protocol)}
    check_folder(options.out, run)
    dataset = _load(options, kind.name)
    if options.preset == "paper":
        _print_estimate(new_pipeline(), dataset)

    print("Reading and describing the scans at {size} x {size} pixels.".format(**options.settings))
    described = describe_scans(new_pipeline(), dataset.scans, progress=True)
    groups = find_groups(described.thumbnails, dataset.patients, protocol.folds, protocol.seed)
    fold = protocol.assign(dataset, groups.index)
    fingerprints = described.fingerprints()
    folder = claim_folder(options.out, run | {"data": _digest(dataset, fingerprints)})

    everything = Training(described.inputs, dataset.labels, groups.index)
    trained_on = {
        "data": dataset.name,
        "scans": len(dataset),
        "groups": len(groups),
        "synthetic": dataset.synthetic,
    }
    files: dict[str, Any] = {}
    if protocol.fold != "none":
        explanation = protocol.explain(dataset, groups, fold)
        print(*explanation, sep="\n")
        tested, probabilities = cross_validate(new_pipeline, everything, fold, protocol.to_run(fold))
        results = Results(dataset, groups, fold, tested, probabilities)
        files = _evaluate(results, new_pipeline(), options, explanation)
    model = Model(new_pipeline().fit(everything), dataset.classes, trained_on, np.unique(fingerprints))
    write_files(folder, {"model.npz": model.save, **files})
    print(f"Wrote {', '.join([*files, 'model.npz'])} to {folder}\n{NOTICE}")


def _load(options: Options, name: str) -> Dataset:
    dataset = load_dataset(options.data)
    if len(dataset.classes) < 2:
        only, first = dataset.classes[0], dataset.scans[0]
        nested = first.file.startswith(f"{only}/{first.patient}/")  # as when an archive unpacks to one folder
        advice = f". If its folders are the classes, give --data {Path(options.data, only)}" if nested else ""
        raise InputError(f"{options.data}: holds one class, '{only}'; two or more are needed{advice}")
    if options.protocol.split == "given":  # needs no pixels, so its faults can be found at once
        options.protocol.assign(dataset, np.arange(len(dataset)))
    if dataset.synthetic:
        print(f"These scans are synthetic. For real ones, run: scratchnet {name} --data FOLDER")
    console.print_dataset(dataset)
    return dataset


def _print_estimate(pipeline: Pipeline, dataset: Dataset) -> None:
    sample = dataset.scans[:: len(dataset) // 16 + 1]
    describe_scans(pipeline, sample)  # compiles
    start = time.perf_counter()
    describe_scans(pipeline, sample)
    print(f"Estimated time: {(time.perf_counter() - start) * len(dataset) / len(sample) + 1:.0f} s.")


def _evaluate(
    results: Results, pipeline: Pipeline, options: Options, explanation: list[str]
) -> dict[str, str]:
    """Print the scores, and return the text of each file that reports them."""
    dataset, groups, tested = results.dataset, results.groups, results.tested
    metrics = results.metrics(options.protocol.seed) | {
        "synthetic": dataset.synthetic,
        "pipeline": pipeline.name,
        "data": {
            "name": dataset.name,
            "scans": len(dataset),
            "tested": len(tested),
            "groups": len(groups),
            "leaked_groups": len(leaked_groups(groups.index, results.fold)),
            "duplicates": groups.duplicates,
            "skipped_files": len(dataset.skipped),
        },
        "settings": {
            **asdict(options.protocol),
            "folds": int(results.fold.max()),
            "preset": options.preset,
            "device": options.device,
            **options.settings,
        },
        "versions": versions(),
    }
    console.print_scores(metrics, pipeline.paper())
    columns: dict[str, Any] = {
        "file": [dataset.scans[i].file for i in tested],
        "group": groups.names[tested].tolist(),
        "fold": results.fold[tested].tolist(),
        "label": [dataset.scans[i].label for i in tested],
    }
    return {
        "report.html": report.study_page(results, metrics, pipeline.paper(), explanation),
        "predictions.csv": predictions_csv(columns, results.probabilities, dataset.classes),
        "metrics.json": json_text(metrics),
    }


def _predict(kind: type[Pipeline], options: Options) -> None:
    """Label new scans with a saved model."""
    model = restore(str(options.model), options.device, running=kind)
    state = model.pipeline.state_dict()
    run = {"pipeline": model.pipeline.name, "task": "predict"}
    run["model"] = _hash(model.classes, model.pipeline.settings, *(state[key].tobytes() for key in state))
    check_folder(options.out, run)
    dataset = find_scans(options.predict or [])
    console.print_skipped(dataset)
    prediction = model.predict_scans(dataset.scans, progress=True)
    folder = claim_folder(options.out, run | {"data": _digest(dataset, prediction.probabilities)})

    console.print_predictions(prediction)
    synthetic = ["model trained on synthetic scans"] * model.trained_on["synthetic"]
    notes = [
        "; ".join(synthetic + ["seen in training"] * seen) for seen in prediction.seen_in_training.tolist()
    ]
    table = predictions_csv(
        {"file": prediction.files, "note": notes}, prediction.probabilities, model.classes
    )
    files = {"report.html": report.prediction_page(dataset, prediction, model), "predictions.csv": table}
    write_files(folder, files)
    if synthetic:
        print("This model was trained on synthetic scans: its answers for real ones mean nothing.")
    print(f"Wrote {', '.join(files)} to {folder}\n{NOTICE}")


def _digest(dataset: Dataset, contents: np.ndarray) -> str:
    """Tells one data set from another, wherever its folder has been moved."""
    return _hash([(s.file, s.label, s.patient, s.fold) for s in dataset.scans], contents.tobytes())


def _hash(*parts: object) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part if isinstance(part, bytes) else ascii(part).encode())
    return digest.hexdigest()[:16]
