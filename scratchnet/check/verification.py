"""Checks somebody's function against one of ours, on inputs that are drawn for it."""

from collections.abc import Callable, Collection, Sequence
from typing import Any

from scratchnet.arguments import refuse_masked
from scratchnet.check.adapters import adapt
from scratchnet.check.diagnosis import diagnose
from scratchnet.check.draws import Case
from scratchnet.check.precision import narrowest
from scratchnet.check.recipes import ANY_FUNCTION
from scratchnet.check.running import GRADIENT, Arrays, as_array, observe
from scratchnet.check.subject import Subject
from scratchnet.check.trial import Observer, Trial
from scratchnet.check.verdict import Verdict


def verify(
    function: Callable[..., Any],
    reference: Any,
    /,
    *,
    dtype: Any = None,
    framework: Any = None,
    device: Any = "cpu",
    conventions: Sequence[str] = (),
    inputs: Sequence[Any] | None = None,
    skip: Collection[str] = (),
    gradients: bool = True,
    tolerance: float | None = None,
    seed: int = 0,
    **options: Any,
) -> Verdict:
    """Try `function` against `reference(..., **options)` in float64, and name the cause of any difference.

    `reference` is one of our ops, layers, losses, optimisers, features or classifiers. `function` gets the
    arrays that `describe(reference)` lists, in `dtype`: NumPy's, or those of `framework` (the module torch,
    jax or scratchnet) on `device`, whose autodiff then gives the gradients. A NumPy function may return
    `(value, pullback)` instead.

    `conventions` names those that the function is meant to follow, and `skip` the kinds of edge case that it
    need not pass. `inputs` are arrays to use in place of drawn ones; then any function can be the reference.
    """
    if not callable(function):
        raise TypeError(f"verify: the function to check comes first, and a {type(function).__name__} is none")
    if framework is None and hasattr(function, "state_dict"):
        raise TypeError("verify: a layer takes tensors, so name their framework, as in framework=torch")
    arrays = [] if inputs is None else _as_arrays(inputs)
    if dtype is None and any(x.dtype.kind == "f" for x in arrays):
        dtype = narrowest([*arrays, *(inputs or ())])
    subject = Subject(reference, dtype, seed, options)
    if inputs is None and subject.recipe is ANY_FUNCTION:
        raise TypeError(
            f"verify: the reference comes second, and no inputs are known for {subject.name}. "
            "Pass one of ours, such as ops.conv2d, or give inputs=[...]"
        )
    cases = subject.cases(skip) if inputs is None else [subject.own_case(arrays)]
    if framework is not None:
        names = list(cases[0].inputs)
        constants = subject.constants(names) if gradients else range(len(names))
        function = adapt(function, framework, device, names, constants, subject.dtype)
    observer = _calling(subject.recipe.wrap(function, subject.options))
    return diagnose(Trial(observer, subject, conventions, tolerance, gradients=gradients), cases)


def _as_arrays(inputs: Sequence[Any]) -> list[Any]:
    if not isinstance(inputs, tuple | list):
        raise TypeError("inputs is a list of the function's arguments, such as [x] or [x, weight]")
    refuse_masked("inputs", inputs)
    arrays = [as_array(x) for x in inputs]
    if any(x.dtype.kind not in "biuf" for x in arrays):
        raise TypeError("inputs are arrays of real numbers. Leave one out by its name, as in bias=None")
    return arrays


def _calling(function: Callable[..., Any]) -> Observer:
    def observer(case: Case, inputs: Arrays, expected: Arrays, upstream: Any) -> tuple[Arrays, list[str]]:
        results, faults = observe(function, inputs, expected, upstream)
        names = {*expected, *(GRADIENT + name for name in inputs)}
        return results, faults + [f"there is no {name}" for name in results if name not in names]

    return observer


def assert_agrees(function: Callable[..., Any], reference: Any, /, **arguments: Any) -> None:
    """`verify`, but raises an AssertionError with the whole story, which `assert verify(...)` cuts short."""
    __tracebackhide__ = True
    verdict = verify(function, reference, **arguments)
    if not verdict:
        raise AssertionError(str(verdict))


def describe(reference: Any, /, **options: Any) -> str:
    """What a function must take and return to be checked against `reference`, and the known conventions."""
    subject = Subject(reference, options.pop("dtype", None), 0, options)
    case = subject.cases()[-1]
    lines = [f"{subject.name} takes, for example:"]
    lines += [f"  {name} {x.shape} {x.dtype}" for name, x in case.inputs.items()]
    lines += ["and gives:", *(f"  {name} {x.shape}" for name, x in subject.expected(case).items())]
    if subject.recipe.conventions:
        lines += ["Conventions:", *(f"  {convention}" for convention in subject.recipe.conventions)]
    return "\n".join(lines)
