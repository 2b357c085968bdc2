"""Finds the recipe for a reference, by its name: so `features` and `optim` need not be imported."""

from typing import Any

from scratchnet.check.conventions.training import ESTIMATORS
from scratchnet.check.recipe import Recipe
from scratchnet.check.recipes.images import FEATURES
from scratchnet.check.recipes.layers import layer_recipe
from scratchnet.check.recipes.tensors import OPS
from scratchnet.check.recipes.training import ESTIMATOR, LOSSES, STEPS
from scratchnet.nn.module import Module

RECIPES = {"scratchnet": OPS | LOSSES, "optim": STEPS, "features": FEATURES}
ANY_FUNCTION = Recipe(
    lambda d, a: {},
    terms=lambda a: max(x.size for name, x in a.items() if name.startswith("input ")),
    call=lambda reference, a: reference(
        *[x for name, x in a.items() if name.startswith("input ")],
        **{name: x for name, x in a.items() if not name.startswith("input ")},
    ),
    dtype="float64",
    differentiable=False,
)


def recipe_for(reference: Any) -> Recipe:
    if isinstance(reference, Module):
        return layer_recipe(reference)
    if isinstance(reference, type) and (issubclass(reference, Module) or hasattr(reference, "fit")):
        raise TypeError(f"the reference must be built first: {reference.__name__}(...), not the class")
    if hasattr(reference, "fit"):
        return ESTIMATOR.but(conventions=ESTIMATORS.get(type(reference).__name__, ()))
    if not callable(reference):
        raise TypeError(f"the reference is a function or a layer, such as ops.conv2d, not {reference!r}")
    package = (getattr(reference, "__module__", None) or "").partition(".")[0]
    return RECIPES.get(package, {}).get(getattr(reference, "__name__", ""), ANY_FUNCTION)
