"""Runs a trial over its cases, looks for the conventions behind a failure, and shrinks it."""

import itertools
from collections.abc import Iterator, Sequence

from scratchnet.check.draws import ORDINARY, Case
from scratchnet.check.recipe import Convention, Conventions
from scratchnet.check.trial import Trial
from scratchnet.check.verdict import Outcome, Verdict

MOST_TRIES = 600  # combinations of conventions: all that a convolution has, and any three of a GLCM's
LARGE = 100_000  # numbers, beyond which each try is slow, and conventions are only tried one at a time


def diagnose(trial: Trial, cases: list[Case], shrinks: bool = True) -> Verdict:
    dtype = trial.subject.dtype if cases[0].dtype.kind == "f" else cases[0].dtype
    verdict = Verdict(f"{trial.subject.name} in {dtype}", trial.outcomes(cases, ()))
    if verdict:
        return verdict
    verdict.conventions, left = _explain(trial, cases, verdict.failures)
    if left:
        verdict.smallest = _shrink(trial, left[0], verdict.conventions) if shrinks else left[0]
        verdict.hint = _calling_hint(verdict) or _rounding_hint(trial, left, verdict.conventions)
    else:
        verdict.explained, verdict.smallest = True, verdict.failures[0]
        verdict.alternatives = tuple(_alternatives(trial, cases, verdict.conventions))
    return verdict


def combinations(conventions: Sequence[Convention], elements: int) -> Iterator[Conventions]:
    """Singles, then pairs, and so on, with no two on one topic."""
    topics = dict.fromkeys(convention.topic for convention in conventions)
    by_topic = [[c for c in conventions if c.topic == topic] for topic in topics]
    every = (
        chosen
        for count in range(1, (1 if elements > LARGE else len(topics)) + 1)
        for groups in itertools.combinations(by_topic, count)
        for chosen in itertools.product(*groups)
    )
    return itertools.islice(every, MOST_TRIES)


def _explain(trial: Trial, cases: list[Case], failures: list[Outcome]) -> tuple[Conventions, list[Outcome]]:
    """The fewest conventions that leave no failure, or else only some edge cases; and those failures.

    A candidate first meets a single case, which rules out nearly all. The tiniest would rule out few.
    """
    ordinary = [outcome for outcome in failures if outcome.case.kind == ORDINARY]
    probe = (ordinary[len(ordinary) // 3] if ordinary else failures[0]).case
    settled = {convention.topic for convention in trial.known}
    free = [c for c in trial.subject.recipe.conventions if c.topic not in settled]
    best: Conventions = ()
    for extra in combinations(free, probe.elements):
        if probe.elements > LARGE:
            trial.subject.forget()
        if not (trial.accepts(probe, extra) and trial.outcome(probe, extra, quick=True).report):
            continue
        left = [outcome for outcome in trial.outcomes(cases, extra) if not outcome.report]
        if not left:
            return extra, []
        if ordinary and len(left) < len(failures) and all(o.case.kind != ORDINARY for o in left):
            best, failures = extra, left
    return best, failures


def _alternatives(trial: Trial, cases: list[Case], found: Conventions) -> Iterator[Convention]:
    """Some options cannot tell two conventions apart: a 3×3 window sees only one pixel of a border."""
    topics = {convention.topic for convention in found}
    for other in trial.subject.recipe.conventions:
        if other.topic in topics and other not in found:
            extra = (*(c for c in found if c.topic != other.topic), other)
            if all(trial.accepts(case, extra) and trial.outcome(case, extra).report for case in cases[::-1]):
                yield other


def _shrink(trial: Trial, failure: Outcome, extra: Conventions) -> Outcome:
    """Lessen one size after another, for as long as the case still fails."""
    case = failure.case
    for size in case.size.lessened() if case.size else ():
        smaller = trial.subject.case(case.kind, size, case.repeat)
        if smaller.elements < case.elements and trial.accepts(smaller, extra):
            outcome = trial.outcome(smaller, extra)
            if not outcome.report:
                return _shrink(trial, outcome, extra)
    return failure


def _calling_hint(verdict: Verdict) -> str:
    """A function that never runs is likelier called wrongly than wrong."""
    if all("it raised TypeError" in " ".join(outcome.report.faults) for outcome in verdict.outcomes):
        return "It gets NumPy arrays unless you pass framework=, and check.describe(reference) lists them."
    return ""


def _rounding_hint(trial: Trial, failures: list[Outcome], extra: Conventions) -> str:
    """Small errors everywhere suggest a step in less precision. TF32 has the fraction of a float16."""

    def is_rounding(failure: Outcome, dtype: str) -> bool:
        limit = trial.subject.tolerance(failure.case, trial.with_known(extra), dtype)
        return failure.report.tolerance < failure.report.error <= limit

    for dtype, words in (("float32", "float32"), ("float16", "float16 or TF32")):
        if all(is_rounding(failure, dtype) for failure in failures):
            return f"The errors are as small as the rounding of {words}."
    return ""
