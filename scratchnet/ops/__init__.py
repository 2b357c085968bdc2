"""Differentiable functions of tensors. Each op's gradient stands beside its forward pass."""

from scratchnet.ops.activations import leaky_relu, relu, sigmoid, tanh
from scratchnet.ops.arithmetic import add, divide, maximum, multiply, negative, power, subtract
from scratchnet.ops.batch_norm import batch_norm
from scratchnet.ops.capsules import capsule_predictions, dynamic_routing, length, squash
from scratchnet.ops.convolution import conv2d, conv_transpose2d
from scratchnet.ops.dropout import dropout
from scratchnet.ops.functions import abs, clip, exp, log, sqrt
from scratchnet.ops.gru import gru
from scratchnet.ops.indexing import index
from scratchnet.ops.local_response_norm import local_response_norm
from scratchnet.ops.matrix import linear, matmul
from scratchnet.ops.pooling import avg_pool2d, global_avg_pool2d, global_max_pool2d, max_pool2d
from scratchnet.ops.reductions import max, mean, sum
from scratchnet.ops.resize import resize
from scratchnet.ops.shapes import concatenate, flatten, pad, reshape, stack, transpose
from scratchnet.ops.softmax import log_softmax, softmax

__all__ = [
    "abs",
    "add",
    "avg_pool2d",
    "batch_norm",
    "capsule_predictions",
    "clip",
    "concatenate",
    "conv2d",
    "conv_transpose2d",
    "divide",
    "dropout",
    "dynamic_routing",
    "exp",
    "flatten",
    "global_avg_pool2d",
    "global_max_pool2d",
    "gru",
    "index",
    "leaky_relu",
    "length",
    "linear",
    "local_response_norm",
    "log",
    "log_softmax",
    "matmul",
    "max",
    "max_pool2d",
    "maximum",
    "mean",
    "multiply",
    "negative",
    "pad",
    "power",
    "relu",
    "reshape",
    "resize",
    "sigmoid",
    "softmax",
    "sqrt",
    "squash",
    "stack",
    "subtract",
    "sum",
    "tanh",
    "transpose",
]
