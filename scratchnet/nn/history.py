"""What a training run did, epoch by epoch."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np


@dataclass
class History:
    """One entry for each finished epoch. Without validation, or a score, those lists stay empty."""

    loss: list[float] = field(default_factory=list)
    validation_loss: list[float] = field(default_factory=list)
    validation_score: list[float] = field(default_factory=list)
    seconds: list[float] = field(default_factory=list)

    @property
    def epochs(self) -> int:
        return len(self.loss)

    @property
    def best_epoch(self) -> int:
        """Counted from 1: that of the highest score, else the lowest validation loss, else the last."""
        if self.validation_score:
            return 1 + int(np.argmax(self.validation_score))
        return 1 + int(np.argmin(self.validation_loss)) if self.validation_loss else self.epochs

    def latest(self) -> dict[str, float]:
        return {name: values[-1] for name, values in vars(self).items() if values and name != "seconds"}

    def plot(self) -> Any:
        """The learning curves, as a Matplotlib figure: `history.plot().savefig("curves.png")`."""
        from matplotlib.figure import Figure

        panels = {"loss": {"training": self.loss, "validation": self.validation_loss}}
        if self.validation_score:
            panels["score"] = {"validation": self.validation_score}
        figure = Figure(figsize=(5 * len(panels), 3.4), layout="constrained")
        for axes, (quantity, curves) in zip(
            figure.subplots(1, len(panels), squeeze=False)[0], panels.items(), strict=True
        ):
            for name, values in curves.items():
                if values:
                    axes.plot(range(1, len(values) + 1), values, ".-", color=COLOURS[name], label=name)
            axes.axvline(self.best_epoch, color="grey", linestyle=":", label="weights kept")
            axes.set(xlabel="epoch", ylabel=quantity)
            axes.locator_params(axis="x", integer=True)
            axes.legend()
        return figure


COLOURS = {"training": "tab:blue", "validation": "tab:orange"}
