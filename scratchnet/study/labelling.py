"""--predict: label new scans with a saved model."""

from typing import Any

import numpy as np

from scratchnet.data import find_scans, mask_files
from scratchnet.study import console, report
from scratchnet.study.model import restore
from scratchnet.study.options import Options
from scratchnet.study.outputs import (
    NOTICE,
    check_folder,
    claim_folder,
    csv_text,
    dataset_digest,
    predictions_csv,
    write_files,
)
from scratchnet.study.pipeline import Pipeline
from scratchnet.study.prediction import Prediction
from scratchnet.study.results import slice_column
from scratchnet.study.stacks import stack_of
from scratchnet.study.verdicts import verdict_columns


def label(kind: type[Pipeline], options: Options) -> None:
    model = restore(str(options.model), options.device, running=kind)
    run = {"pipeline": model.pipeline.name, "task": "predict", "model": model.digest()}
    check_folder(options.out, run)
    modality, column = options.selection.get("modality"), options.selection.get("patient_column")
    dataset = find_scans(options.predict or [], modality=modality or model.modality, patient_column=column)
    console.print_skipped(dataset)
    prediction = model.predict_scans(dataset.scans, modality, progress=True)
    folder = claim_folder(options.out, run | {"data": dataset_digest(dataset, prediction.fingerprints)})
    console.print_predictions(prediction)

    synthetic = ["model trained on synthetic scans"] * model.trained_on["synthetic"]
    uncalibrated = ["probabilities not calibrated"] * bool(model.classes and not model.safeguards.calibration)
    notes = [
        "; ".join(synthetic + uncalibrated + ["seen in training"] * seen + [note] * bool(note))
        for seen, note in zip(prediction.seen_in_training.tolist(), prediction.notes, strict=True)
    ]
    before = {"file": prediction.files, "note": notes}
    after = slice_column(dataset.scans) | _area_columns(prediction) | _notice(len(dataset))
    files: dict[str, Any] = {
        "report.html": report.prediction_page(dataset, prediction, model),
        "predictions.csv": predictions_csv(
            before, prediction.labels, prediction.probabilities, model.classes, after
        ),
    }
    files["index.csv"] = dataset.index_csv()
    if verdicts := prediction.verdicts:
        files["patients.csv"] = csv_text(verdict_columns(verdicts) | _notice(len(verdicts)))
    masks = {} if prediction.masks is None else mask_files(dataset.scans, prediction.masks)
    write_files(folder, files | {f"masks/{name}": write for name, write in masks.items()})
    if synthetic:
        print("This model was trained on synthetic scans: its answers for real ones mean nothing.")
    if masks and len(dataset) > 1 and not any(map(stack_of, dataset.scans)):
        print(
            "Each mask was cleaned alone. If these are a stack, list their patient and slice in an index.csv."
        )
    if uncalibrated:
        print("This model's probabilities are not calibrated: they do not say how often it is right.")
    console.print_written([*files, *["masks/"] * bool(masks)], folder)


def _area_columns(prediction: Prediction) -> dict[str, Any]:
    areas = {"area_pixels": prediction.area_pixels, "area_mm2": prediction.area_mm2}
    return {name: a.round(2).tolist() for name, a in areas.items() if a is not None and not np.isnan(a).all()}


def _notice(rows: int) -> dict[str, Any]:
    """A column, and no line above the header, which would trip the programs that read the table."""
    return {"notice": [NOTICE] * rows}
