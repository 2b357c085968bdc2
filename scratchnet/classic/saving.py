"""An estimator as plain arrays, and back.

A state holds `header` (JSON text: the format, the estimator's kind, its settings, and the number and any
names of its features), `classes_`, and the arrays that the estimator lists in `learned`. An entry there such
as "float nodes classes" gives the kind of number and names the axes; axes of one name must be equally long.
Compiled loops do not check their indices, so a state is checked in full before it is used.
"""

import copy
import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from scratchnet.arguments import whole_number

FORMAT = 1
DTYPES = {"float": np.float64, "int": np.int64}


def state_of(estimator: Any) -> dict[str, np.ndarray]:
    settings = estimator.get_params(deep=False)
    settings.pop("device", None)  # that is for whoever loads it to choose
    header = {
        "format": FORMAT,
        "kind": type(estimator).__name__,
        "features": estimator.n_features_in_,
        "settings": settings,
    }
    if estimator.column_names_:
        header["columns"] = estimator.column_names_
    state = {name: np.array(getattr(estimator, name)) for name in estimator.learned}
    state["header"] = np.array(json.dumps(header, default=lambda value: np.asarray(value).tolist()))
    if hasattr(estimator, "classes_"):
        labels = estimator.classes_
        state["classes_"] = np.array(labels.tolist() if labels.dtype == object else labels)
        if state["classes_"].dtype == object:
            raise ValueError(f"only numbers and text can be saved as labels, not {labels[0]!r}")
    return state


def restored(estimator: Any, state: Mapping[str, np.ndarray]) -> Any:
    """A copy of `estimator` with the settings and arrays of `state`."""
    twin, kind = copy.copy(estimator), type(estimator).__name__
    try:
        header = json.loads(str(state["header"]))
        if header["format"] != FORMAT:
            raise ValueError(f"it has format {header['format']}, and this release reads format {FORMAT}")
        if header["kind"] != kind:
            raise ValueError(f"it was saved from a {header['kind']}")
        twin.set_params(**header["settings"])._check_settings()
        lengths = {"features": whole_number("features", header["features"], 1)}
        twin.column_names_ = list(header.get("columns", ())) or None
        if hasattr(twin, "predict"):
            twin.classes_ = np.array(state["classes_"])
            if twin.classes_.ndim != 1 or not 0 < len(twin.classes_) == len(np.unique(twin.classes_)):
                raise ValueError("classes_ is not a list of distinct labels")
            lengths["classes"] = len(twin.classes_)
        for name, description in twin.learned.items():
            setattr(twin, name, _checked_array(name, np.asarray(state[name]), description, lengths))
        vars(twin)["n_features_in_"] = lengths["features"]
        twin._check_state()
    except KeyError as missing:
        raise ValueError(f"cannot load this state into a {kind}: it lacks {missing}") from None
    except (TypeError, ValueError) as fault:
        raise ValueError(f"cannot load this state into a {kind}: {fault}") from None
    return twin


def _checked_array(name: str, array: np.ndarray, description: str, lengths: dict[str, int]) -> np.ndarray:
    """A copy in C order. The first array with an axis of some name enters its length in `lengths`."""
    number, *axes = description.split()
    if not np.can_cast(array.dtype, DTYPES[number]) or not np.isfinite(array).all():
        raise ValueError(f"{name} must hold finite {number}s")
    expected = tuple(lengths.setdefault(axis, n) for axis, n in zip(axes, array.shape, strict=False))
    if array.ndim != len(axes) or array.shape != expected:
        raise ValueError(f"{name} has the shape {array.shape}, which does not fit ({', '.join(axes)})")
    return np.array(array, DTYPES[number], order="C")


def require_indices(name: str, indices: np.ndarray, end: int) -> None:
    if ((indices < 0) | (indices >= end)).any():
        raise ValueError(f"{name} must lie between 0 and {end - 1}")


def require_positive(name: str, values: np.ndarray) -> None:
    if not (values.size and (values > 0).all()):
        raise ValueError(f"{name} must hold numbers above 0")
