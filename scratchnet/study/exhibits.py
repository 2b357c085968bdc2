"""What a pipeline may add to the report. Each is plain data, which report.py draws."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Pictures:
    """A row for each scan, and a column for each name. Every picture is scaled by its own range."""

    title: str
    text: str
    columns: Mapping[str, np.ndarray | Sequence[np.ndarray]]  # name -> (n, H, W)


@dataclass(frozen=True)
class Curves:
    """Lines over steps that count from 1, such as epochs or evaluations."""

    title: str
    text: str
    step: str  # what the x axis counts
    quantity: str  # what the y axis shows
    lines: Mapping[str, np.ndarray | Sequence[float]]


@dataclass(frozen=True)
class Table:
    title: str
    text: str
    rows: Sequence[Sequence[Any]]  # the first is the header


Exhibit = Pictures | Curves | Table
