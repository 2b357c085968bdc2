"""A training run: read, group, split, cross-validate, keep a model, and write it all down."""

import functools
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from scratchnet.data import Dataset, Groups, InputError
from scratchnet.data.groups import group_scans
from scratchnet.study import console
from scratchnet.study.clock import Stopwatch
from scratchnet.study.experiment import ALL_SCANS, Experiment, Outcome, cross_validate
from scratchnet.study.external import External, prepare_external
from scratchnet.study.findings import Findings
from scratchnet.study.image_checks import fit_limits
from scratchnet.study.loading import load_external, load_training_data, training_slices, trains_segmenter
from scratchnet.study.model import Model
from scratchnet.study.options import Options
from scratchnet.study.outputs import (
    CHECKPOINTS,
    check_folder,
    claim_folder,
    dataset_digest,
    digest,
    freeing_on_failure,
    write_files,
)
from scratchnet.study.pipeline import Pipeline
from scratchnet.study.reading import Described, describe_scans
from scratchnet.study.reuse import open_reused, seen_before, with_its_settings
from scratchnet.study.shortcut import prepare_control
from scratchnet.study.training import Map, Training, class_indices
from scratchnet.study.training_record import TrainingRecord
from scratchnet.study.wording import duration
from scratchnet.study.workers import open_workers


def study(kind: type[Pipeline], options: Options) -> None:
    reused = open_reused(kind, options)
    planned = Study(kind, with_its_settings(reused, options) if reused else options, reused)
    check_folder(options.out, planned.identity())  # before any long wait
    with open_workers(options.jobs, options.cluster) as spread:
        planned.run(spread)


