"""What all pipelines share: options, cross-validation, metrics, the report and saved models."""

from scratchnet.study.answers import Answers
from scratchnet.study.calibration import fit_temperature
from scratchnet.study.command import main
from scratchnet.study.errors import run_command
from scratchnet.study.exhibits import Curves, Exhibit, Pictures, Table
from scratchnet.study.model import Model, load_model
from scratchnet.study.options import Parser, checked, whole_from
from scratchnet.study.pipeline import Cell, Paper, Pipeline, Settings
from scratchnet.study.prediction import Prediction
from scratchnet.study.training import State, Training, join_states, part_of

__all__ = [
    "Answers",
    "Cell",
    "Curves",
    "Exhibit",
    "Model",
    "Paper",
    "Parser",
    "Pictures",
    "Pipeline",
    "Prediction",
    "Settings",
    "State",
    "Table",
    "Training",
    "checked",
    "fit_temperature",
    "join_states",
    "load_model",
    "main",
    "part_of",
    "run_command",
    "whole_from",
]
