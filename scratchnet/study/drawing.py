"""The report's pictures, as addresses that hold the picture itself, and its lines, as SVG points."""

import base64
import io
from typing import Any

import numpy as np
from PIL import Image

from scratchnet.data import resize
from scratchnet.data.framing import prepare_scan
from scratchnet.data.prepare import resize_mask
from scratchnet.study.exhibits import Curves
from scratchnet.study.metrics import roc_curve
from scratchnet.study.overlap import rim

PICTURE = 160  # pixels a side
CURVE_POINTS = 400
TRUE, PREDICTED = (86, 180, 233), (230, 159, 0)  # blue and orange, which colour-blind readers can tell apart


def picture(
    image: np.ndarray,
    truth: np.ndarray | None = None,
    mask: np.ndarray | None = None,
    heat: np.ndarray | None = None,
) -> str:
    """A whole scan, scaled to 8 bits and square, under its heatmap and outlines."""
    grey = resize(prepare_scan(image).image, PICTURE)
    if truth is None and mask is None and heat is None:
        return _address(Image.fromarray(grey).save, "jpeg", quality=85)
    colour = np.dstack([grey] * 3)
    if heat is not None:  # from clear through red to yellow
        h = resize(np.rint(255 * heat).astype(np.uint8), PICTURE)[..., None] / 255
        glow = 255 * np.clip(h * [3, 2, 0] - [0, 1, 0], 0, 1)
        colour = (colour + 0.65 * h * (glow - colour)).astype(np.uint8)
    for region, ink in ((truth, TRUE), (mask, PREDICTED)):
        if region is not None:
            colour[rim(resize_mask(region, PICTURE))] = ink
    return _address(Image.fromarray(colour).save, "png")


def chart(curves: Curves) -> str:
    import matplotlib
    from matplotlib.figure import Figure

    with matplotlib.rc_context({"text.parse_math": False}):  # a $ in a name is a $
        figure = Figure(figsize=(6.4, 3.2), layout="constrained")
        axes = figure.add_subplot(xlabel=curves.step, ylabel=curves.quantity)
        for name, values in curves.lines.items():
            axes.plot(np.arange(1, len(values) + 1), values, ".-" if len(values) < 40 else "-", label=name)
        axes.locator_params(axis="x", integer=True)
        axes.legend()
        return _address(figure.savefig, "png", dpi=120)


def _address(save: Any, kind: str, **options: Any) -> str:
    save(file := io.BytesIO(), format=kind, **options)
    return f"data:image/{kind};base64,{base64.b64encode(file.getvalue()).decode()}"


def roc_points(positive: np.ndarray, score: np.ndarray) -> str:
    """An ROC curve as the points of an SVG polyline in a square of 100; none if the class was not tested."""
    return _polyline(np.column_stack(roc_curve(positive, score)))


def share_curve(accuracy: np.ndarray) -> dict[str, Any]:
    """Accuracy against the share answered, on an axis that starts at `least` percent."""
    least = 20 * min(int(5 * accuracy.min()), 4)
    shares = np.arange(1, len(accuracy) + 1) / len(accuracy)
    heights = (100 * accuracy - least) / (100 - least)
    return {"least": least, "points": _polyline(np.column_stack([shares, heights]))}


def _polyline(points: np.ndarray) -> str:
    kept = points[np.unique(np.linspace(0, len(points) - 1, CURVE_POINTS).astype(int))]
    return " ".join(f"{100 * x:.1f},{100 - 100 * y:.1f}" for x, y in kept if np.isfinite(x + y))


def spider_points(radii: list[float]) -> list[tuple[float, float]]:
    """The corners of a spider plot's polygon, clockwise from the top."""
    angles = 2 * np.pi * np.arange(len(radii)) / len(radii)
    return [(round(r * np.sin(a), 1), round(-r * np.cos(a), 1)) for r, a in zip(radii, angles, strict=True)]
