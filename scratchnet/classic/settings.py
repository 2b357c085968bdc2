"""Checks of the settings that several classifiers have."""

import math
from typing import Any

import numpy as np

from scratchnet.arguments import whole_number


def finite_number(name: str, value: Any, least: float = -math.inf) -> None:
    is_number = isinstance(value, int | float | np.integer | np.floating)
    if not (is_number and math.isfinite(value) and value >= least):
        bound = f" of at least {least}" if least > -math.inf else ""
        raise ValueError(f"{name} must be a finite number{bound}, not {value!r}")


def flag(name: str, value: Any) -> None:
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False, not {value!r}")


def feature_count(max_features: Any, features: int) -> int:
    """How many features `max_features` stands for. Names that start with "ceil" round up, like MATLAB."""
    named = {
        None: features,
        "sqrt": math.isqrt(features),
        "log2": int(math.log2(features)),
        "ceil_sqrt": math.ceil(math.sqrt(features)),
        "ceil_half": math.ceil(features / 2),
    }
    if isinstance(max_features, int | np.integer):
        return min(whole_number("max_features", max_features, 1), features)
    if isinstance(max_features, float | np.floating) and 0 < max_features <= 1:
        return max(1, int(max_features * features))
    if isinstance(max_features, str | None) and max_features in named:
        return max(1, named[max_features])
    names = ", ".join(map(repr, named))
    raise ValueError(f"max_features must be a count, a share up to 1 or one of {names}, not {max_features!r}")
