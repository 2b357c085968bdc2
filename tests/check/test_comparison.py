import numpy as np
import pytest

from scratchnet import check


def square(x):
    return x * x, lambda upstream: [2 * x * upstream]


def in_place(x):
    x *= x
    return x


def test_relative_error():
    assert check.relative_error([1, 9], [2, 10]) == 0.1
    assert check.relative_error([np.nan, -np.inf, 1], [np.nan, -np.inf, 1]) == 0
    assert check.relative_error([1e-3], [0]) == 1e-3
    for result, expected in ((np.nan, 1), (1, np.nan), (np.inf, -np.inf), (np.inf, 1)):
        assert check.relative_error([result], [expected]) == np.inf


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_a_right_function_passes_in_any_precision(dtype):
    report = check.compare(square, square, [np.linspace(-2, 3, 7, dtype=dtype)])
    assert report
    assert list(report.errors) == ["value", "gradient of input 0"]
    assert report.tolerance == check.TOLERANCES[dtype.__name__]


@pytest.mark.parametrize(
    ("function", "fault"),
    [
        (lambda x: x * x * 1.001, "the value is off by 1.0e-03, over 1.0e-04"),
        (
            lambda x: (x * x, lambda upstream: [x * upstream]),
            "the gradient of input 0 is off by 5.0e-01, over 1.0e-04",
        ),
        (
            lambda x: (x * x, lambda upstream: [2 * x * upstream, x]),
            "only one side gives the gradient of input 1",
        ),
        (lambda x: (x * x, lambda upstream: [1.0]), "the gradient of input 0 has shape (), not (3,)"),
        (lambda x: square(x[:, None]), "the value has shape (3, 1), not (3,)"),
        (lambda x: np.float64(x * x), "the value is float64, not float32"),
        (lambda x: x * np.nan, "the value is NaN where the reference is not"),
        (lambda x: x / 0, "the value is infinite where the reference is not"),
        (lambda x: None, "it returned None"),
        (lambda x: x.astype(object), "the value is object, not real numbers"),
        (lambda x: {}[3], "it raised KeyError: 3"),
        (in_place, "it changed input 0"),
    ],
)
def test_each_kind_of_fault_is_reported_as_what_it_is(function, fault):
    x = np.float32([1, 2, 3])
    report = check.compare(function, square, [x])
    assert (bool(report), repr(report), x.tolist()) == (False, fault, [1, 2, 3])


def test_a_gradient_that_cancels_is_judged_by_the_others():
    def with_residue(residue):
        return lambda a, b: (a, lambda upstream: [upstream, residue * upstream])

    inputs = [np.ones(3, np.float32)] * 2
    assert check.compare(with_residue(1e-7), with_residue(-1e-17), inputs)
    assert not check.compare(with_residue(1e-2), with_residue(-1e-17), inputs)


def test_the_upstream_gradient_is_not_the_seeded_input():
    x, seen = np.random.default_rng(0).standard_normal(100), []
    check.compare(lambda x: (x, lambda upstream: seen.append(upstream) or [upstream]), lambda x: x, [x])
    assert abs(np.corrcoef(x, seen[0])[0, 1]) < 0.5


def test_our_own_functions_are_adapted():
    assert check.compare(check.with_gradients(lambda x: x * x), square, [np.float32([1, 2, 3])])
