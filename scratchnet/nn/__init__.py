"""Layers, losses and training. The guides are docs/layers.md and docs/training.md."""

from scratchnet.nn import init
from scratchnet.nn.checkpoint import load_checkpoint, save_checkpoint
from scratchnet.nn.dataset import Examples
from scratchnet.nn.grad_cam import grad_cam
from scratchnet.nn.history import History
from scratchnet.nn.inference import predict
from scratchnet.nn.inspection import draw_graph, summary
from scratchnet.nn.layers import (
    GRU,
    AvgPool2d,
    BatchNorm,
    ClassCapsules,
    Conv2d,
    ConvTranspose2d,
    Dropout,
    Flatten,
    GlobalAvgPool2d,
    GlobalMaxPool2d,
    Identity,
    LeakyReLU,
    Linear,
    LocalResponseNorm,
    MaxPool2d,
    PrimaryCapsules,
    ReLU,
    Sigmoid,
    Softmax,
    Tanh,
    Upsample,
)
from scratchnet.nn.losses import (
    binary_cross_entropy,
    binary_cross_entropy_with_logits,
    cross_entropy,
    dice_loss,
    margin_loss,
    mse_loss,
)
from scratchnet.nn.module import Buffer, Module, Parameter, Sequential
from scratchnet.nn.scse import SCSE
from scratchnet.nn.training import DivergedError, fit, train_step

BatchNorm1d = BatchNorm2d = BatchNorm  # PyTorch's names

__all__ = [
    "GRU",
    "SCSE",
    "AvgPool2d",
    "BatchNorm",
    "BatchNorm1d",
    "BatchNorm2d",
    "Buffer",
    "ClassCapsules",
    "Conv2d",
    "ConvTranspose2d",
    "DivergedError",
    "Dropout",
    "Examples",
    "Flatten",
    "GlobalAvgPool2d",
    "GlobalMaxPool2d",
    "History",
    "Identity",
    "LeakyReLU",
    "Linear",
    "LocalResponseNorm",
    "MaxPool2d",
    "Module",
    "Parameter",
    "PrimaryCapsules",
    "ReLU",
    "Sequential",
    "Sigmoid",
    "Softmax",
    "Tanh",
    "Upsample",
    "binary_cross_entropy",
    "binary_cross_entropy_with_logits",
    "cross_entropy",
    "dice_loss",
    "draw_graph",
    "fit",
    "grad_cam",
    "init",
    "load_checkpoint",
    "margin_loss",
    "mse_loss",
    "predict",
    "save_checkpoint",
    "summary",
    "train_step",
]
