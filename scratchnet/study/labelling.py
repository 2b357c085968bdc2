"""--predict: label new scans with a saved model."""

from dataclasses import asdict
from typing import Any

from scratchnet.data import find_scans, mask_files
from scratchnet.study import console, report
from scratchnet.study.model import restore
from scratchnet.study.options import Options
from scratchnet.study.outputs import (
    check_folder,
    claim_folder,
    csv_text,
    dataset_digest,
    predictions_csv,
    write_files,
)
from scratchnet.study.pipeline import Pipeline
from scratchnet.study.results import slice_column


def label(kind: type[Pipeline], options: Options) -> None:
    model = restore(str(options.model), options.device, running=kind)
    run = {"pipeline": model.pipeline.name, "task": "predict", "model": model.digest()}
    check_folder(options.out, run)
    dataset = find_scans(options.predict or [], modality=options.selection.get("modality", model.modality))
    console.print_skipped(dataset)
    prediction = model.predict_scans(dataset.scans, progress=True)
    folder = claim_folder(options.out, run | {"data": dataset_digest(dataset, prediction.fingerprints)})
    console.print_predictions(prediction)

    synthetic = ["model trained on synthetic scans"] * model.trained_on["synthetic"]
    notes = [
        "; ".join(synthetic + ["seen in training"] * seen + [note] * bool(note))
        for seen, note in zip(prediction.seen_in_training.tolist(), prediction.notes, strict=True)
    ]
    before = {"file": prediction.files, "note": notes}
    files: dict[str, Any] = {
        "report.html": report.prediction_page(dataset, prediction, model),
        "predictions.csv": predictions_csv(
            before, prediction.probabilities, model.classes, slice_column(dataset.scans)
        ),
    }
    if verdicts := [asdict(verdict) for verdict in prediction.verdicts]:
        files["patients.csv"] = csv_text({name: [row[name] for row in verdicts] for name in verdicts[0]})
    masks = {} if prediction.masks is None else mask_files(dataset.scans, prediction.masks)
    write_files(folder, files | {f"masks/{name}": write for name, write in masks.items()})
    if synthetic:
        print("This model was trained on synthetic scans: its answers for real ones mean nothing.")
    console.print_written([*files, *["masks/"] * bool(masks)], folder)
