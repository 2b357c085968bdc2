"""What all pipelines share: options, cross-validation, metrics, the report and saved models."""

from scratchnet.study.command import main
from scratchnet.study.errors import run_command
from scratchnet.study.exhibits import Curves, Exhibit, Pictures, Table
from scratchnet.study.model import Model, Prediction, load_model
from scratchnet.study.pipeline import Answers, Cell, Paper, Pipeline, Settings
from scratchnet.study.training import State, Training, join_states, part_of

__all__ = [
    "Answers",
    "Cell",
    "Curves",
    "Exhibit",
    "Model",
    "Paper",
    "Pictures",
    "Pipeline",
    "Prediction",
    "Settings",
    "State",
    "Table",
    "Training",
    "join_states",
    "load_model",
    "main",
    "part_of",
    "run_command",
]
