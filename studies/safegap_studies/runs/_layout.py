"""A figure's final layout, in which no title or label is cut off."""

import io
import textwrap
from collections.abc import Iterator
from typing import Any

from matplotlib import rc_context
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.text import Text

_DPI = 160
_OVERHANG_INCHES = 0.15
"""How much longer than its panel a title or a label may be: there is a margin on each side."""
_PASSES = 3
"""Wrapping one text shrinks its panel, so that another may no longer fit."""


def as_png(figure: Figure) -> bytes:
    """Fix the layout for every later file too. With any engine, `savefig` draws twice."""
    FigureCanvasAgg(figure)
    figure.set_dpi(_DPI)
    engine = figure.get_layout_engine()
    for last in (*[False] * _PASSES, True):
        if engine is not None:
            engine.execute(figure)
        if last or not sum(_wrap(*place) for place in _places(figure)):
            break
    with rc_context({"figure.autolayout": False, "figure.constrained_layout.use": False}):
        figure.set_layout_engine(None)
    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=_DPI)
    return png.getvalue()


def _places(figure: Any) -> Iterator[tuple[Any, float]]:
    """Yield each title and label with its room in pixels. Matplotlib's layout ignores lengths."""
    spare = _OVERHANG_INCHES * _DPI
    for text in figure.texts:
        yield text, (figure.bbox.height if _upright(text) else figure.bbox.width) - 2 * spare
    for ax in figure.axes:
        titles = (t for t in ax.get_children() if isinstance(t, Text) and t not in ax.texts)
        for text in (*titles, ax.xaxis.label):
            yield text, ax.bbox.width + spare
        yield (
            ax.yaxis.label,
            (ax.bbox.height if _upright(ax.yaxis.label) else ax.bbox.width) + spare,
        )


def _upright(text: Text) -> bool:
    return text.get_rotation() % 180 == 90


def _wrap(text: Text, room: float) -> bool:
    """Break a text into lines that fit, and return whether it needed that."""

    def length() -> float:
        extent = text.get_window_extent()
        return extent.height if _upright(text) else extent.width

    lines = text.get_text().split("\n")
    formula = text.get_parse_math() and "$" in text.get_text()
    if formula or not any(lines) or length() <= room:
        return False
    for width in range(int(max(map(len, lines)) * room / length()), 0, -1):
        text.set_text("\n".join(textwrap.fill(line, width) for line in lines))
        if length() <= room:
            break
    return True
