"""Evaluating a method on MRI slices, so that its score holds for new patients.

pipeline.py           what a method implements; the six in examples/ all do
evaluate.py           one evaluation: load, group, split, cross-validate, score
model.py              the saved model, and inference on new slices
cli.py                the command line: options in, printed scores and files out
metrics.py, overlap.py, calibration.py      the scores, as plain functions
leakage/              what keeps test patients out of training
segmentation/         training and running the UNets, and cleaning their masks
report/               what a run prints and writes
"""

from scratchnet.study.calibration import fit_temperature
from scratchnet.study.cli import main
from scratchnet.study.model import Model, Prediction, load_model
from scratchnet.study.pipeline import Curves, Images, Output, Paper, Pipeline, Table, Training, Variant

__all__ = [
    "Curves",
    "Images",
    "Model",
    "Output",
    "Paper",
    "Pipeline",
    "Prediction",
    "Table",
    "Training",
    "Variant",
    "fit_temperature",
    "load_model",
    "main",
]
