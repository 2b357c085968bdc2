"""Checks other people's functions and networks against ours, in float64. The guide is docs/checking.md."""

from scratchnet.check.adapters import in_jax, in_torch, with_gradients
from scratchnet.check.comparison import TOLERANCES, Report, compare, relative_error
from scratchnet.check.exchange import export_cases, verify_saved
from scratchnet.check.networks import NetworkVerdict, verify_network
from scratchnet.check.precision import tolerance_for
from scratchnet.check.recording import record_activations
from scratchnet.check.verdict import Verdict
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
