"""What all pipelines share: options, cross-validation, metrics, the report and saved models."""

from scratchnet.study.command import main
from scratchnet.study.model import Model, Prediction, load_model
from scratchnet.study.pipeline import Paper, Pipeline, Settings, Training

__all__ = ["Model", "Paper", "Pipeline", "Prediction", "Settings", "Training", "load_model", "main"]
