"""Checks somebody's function against one of ours, on inputs that are drawn for it."""

from collections.abc import Collection, Sequence
from types import ModuleType
from typing import Any

from numpy.typing import ArrayLike, DTypeLike

from scratchnet.arguments import refuse_masked
from scratchnet.check.calling import GRADIENT, Arrays, Function, adapt, as_array, observe
from scratchnet.check.cases import Case
from scratchnet.check.diagnosis import Observer, Trial, diagnose
from scratchnet.check.precision import narrowest
from scratchnet.check.recipe import Algorithm
from scratchnet.check.recipes import ANY_FUNCTION
from scratchnet.check.reference import Reference
from scratchnet.check.verdict import Verdict


def verify(
    function: Function,
    reference: Algorithm,
    /,
    *,
    dtype: DTypeLike | None = None,
    framework: ModuleType | None = None,
    device: str = "cpu",
    conventions: Sequence[str] = (),
    inputs: Sequence[ArrayLike] | None = None,
    skip: Collection[str] = (),
    gradients: bool = True,
    tolerance: float | None = None,
    seed: int = 0,
    **options: Any,
) -> Verdict:
    """Test a function against one of our definitions in float64, and name the cause of any difference.

    The reference runs under `reference_mode`, outside any `use` block. `function` runs in the caller's mode.

    Parameters
    ----------
    function : callable
        Takes the arrays that `describe(reference)` lists. A NumPy function may return `(value, pullback)`.
    reference : callable or classifier
        One of our ops, layers, losses, optimisers, features or classifiers. With `inputs`, any function.
    dtype : dtype or str, optional
        Of the inputs. By default float32, and uint8 for most image features.
    framework : module, optional
        torch, jax or scratchnet. `function` then gets its tensors, and its autodiff gives the gradients.
    device : str
        Where the framework's tensors lie.
    conventions : sequence of str
        The names of the conventions that the function is meant to follow.
    inputs : list of array_like, optional
        Your own arrays, as the only case.
    skip : collection of str
        Kinds of edge case that it need not pass, such as "NaN".
    gradients : bool
        Whether to compare gradients too.
    tolerance : float, optional
        The largest relative error that passes. By default it follows `tolerance_for`.
    seed : int
        Draws the inputs.
    **options
        The reference's own, such as `stride=2`. `function` does not get them.

    Returns
    -------
    Verdict
        True if every case agrees.

    Examples
    --------
    >>> import numpy as np
    >>> from scratchnet import check, ops
    >>> verdict = check.verify(lambda x: np.maximum(x, 0.2 * x), ops.leaky_relu)
    >>> bool(verdict), verdict.cause
    (False, 'slope: 0.2')
    """
    if not callable(function):
        raise TypeError(f"verify: the function to check comes first, and a {type(function).__name__} is none")
    if framework is None and hasattr(function, "state_dict"):
        raise TypeError("verify: a layer takes tensors, so name their framework, as in framework=torch")
    arrays = [] if inputs is None else _as_arrays(inputs)
    if dtype is None and any(x.dtype.kind == "f" for x in arrays):
        dtype = narrowest([*arrays, *(inputs or ())])
    ours = Reference(reference, dtype, seed, options)
    if inputs is None and ours.recipe is ANY_FUNCTION:
        raise TypeError(
            f"verify: the reference comes second, and no inputs are known for {ours.name}. "
            "Pass one of ours, such as ops.conv2d, or give inputs=[...]"
        )
    cases = ours.cases(skip) if inputs is None else [ours.own_case(arrays)]
    if framework is not None:
        names = list(cases[0].inputs)
        constants = ours.constants(names) if gradients else range(len(names))
        function = adapt(function, framework, device, names, constants, ours.dtype)
    observer = _calling(ours.recipe.wrap(function, ours.options))
    return diagnose(Trial(observer, ours, conventions, tolerance, gradients=gradients), cases)


def _as_arrays(inputs: Sequence[ArrayLike]) -> list[Any]:
    if not isinstance(inputs, tuple | list):
        raise TypeError("inputs is a list of the function's arguments, such as [x] or [x, weight]")
    refuse_masked("inputs", inputs)
    arrays = [as_array(x) for x in inputs]
    if any(x.dtype.kind not in "biuf" for x in arrays):
        raise TypeError("inputs are arrays of real numbers. Leave one out by its name, as in bias=None")
    return arrays


def _calling(function: Function) -> Observer:
    def observer(case: Case, inputs: Arrays, expected: Arrays, upstream: Any) -> tuple[Arrays, list[str]]:
        results, faults = observe(function, inputs, expected, upstream)
        names = {*expected, *(GRADIENT + name for name in inputs)}
        return results, faults + [f"there is no {name}" for name in results if name not in names]

    return observer


def assert_agrees(function: Function, reference: Algorithm, /, **arguments: Any) -> None:
    """`verify` for a unit test: it raises an AssertionError that holds the full report.

    Parameters
    ----------
    function, reference, **arguments
        As in `verify`.

    Examples
    --------
    >>> import numpy as np
    >>> from scratchnet import check, ops
    >>> check.assert_agrees(lambda x: np.maximum(x, 0), ops.relu)
    """
    __tracebackhide__ = True
    verdict = verify(function, reference, **arguments)
    if not verdict:
        raise AssertionError(str(verdict))


def describe(reference: Algorithm, /, **options: Any) -> str:
    """What a function must take and return to be checked against a reference, and its known conventions.

    Parameters
    ----------
    reference, **options
        As in `verify`.

    Returns
    -------
    str
        Text to print.

    Examples
    --------
    >>> from scratchnet import check, ops
    >>> print(check.describe(ops.tanh, input_shape=(2, 3)))
    tanh takes, for example:
      x (2, 3) float32
    and gives:
      value (2, 3)
      gradient of x (2, 3)
    """
    ours = Reference(reference, options.pop("dtype", None), 0, options)
    case = ours.cases()[-1]
    lines = [f"{ours.name} takes, for example:"]
    lines += [f"  {name} {x.shape} {x.dtype}" for name, x in case.inputs.items()]
    lines += ["and gives:", *(f"  {name} {x.shape}" for name, x in ours.expected(case).items())]
    if ours.recipe.conventions:
        lines += ["Conventions:", *(f"  {convention}" for convention in ours.recipe.conventions)]
    return "\n".join(lines)
