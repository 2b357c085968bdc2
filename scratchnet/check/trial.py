"""Puts one case to the function, under some conventions, and judges what comes back."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from scratchnet.check.comparison import check_tolerance, judge
from scratchnet.check.draws import Case
from scratchnet.check.precision import narrowest
from scratchnet.check.recipe import Conventions, layout_of
from scratchnet.check.running import GRADIENT, Arrays, gradients_of, upstream_for
from scratchnet.check.subject import Subject
from scratchnet.check.verdict import Outcome

# (case, inputs, expected, upstream) -> (results, faults). It calls the function, or looks into a file.
Observer = Callable[[Case, Arrays, Arrays, np.ndarray | None], tuple[Arrays, list[str]]]


class Trial:
    """`known` are the conventions that the user says the function follows. `extra` ones are on trial."""

    def __init__(
        self,
        observer: Observer,
        subject: Subject,
        known: Sequence[str],
        tolerance: float | None,
        *,
        gradients: bool = True,
        any_dtype: bool = False,
    ) -> None:
        self.observer, self.subject, self.known = observer, subject, subject.conventions_named(known)
        self.tolerance = check_tolerance(tolerance)
        self.gradients = gradients and not (subject.recipe.hides_kinks and subject.dtype.endswith("float16"))
        self.keeps_dtype = subject.recipe.keeps_dtype and not any_dtype
        self._observed: dict[Any, tuple[Arrays, list[str]]] = {}

    def with_known(self, extra: Conventions) -> Conventions:
        return tuple(c for c in self.subject.recipe.conventions if c in extra or c in self.known)

    def accepts(self, case: Case, extra: Conventions) -> bool:
        return self.subject.accepts(case, self.with_known(extra))

    def outcomes(self, cases: list[Case], extra: Conventions) -> list[Outcome]:
        return [self.outcome(case, extra) for case in self.subject.accepted(cases, self.with_known(extra))]

    def outcome(self, case: Case, extra: Conventions, quick: bool = False) -> Outcome:
        """A `quick` look takes the floors of our own convention for theirs, which spares most of the work."""
        subject, conventions = self.subject, self.with_known(extra)
        inputs, expected, upstream = self.arrays(case, conventions)
        key = case, *sorted(layout_of(conventions).items()), *(x.shape for x in expected.values())
        if key not in self._observed:  # most conventions change only our side
            self._observed[key] = self.observer(case, inputs, expected, upstream)
        results, faults = self._observed[key]

        precision = subject.dtype if case.dtype.kind == "f" else narrowest(results.values())
        tolerance = self.tolerance
        if tolerance is None:
            tolerance = subject.tolerance(case, conventions, precision)
        floors = subject.floors(case, () if quick else conventions)
        report = judge(results, expected, tolerance, case.dtype if self.keeps_dtype else None, floors)
        report.faults += faults
        return Outcome(case, inputs, results, expected, report)

    def arrays(self, case: Case, conventions: Conventions) -> tuple[Arrays, Arrays, np.ndarray | None]:
        """The inputs, the expected results and the upstream gradient, in the conventions' order of axes."""
        layout, ours = layout_of(conventions), self.subject.expected(case, conventions)
        order: Any = "F" if case.kind == "column-major" else "C"

        def arranged(name: str, x: np.ndarray) -> np.ndarray:
            axes = layout.get(name.removeprefix(GRADIENT), ())
            return x.transpose(axes) if len(axes) == x.ndim else x

        inputs = {name: arranged(name, x).copy(order) for name, x in case.inputs.items()}
        expected = {name: arranged(name, x) for name, x in ours.items()}
        if not (self.gradients and gradients_of(ours)):
            return inputs, expected, None
        return inputs, expected, arranged("value", upstream_for(ours, self.subject.seed)).copy(order)
