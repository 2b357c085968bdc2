"""Matrix products in every tile shape, and each way of computing a convolution."""

from functools import partial

import numpy as np

from scratchnet import ops, reference_mode
from scratchnet.kernels import to_device, to_host
from scratchnet.ops._fast.matrix import contract
from tests.cuda.cases_ops import value_and_gradients


def normal(*shapes, dtype=np.float32):
    rng = np.random.default_rng(0)
    return [rng.standard_normal(shape).astype(dtype) for shape in shapes]


def product(m, k, n, device, dtype=np.float32):
    a, b, b_T, bias = (to_device(x, device) for x in normal((m, k), (k, n), (n, k), (n,), dtype=dtype))
    return [to_host(contract(a, b, bias=bias)), to_host(contract(b_T, a.T))]


def case_product(device, large):
    sizes = [(1000, 515, 777), (60, 70000, 20), (3001, 27, 64), (1, 300, 150)] if large else [(33, 9, 5)]
    return [product(*size, device) for size in sizes]


def case_product_in_float64(device, large):
    return product(*((300, 200, 129) if large else (3, 2, 4)), device, np.float64)


def convolution(tiny, big, options, device, large):
    n, c, o, side, k = big if large else tiny
    inputs = normal((n, c, side, side + 1), (o, c, k, k), (o,))
    return value_and_gradients(partial(ops.conv2d, **options), inputs, device)


CASES = {
    "winograd": partial(convolution, (1, 8, 8, 6, 3), (4, 70, 130, 61, 3), {"padding": 1}),
    "winograd_of_phases": partial(convolution, (1, 2, 8, 19, 9), (4, 32, 64, 56, 9), {"stride": 2}),
}


def case_convolution_in_float64(device, large):
    inputs = normal(
        (2, 40, 17, 9) if large else (1, 2, 4, 3), (35, 40, 3, 2) if large else (3, 2, 3, 2), dtype=np.float64
    )
    return value_and_gradients(partial(ops.conv2d, stride=(2, 1), padding=1), inputs, device)


@reference_mode()
def case_definitions_take_device_arrays(device, large):
    def network(x, kernels, weight):
        features = ops.conv2d(x, kernels).max(axis=(2, 3))
        return ops.linear(features[[1, 1, 0]], weight).sum()

    return value_and_gradients(network, normal((2, 1, 3, 3), (2, 1, 2, 2), (2, 2)), device)
