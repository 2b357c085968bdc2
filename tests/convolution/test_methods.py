"""Each fast method against the definition in float64."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from scratchnet import Tensor, ops, reference_mode
from scratchnet.kernels.simd import LANES
from scratchnet.ops import convolution
from scratchnet.ops._fast.convolution import choose_method, im2col, phases, pieces, winograd
from scratchnet.ops._fast.convolution.transforms import POINTS, matrices
from scratchnet.ops.convolution import Geometry


def geometry(image, kernel, stride=(1, 1), dilation=(1, 1), padding=(0, 0)):
    sizes = zip(image, kernel, stride, dilation, padding, strict=True)
    output = tuple((n + 2 * p - (k - 1) * d - 1) // s + 1 for n, k, s, d, p in sizes)
    return Geometry(image, output, kernel, stride, dilation, padding)


def assert_equals_the_definition(method, N, C, O, sizes):
    rng = np.random.default_rng(0)
    shapes = (N, *sizes.image, C), (*sizes.kernel, C, O), (N, *sizes.output, O), (O,), (C,)
    arrays = [rng.standard_normal(shape, np.float32) for shape in shapes]

    def results(method, x, w, dy, y_bias, x_bias):
        y, dx = method.forward(x, w, y_bias, sizes), method.input_gradient(dy, w, x_bias, sizes)
        return y, dx, method.weight_gradient(x, dy, sizes)

    orders = (
        (0, 3, 1, 2),
        (3, 2, 0, 1),
        (0, 3, 1, 2),
        (0,),
        (0,),
    )  # to the definition's axes
    with reference_mode():
        y, dx, dw = results(convolution, *map(np.transpose, map(np.float64, arrays), orders))
    exact = y.transpose(0, 2, 3, 1), dx.transpose(0, 2, 3, 1), dw.transpose(2, 3, 1, 0)
    for ours, expected in zip(results(method, *arrays), exact, strict=True):
        assert ours.shape == expected.shape
        np.testing.assert_allclose(ours, expected, rtol=0, atol=5e-5 * abs(expected).max())


def test_worked_example():
    x, w = Tensor(np.arange(9.0).reshape(1, 1, 3, 3), True), Tensor([[[[1.0, 2], [3, 4]]]], True)
    y = ops.conv2d(x, w)
    y.sum().backward()
    assert y.numpy()[0, 0].tolist() == [[27, 37], [57, 67]]
    assert x.grad.numpy()[0, 0].tolist() == [[1, 3, 2], [4, 10, 6], [3, 7, 4]]
    assert w.grad.numpy()[0, 0].tolist() == [[8, 12], [20, 24]]


@pytest.mark.parametrize("r", POINTS)
def test_the_three_matrices_make_a_correlation(r):
    (A, G, B_T), rng = matrices(r), np.random.default_rng(r)
    d, g = rng.standard_normal(len(B_T)), rng.standard_normal(r)
    np.testing.assert_allclose(A.T @ (G @ g * (B_T @ d)), np.correlate(d, g), atol=1e-12)


@pytest.mark.parametrize("small", [0, 1 << 30])
def test_im2col_on_seeded_geometries(small, monkeypatch):
    monkeypatch.setattr(im2col, "SMALL", small)  # each way to the input's gradient
    rng = np.random.default_rng(0)
    for _ in range(60):
        kernel, stride, dilation = (tuple(rng.integers(1, most, 2).tolist()) for most in (6, 5, 4))
        sizes = geometry((13, 17), kernel, stride, dilation, tuple(rng.integers(5, size=2).tolist()))
        assert_equals_the_definition(
            im2col, int(rng.integers(1, 4)), *rng.choice([1, 3, 9, 33], 2).tolist(), sizes
        )


@pytest.mark.parametrize(("C", "O"), [(56, 1), (3, 41), (24, 56)])
def test_pointwise(C, O):
    sizes = geometry((45, 47), (1, 1))
    assert_equals_the_definition(im2col, 2, C, O, sizes)


@pytest.mark.parametrize("C", [3, 16, 24])
def test_windows_that_tile_the_image(C):
    assert_equals_the_definition(im2col, 3, C, 40, geometry((12, 14), (3, 2), (3, 2)))


@pytest.mark.parametrize(
    ("N", "C", "O", "image", "dilation", "padding"),
    [
        (1, 8, 8, (3, 3), 1, 0),  # one tile, fewer than the threads
        (3, 20, 41, (45, 38), 1, 1),  # channels that fill no vector; resident weights
        (1, 193, 56, (9, 7), 1, 1),  # a last chunk, and a last panel, that would not fill a vector
        (2, 150, 64, (37, 41), 1, 1),  # several chunks
        (1, 96, 288, (9, 7), 1, 1),  # the threads share out the panels
        (2, 272, 256, (29, 30), 1, 1),  # weights made again for each block
        (2, 32, 32, (19, 23), 3, 3),
        (1, 16, 16, (6, 9), 1, 4),  # more padding than the kernel reaches
    ],
)
def test_winograd_3x3(N, C, O, image, dilation, padding):
    assert_equals_the_definition(
        winograd, N, C, O, geometry(image, (3, 3), (1, 1), (dilation,) * 2, (padding,) * 2)
    )


@pytest.mark.parametrize(
    ("kernel", "stride", "padding"), [((9, 9), (2, 2), (0, 0)), ((10, 13), (2, 3), (3, 1))]
)
def test_phases_reach_winograd_5x5(kernel, stride, padding):
    assert_equals_the_definition(phases, 2, 16, 32, geometry((30, 37), kernel, stride, padding=padding))


@pytest.mark.parametrize(("size", "dilation", "padding"), [(9, 1, (0, 0)), (9, 2, (3, 8)), (10, 1, (5, 1))])
def test_pieces_reach_winograd_5x5(size, dilation, padding):
    sizes = geometry((30, 37), (size, size), dilation=(dilation, dilation), padding=padding)
    assert choose_method(2, 17, 32, 4, sizes) is pieces
    assert_equals_the_definition(pieces, 2, 17, 32, sizes)


def test_winograd_is_chosen_only_where_it_pays():
    sizes = geometry((32, 32), (3, 3))
    assert choose_method(1, 16, 16, 4, sizes) is winograd
    assert choose_method(1, 3, 16, 4, sizes) is im2col
    assert choose_method(1, 16, 16, 8, sizes) is im2col  # float64 on CUDA
    mostly_outside = geometry((4, 4), (3, 3), dilation=(3, 3), padding=(3, 3))  # nine tiles for 16 pixels
    assert choose_method(8, 16, 16, 4, mostly_outside) is im2col


def test_the_definition_never_multiplies_by_padding():
    w = np.ones((1, 1, 3, 3))
    w[0, 0, 0, 0] = np.inf
    y = ops.conv2d(Tensor(np.ones((1, 1, 2, 2))), Tensor(w), padding=1)
    assert y.numpy()[0, 0].tolist() == [[4, 4], [4, np.inf]]


@pytest.mark.parametrize("bad", [np.nan, np.inf, 1e37])
@pytest.mark.parametrize(
    ("method", "C", "kernel", "options"),
    [
        (winograd, 8, 3, {"padding": 1}),
        (winograd, 8, 3, {"padding": 2, "dilation": 2}),
        (phases, 8, 9, {"padding": 3, "stride": 2}),
        (pieces, 16, 9, {"padding": 4}),
        (im2col, 8, 3, {"padding": 1, "stride": 3}),
    ],
)
@pytest.mark.parametrize("op", [ops.conv2d, ops.conv_transpose2d])
def test_nan_and_infinity_stand_where_the_definition_puts_them(op, method, C, kernel, options, bad):
    """1e37 overflows in Winograd's transforms, but not in the definition."""
    rng, pairs = np.random.default_rng(0), {name: (value, value) for name, value in options.items()}
    x = rng.uniform(-1, 1, (1, C, 32, 32) if op is ops.conv2d or method is not phases else (1, C, 15, 15))
    w, bias = rng.uniform(-0.1, 0.1, (C, C, kernel, kernel)), rng.random(C)
    sizes = geometry((32, 32), (kernel, kernel), **pairs)
    assert choose_method(1, C, C, 4, sizes) is method

    def results(*arrays):
        *inputs, dy = (Tensor(np.float32(array), True) for array in arrays)
        y = op(*inputs, **options)
        y.backward(dy)
        return y.numpy(), inputs[0].grad.numpy(), inputs[1].grad.numpy()

    dy = rng.uniform(-1, 1, op(Tensor(x), Tensor(w), **options).shape)
    for spoiled in (0, 3) if bad == 1e37 else (0, 1, 3):
        arrays = [x.copy(), w.copy(), bias, dy.copy()]
        arrays[spoiled][0, 1, 0, 2] = bad
        with reference_mode():
            expected = results(*arrays)
        for ours, exact in zip(results(*arrays), expected, strict=True):
            np.testing.assert_allclose(ours, exact, atol=1e-3 * abs(exact[np.isfinite(exact)]).max())


@pytest.mark.skipif(LANES == 4, reason="this host's own tests use four lanes")
def test_with_the_other_register_tile_and_three_threads(tmp_path):
    """A generic CPU has four lanes, and on x86 the 16 registers of AVX2."""
    program = f"""
from runpy import run_path
tests = run_path({__file__!r})
assert tests["LANES"] == 4
tests["test_winograd_3x3"](2, 72, 40, (37, 41), 1, 1)
tests["test_winograd_3x3"](1, 16, 104, (9, 7), 1, 1)
tests["assert_equals_the_definition"](tests["im2col"], 2, 33, 9, tests["geometry"]((13, 17), (3, 2), (2, 1)))
"""
    variables = {"NUMBA_CPU_NAME": "generic", "NUMBA_NUM_THREADS": "3"}
    subprocess.run(
        [sys.executable, "-c", program], cwd=Path(__file__).parents[2], env=os.environ | variables, check=True
    )
