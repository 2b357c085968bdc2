"""Layers, losses and training. The guides are docs/layers.md and docs/training.md."""

from scratchnet.nn import init
from scratchnet.nn.capsules import ClassCapsules, PrimaryCapsules
from scratchnet.nn.checkpoint import load_checkpoint, save_checkpoint
from scratchnet.nn.drawing import draw_graph
from scratchnet.nn.entropies import binary_cross_entropy, binary_cross_entropy_with_logits, cross_entropy
from scratchnet.nn.examples import Examples
from scratchnet.nn.gru import GRU
from scratchnet.nn.history import History
from scratchnet.nn.inference import predict
from scratchnet.nn.layers import BatchNorm, Conv2d, ConvTranspose2d, Linear
from scratchnet.nn.losses import dice_loss, margin_loss, mse_loss
from scratchnet.nn.module import Buffer, Module, Parameter, Sequential
from scratchnet.nn.saliency import grad_cam
from scratchnet.nn.scse import SCSE
from scratchnet.nn.stateless import (
    AvgPool2d,
    Dropout,
    Flatten,
    GlobalAvgPool2d,
    GlobalMaxPool2d,
    Identity,
    LeakyReLU,
    LocalResponseNorm,
    MaxPool2d,
    ReLU,
    Sigmoid,
    Softmax,
    Tanh,
    Upsample,
)
from scratchnet.nn.summary import summary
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