@dataclass(frozen=True)
class Study:
    kind: type[Pipeline]
    options: Options
    reused: Model | None  # of --segmenter or --init

    def run(self, spread: Map) -> None:
        options, protocol = self.options, self.options.protocol
        dataset = load_training_data(self.kind, options)
        trains = training_slices(self.kind, dataset, options)
        other = load_external(self.kind, dataset, options)
        console.print_dataset(dataset, self.kind.name)
        if options.preset == "paper":
            print(f"Estimated time: {duration(self.estimate_seconds(dataset, trains))}.", flush=True)

        print("Reading and describing the scans at {size} x {size} pixels.".format(**options.settings))
        watch = Stopwatch()
        described, reading = self.describe(dataset, trains, progress=True), watch.read()
        groups = group_scans(dataset.scans, described.thumbnails, protocol.folds, protocol.seed)
        fold, seen, explanation = self.split(dataset, described, groups)
        external = None
        if other:
            known = TrainingRecord.of(described.thumbnails, dataset.patients, self.known_before)
            external = prepare_external(other, dataset, self.new_pipeline(), known, protocol.seed)

        folder = claim_folder(
            options.out, self.identity() | _digests(dataset, trains, described, other, external)
        )
        for sentence in explanation:
            print(sentence, flush=True)
        everything = replace(self.training(dataset, described, groups.index), map=spread, seen=seen)
        experiment = self.experiment(everything, trains, fold, folder)
        self.describe_for_test(dataset, described, experiment.tested[~trains[experiment.tested]])
        control = None
        if self.kind.trains_network:  # the others are done in the time that the control would take
            tested = experiment.classified
            control = prepare_control(self.new_pipeline(), dataset, described.thumbnails, tested)
        with freeing_on_failure(folder):
            outcome = cross_validate(replace(experiment, blanked=control.inputs if control else None))

        model = self.model(outcome, dataset, described, experiment)
        files = Findings(
            dataset=dataset,
            described=described,
            groups=groups,
            experiment=experiment,
            outcome=outcome,
            model=model,
            external=external,
            control=control,
            options=options,
            explanation=explanation,
            reading=reading,
        ).files()
        files["index.csv"] = dataset.index_csv()
        write_files(folder, {"model.npz": model.save, **files})
        console.print_written([*files, "model.npz"], folder)

    def identity(self) -> dict[str, Any]:
        """What tells this run from another, but for its data."""
        options, reused = self.options, self.reused and self.reused.digest()
        return {
            "pipeline": self.kind.name,
            "task": "train",
            "settings": options.settings,
            **asdict(options.protocol),
            "segmenter": reused if options.segmenter else None,
            "init": reused if options.init else None,
            "compare": options.compare,
        }

    @property
    def new_pipeline(self) -> Callable[[], Pipeline]:
        """Workers are sent this, and nothing else of the study."""
        return functools.partial(self.kind, self.options.settings, self.options.device)

    @property
    def known_before(self) -> TrainingRecord | None:
        return self.reused.known if self.reused else None

    def describe(
        self, dataset: Dataset, trains: np.ndarray | None = None, progress: bool = False
    ) -> Described:
        masks = trains_segmenter(self.kind, self.options)
        return describe_scans(self.new_pipeline(), dataset.scans, progress, masks, wanted=trains)

    def describe_for_test(self, dataset: Dataset, described: Described, rows: np.ndarray) -> None:
        """Fill in the slices that are only tested. Other folds' would only have wasted memory."""
        if len(rows):
            more = describe_scans(self.new_pipeline(), [dataset.scans[row] for row in rows], progress=True)
            described.inputs[rows], described.frames[rows] = more.inputs, more.frames

    def split(
        self, dataset: Dataset, described: Described, groups: Groups
    ) -> tuple[np.ndarray, np.ndarray | None, list[str]]:
        """The fold that tests each scan, the scans that the reused model bars, and sentences on both."""
        protocol, barred, doubts = self.options.protocol, None, list[str]()
        if self.reused:
            data = self.options.data
            barred, doubts = seen_before(self.reused, dataset, described.thumbnails, groups.index, data)
        try:
            fold = protocol.assign(dataset, groups.index, barred)
        except InputError as error:
            raise InputError(". ".join([str(error), *doubts])) from None
        return fold, barred, protocol.explain(dataset, groups, fold, barred) + doubts if fold.any() else []

    def training(self, dataset: Dataset, described: Described, groups: np.ndarray) -> Training:
        given = self.reused.pipeline if self.reused else None
        return Training(
            described.inputs,
            class_indices(dataset),
            groups,
            described.masks,
            tuple(dataset.classes),
            self.options.protocol.seed,
            segmenter=given if self.options.segmenter else None,
            init=given if self.options.init else None,
        )

    def experiment(
        self, everything: Training, trains: np.ndarray, fold: np.ndarray, folder: Path
    ) -> Experiment:
        to_run = self.options.protocol.to_run(fold)
        if self.options.cluster is None or len(to_run) <= 1:  # a cluster's workers cannot reach the folder
            everything = replace(everything, folder=folder / CHECKPOINTS)
        kept = to_run[0] if self.kind.trains_network and to_run else ALL_SCANS
        return Experiment(self.new_pipeline, everything, trains, fold, to_run, kept, self.options.compare)

    def model(
        self, outcome: Outcome, dataset: Dataset, described: Described, experiment: Experiment
    ) -> Model:
        """The fitted pipeline, with a record of every scan that it has learnt from, even at second hand."""
        learnt = experiment.learnt(experiment.kept)
        synthetic_segmenter = self.reused and self.options.segmenter and self.reused.trained_on["synthetic"]
        trained_on = {
            "data": dataset.name,
            "modality": dataset.modality or self.options.selection.get("modality", ""),
            "scans": int(learnt.sum()),
            "groups": len(np.unique(experiment.everything.groups[learnt])),
            "synthetic": bool(dataset.synthetic or synthetic_segmenter),
        }
        ids = np.where(self.kind.learns_from_masks, dataset.patients[learnt], "")  # no others are ever reused
        known = TrainingRecord.of(described.thumbnails[learnt], ids, self.known_before)
        pipeline, limits = self.new_pipeline().load_state_dict(outcome.state), None
        safeguards = outcome.safeguards[experiment.kept]
        if not safeguards.distance:
            limits = fit_limits([dataset.scans[row] for row in np.flatnonzero(learnt)], pipeline.preparation)
        return Model(pipeline, safeguards, dataset.classes, trained_on, known, limits)

    def estimate_seconds(self, dataset: Dataset, trains: np.ndarray) -> float:
        """From a trial on about 16 scans."""
        rows = np.flatnonzero(trains)[:: trains.sum() // 16 + 1]
        few = replace(dataset, scans=[dataset.scans[row] for row in rows])
        self.describe(few)  # compiles
        start = time.perf_counter()
        described = self.describe(few)
        reading = (time.perf_counter() - start) * len(dataset) / len(few) + 1

        sample = self.training(few, described, groups=rows)
        sample = replace(sample, labels=class_indices(dataset)[rows], classes=tuple(dataset.classes))
        fits, share = self.options.protocol.workload()
        return reading + fits * self.new_pipeline().seconds_to_fit(sample, round(share * trains.sum()))


def _digests(
    dataset: Dataset,
    trains: np.ndarray,
    described: Described,
    other: Dataset | None,
    external: External | None,
) -> dict[str, str | None]:
    """Checkpoints and results belong to these very scans and masks."""
    return {
        "data": dataset_digest(dataset, described.fingerprints()),
        "training slices": digest(trains),
        "masks": None if described.masks is None else digest(np.packbits(described.masks)),
        "external": dataset_digest(other, external.described.inputs) if other and external else None,
    }
