"""Compares a function, in values and gradients, with a reference that it is given."""

from scratchnet.check.adapters import with_gradients
from scratchnet.check.comparison import TOLERANCES, Report, compare, relative_error

__all__ = ["TOLERANCES", "Report", "compare", "relative_error", "with_gradients"]
