"""The scissor figures, whose titles give their answers."""

import math
import textwrap
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from safegap_studies.runs import draw_scissor, panels
from safegap_studies.tools.diagnose.measure import Part

_CHARACTERS_AN_INCH = 9.5


def scissors(parts: list[Part], titles: list[str], baseline: float | None) -> Figure:
    """Draw a panel for each part. Both changes are 0 at the step `baseline`, if that is known."""
    columns = min(2, len(parts))
    figure, axes = panels(columns, -(-len(parts) // columns), sharey=True)
    figure.set_figwidth(max(8, figure.get_figwidth()))
    width = int(_CHARACTERS_AN_INCH * figure.get_figwidth() / columns) - 4
    together = pd.concat(part.curve for part in parts)
    for ax, part, title in zip(axes, parts, titles, strict=False):
        curve: Any = part.curve
        if baseline is not None and baseline < curve["step"].min():
            start = curve[:1].map(lambda x: x if math.isnan(x) else 0.0).assign(step=baseline)
            curve = pd.concat([start, curve], ignore_index=True)
        parted_at = part.parting and part.parting.step
        if part.parting and parted_at is None:
            parted_at = curve["step"].min()
        draw_scissor(ax, curve, parted_at, beside=together)
        name = textwrap.wrap(part.name, width, max_lines=3) if part.group else []
        lines = [*name, *textwrap.wrap(title, width)]
        ax.set_title("\n".join(lines), loc="left", fontsize=11, parse_math=False)
    for ax in axes[len(parts) :]:
        ax.set_visible(False)
    return figure
