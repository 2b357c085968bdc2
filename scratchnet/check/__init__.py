"""Checks other people's functions and networks against ours, in float64. The guide is docs/checking.md.

Read it in this order. Each part needs only those above it.

    One input     precision.py     how much rounding a right function may show
                  running.py       calls a function, and names what it returns
                  comparison.py    `judge` measures the errors; `compare` is a whole check of one input
                  adapters.py      gradients from PyTorch's, JAX's or our autodiff
    Knowledge     draws.py         a Case is one set of seeded inputs
                  recipe.py        a Recipe draws them for one reference; a Convention is another definition
                  conventions/     tables to look things up in, like recipes/. Start with conv2d in both
    Many inputs   subject.py       our side: a reference's cases, and what each should give
                  verdict.py       the findings, and their wording
                  trial.py         their side: puts one case to the function
                  diagnosis.py     runs all cases, names the cause, and shrinks a failure
    Entry points  verification.py  `verify`, for a function
                  exchange.py      `verify_saved`, for results in a file
                  networks.py      `verify_network`, for the activations that recording.py collects
"""

from scratchnet.check.adapters import in_jax, in_torch, with_gradients
from scratchnet.check.comparison import TOLERANCES, Report, compare, relative_error
from scratchnet.check.exchange import export_cases, verify_saved
from scratchnet.check.networks import verify_network
from scratchnet.check.precision import tolerance_for
from scratchnet.check.recording import record_activations
from scratchnet.check.verdict import NetworkVerdict, Verdict
from scratchnet.check.verification import assert_agrees, describe, verify

__all__ = [
    "TOLERANCES",
    "NetworkVerdict",
    "Report",
    "Verdict",
    "assert_agrees",
    "compare",
    "describe",
    "export_cases",
    "in_jax",
    "in_torch",
    "record_activations",
    "relative_error",
    "tolerance_for",
    "verify",
    "verify_network",
    "verify_saved",
    "with_gradients",
]
