"""The array primitives against NumPy, on seeded views of every kind."""

import numpy as np
import pytest

from scratchnet.kernels import scalar
from scratchnet.kernels.arrays.layout import padded
from scratchnet.kernels.elementwise import add, elementwise
from scratchnet.ops._fast import matrix as product
from scratchnet.ops._fast.reductions import largest, total


def any_view(rng, shape):
    """Random values whose axes are shuffled in memory, and some of them stepped or reversed."""
    order, steps = rng.permutation(len(shape)), rng.choice([1, 1, 1, 2, -1], len(shape))
    whole = rng.standard_normal([shape[axis] * abs(steps[axis]) for axis in order], np.float32)
    return whole.transpose(np.argsort(order))[*[slice(None, None, step) for step in steps], ...]


def any_shape(rng):
    return tuple(rng.choice([1, 2, 3, 7, 40], rng.integers(4)).tolist())


def test_elementwise_broadcasts_and_writes_into_views():
    rng = np.random.default_rng(0)
    for _ in range(200):
        shape = any_shape(rng)
        a, b = any_view(rng, shape), any_view(rng, [rng.choice([1, n]) for n in shape[rng.integers(2) :]])
        np.testing.assert_array_equal(add(a, b), a + b, strict=True)
        out = np.empty((*shape, 2), np.float32)
        out[..., 1] = 9
        add(np.array(a, order="C"), 1, out=out[..., 0])
        np.testing.assert_array_equal(out, np.stack([a + 1, np.full(shape, 9)], -1))


def test_reductions_over_any_axes():
    rng = np.random.default_rng(1)
    for shape in [*[any_shape(rng) for _ in range(100)], (300_000,), (4096, 40), (1031, 3, 50), (3, 5000, 9)]:
        x, axes = any_view(rng, shape), tuple(np.flatnonzero(rng.random(len(shape)) < 0.6).tolist())
        np.testing.assert_allclose(total(x, axes), x.sum(axes, np.float64), atol=1e-5 * x.size**0.5)
        np.testing.assert_array_equal(
            largest(x, axes, keepdims=True), x.max(axes, keepdims=True), strict=True
        )


def test_a_long_sum_keeps_its_digits():
    x = np.full((1 << 22, 2), 0.1, np.float32)
    np.testing.assert_allclose([*total(x, (0,)), total(x) / 2], 0.1 * len(x), rtol=1e-5)


@pytest.mark.parametrize(
    "sizes",
    [(1, 1, 1), (9, 5, 17), (1, 700, 300), (300, 40, 1), (27, 9000, 32), (70, 600, 530), (513, 33, 48)],
)
def test_products_of_views(sizes, monkeypatch):
    monkeypatch.setattr(product, "SMALL", 0)
    (m, k, n), rng = sizes, np.random.default_rng(2)
    for _ in range(6):
        a, b, bias = any_view(rng, (m, k)), any_view(rng, (k, n)), rng.standard_normal(n, np.float32)
        out, expected = any_view(rng, (m, n)), a.astype(float) @ b
        product.contract(a, b, bias=bias, out=out)
        np.testing.assert_allclose(out, expected + bias, atol=1e-4 * k**0.5)
        np.testing.assert_allclose(
            product.matmul(np.stack([a, -a]), b[None]), [expected, -expected], atol=1e-4 * k**0.5
        )


def test_padding_equals_numpys():
    x, widths = any_view(np.random.default_rng(3), (2, 3, 4)), ((0, 1), (2, 0), (1, 3))
    np.testing.assert_array_equal(padded(x, widths, 5), np.pad(x, widths, constant_values=5))


@elementwise
def any_function(x, which):
    return scalar.exp(x) if which == 0 else scalar.log(x) if which == 1 else scalar.tanh(x)


@pytest.mark.parametrize(("which", "exact"), [(0, np.exp), (1, np.log), (2, np.tanh)])
def test_float32_functions_are_within_a_few_last_places(which, exact):
    rng = np.random.default_rng(4)
    any_bits = rng.integers(1 << 32, size=20_000, dtype=np.uint32).view(np.float32)
    edges = [0, 1, np.inf, -np.inf, np.nan, 1e-45, 88.72, 88.73, -103, 0.175, 0.176]
    with np.errstate(all="ignore"):
        x = np.concatenate(
            [any_bits, rng.uniform(-100, 100, 20_000), rng.uniform(-2, 2, 20_000), edges], dtype="f"
        )
        np.testing.assert_allclose(any_function(x, which), exact(x.astype(float)).astype("f"), 5e-7, 3e-45)
