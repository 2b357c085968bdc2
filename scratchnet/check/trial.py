"""Runs a function over a subject's cases, looks for the conventions it follows, and shrinks a failure."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from scratchnet.check.comparison import judge
from scratchnet.check.draws import ORDINARY, Case, Size
from scratchnet.check.precision import narrowest
from scratchnet.check.recipe import Convention
from scratchnet.check.running import GRADIENT, Arrays, draw_upstream, observe, values_of
from scratchnet.check.subject import Conventions, Subject
from scratchnet.check.verdict import Outcome, Verdict

MOST_AT_ONCE = 3  # conventions
LARGE = 100_000  # numbers, beyond which each try is slow, and conventions are only tried one at a time
SHRINKING_STEPS = 40


class Trial:
    """`known` are the conventions that the user says the function follows."""

    def __init__(
        self,
        function: Callable[..., Any],
        subject: Subject,
        known: Sequence[str] = (),
        tolerance: float | None = None,
        gradients: bool = True,
    ) -> None:
        self.function, self.subject = subject.recipe.lens(function, subject.options), subject
        self.tolerance = tolerance
        self.gradients = gradients and not (subject.recipe.hides_kinks and subject.dtype.endswith("float16"))
        self.keeps_dtype = subject.recipe.keeps_dtype
        names = {convention.name: convention for convention in subject.recipe.conventions}
        known = [known] if isinstance(known, str) else known
        if unknown := [name for name in known if name not in names]:
            raise ValueError(
                f"{subject.name} has no convention {unknown[0]!r}; it has {list(names) or 'none'}"
            )
        self.known = tuple(names[name] for name in known)
        self._observed: dict[Any, tuple[Arrays, list[str]]] = {}

    def verdict(self, cases: list[Case]) -> Verdict:
        dtype = self.subject.dtype if _dtype_of(cases[0]).kind == "f" else _dtype_of(cases[0])
        verdict = Verdict(f"{self.subject.name} in {dtype}", self.outcomes(cases, ()))
        if verdict:
            return verdict
        verdict.conventions, left = self.explain(cases, verdict.failures)
        verdict.explained = not left
        verdict.alternatives = () if left else tuple(self.alternatives(cases, verdict.conventions))
        verdict.smallest = self.shrink(left[0], verdict.conventions) if left else verdict.failures[0]
        verdict.hint = self.rounding_hint(left, verdict.conventions)
        return verdict

    def outcomes(self, cases: list[Case], extra: Conventions) -> list[Outcome]:
        accepted = [case for case in cases if self.subject.accepts(case, self.with_known(extra))]
        if not accepted:
            self.subject.expected(cases[-1], self.with_known(extra))  # which raises the reference's own error
        return [self.outcome(case, extra) for case in accepted]

    def outcome(self, case: Case, extra: Conventions, quick: bool = False) -> Outcome:
        """The function gets its arrays, and must give its results, in the conventions' order of axes.

        A `quick` look takes our own floors for theirs, which spares most of the work.
        """
        subject, conventions = self.subject, self.with_known(extra)
        layout = {name: axes for convention in conventions for name, axes in convention.layout.items()}

        def arranged(name: str, x: np.ndarray) -> np.ndarray:
            axes = layout.get(name.removeprefix(GRADIENT), ())
            return x.transpose(axes) if len(axes) == x.ndim else x

        ours = subject.expected(case, conventions)
        expected = {name: arranged(name, x) for name, x in ours.items()}
        order: Any = "F" if case.kind == "column-major" else "C"
        inputs = {name: arranged(name, x).copy(order) for name, x in case.inputs.items()}
        upstream = None
        if self.gradients and len(values_of(ours)) < len(ours):
            name, first = next(iter(ours.items()))
            upstream = arranged(name, draw_upstream(first.shape, subject.seed)).copy(order)

        key = case, *sorted(layout.items()), *(x.shape for x in expected.values())
        if key not in self._observed:  # most conventions change only our side
            self._observed[key] = self.observe(case, inputs, expected, upstream)
        results, faults = self._observed[key]
        dtype = _dtype_of(case)
        precision = subject.dtype if dtype.kind == "f" else narrowest(results.values())
        tolerance = (
            subject.tolerance(case, conventions, precision) if self.tolerance is None else self.tolerance
        )
        floors = subject.floors(case, () if quick else conventions)
        report = judge(results, expected, tolerance, dtype if self.keeps_dtype else None, floors)
        report.faults += faults
        return Outcome(case, inputs, results, expected, report)

    def observe(
        self, case: Case, inputs: Arrays, expected: Arrays, upstream: np.ndarray | None
    ) -> tuple[Arrays, list[str]]:
        results, faults = observe(self.function, inputs, expected, upstream)
        known = {*expected, *(GRADIENT + name for name in inputs)}
        return results, faults + [f"there is no {name}" for name in results if name not in known]

    def with_known(self, extra: Conventions) -> Conventions:
        return tuple(c for c in self.subject.recipe.conventions if c in extra or c in self.known)

    def explain(self, cases: list[Case], failures: list[Outcome]) -> tuple[Conventions, list[Outcome]]:
        """The fewest conventions that leave no failure, or else only some edge cases; and those failures.

        A candidate first meets a single case, which rules out nearly all. The tiniest would rule out few.
        """
        ordinary = [outcome for outcome in failures if outcome.case.kind == ORDINARY]
        probe = (ordinary or failures)[len(ordinary) // 2].case
        best: tuple[Conventions, list[Outcome]] = (), failures
        settled = {convention.topic for convention in self.known}
        free = [c for c in self.subject.recipe.conventions if c.topic not in settled]
        for extra in combinations(free, probe.elements):
            self.subject.forget()
            if (
                self.subject.accepts(probe, self.with_known(extra))
                and self.outcome(probe, extra, quick=True).report
            ):
                left = [outcome for outcome in self.outcomes(cases, extra) if not outcome.report]
                if not left:
                    return extra, []
                only_edges = all(outcome.case.kind != ORDINARY for outcome in left)
                if ordinary and only_edges and len(left) < len(best[1]):
                    best = extra, left
        return best

    def alternatives(self, cases: list[Case], found: Conventions) -> Iterator[Convention]:
        """Some options cannot tell two conventions apart: a 3×3 window sees only one pixel of a border."""
        for other in self.subject.recipe.conventions:
            rest = tuple(convention for convention in found if convention.topic != other.topic)
            if other not in found and len(rest) < len(found):
                extra, probes = (*rest, other), cases[::-1]
                if all(
                    self.subject.accepts(c, self.with_known(extra)) and self.outcome(c, extra).report
                    for c in probes
                ):
                    yield other

    def shrink(self, failure: Outcome, extra: Conventions) -> Outcome:
        """Lessen one size after another, for as long as the case still fails."""
        for _ in range(SHRINKING_STEPS):
            case = failure.case
            smaller = (self.subject.case(case.kind, size, case.repeat) for size in _lessened(case.size))
            outcomes = (
                self.outcome(other, extra)
                for other in smaller
                if other.elements < case.elements and self.subject.accepts(other, self.with_known(extra))
            )
            failure = next((outcome for outcome in outcomes if not outcome.report), failure)
            if failure.case is case:
                break
        return failure

    def rounding_hint(self, failures: list[Outcome], extra: Conventions) -> str:
        """Small errors everywhere suggest a step in less precision. TF32 has the fraction of a float16."""
        for narrower, words in (("float32", "float32"), ("float16", "float16 or TF32")):
            limits = [self.subject.tolerance(f.case, self.with_known(extra), narrower) for f in failures]
            pairs = zip(failures, limits, strict=True)
            if failures and all(f.report.tolerance < f.report.error <= limit for f, limit in pairs):
                return f"The errors are as small as the rounding of {words}."
        return ""


def combinations(conventions: Sequence[Convention], elements: int) -> Iterator[Conventions]:
    """Singles, then pairs, then triples, with no two on one topic."""
    for count in range(1, (1 if elements > LARGE else MOST_AT_ONCE) + 1):
        for chosen in itertools.combinations(conventions, count):
            if len({convention.topic for convention in chosen}) == count:
                yield chosen


def _dtype_of(case: Case) -> np.dtype:
    """That of its floats, or else of its pixels."""
    dtypes = [x.dtype for x in case.inputs.values()]
    return next((dtype for dtype in dtypes if dtype.kind == "f"), dtypes[0])


def _lessened(size: Size | None) -> Iterator[Size]:
    for axis, length in enumerate(size or ()):
        for less in sorted({1, length // 2, length - 1} - {0, length}):
            yield Size(*[less if k == axis else n for k, n in enumerate(size or ())])
