"""Autodiff, layers and classifiers from scratch, on NumPy and Numba. For study, not diagnosis."""

__version__ = "0.1.0"
