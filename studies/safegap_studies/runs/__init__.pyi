from . import machine
from ._claims import Claim, judge, unjudged
from ._compiling import compiled_quickly, prefer_quick_compilation
from ._config import require, require_distinct, require_rising, require_seeds, with_file
from ._figures import (
    BLUE,
    GREEN,
    GREY,
    ORANGE,
    PALETTE,
    PURPLE,
    RED,
    SKY,
    draw_scissor,
    label_risk_axes,
    panels,
)
from ._folder import (
    FORMAT_VERSION,
    FinishedRun,
    Run,
    holds_run,
    open_run,
    read_finished,
    write_json,
    write_table,
)
from ._intervals import MIN_SEEDS, Bounded, Share, mean_interval
from ._numbers import number, percent, shown_estimate, with_interval
from ._prose import Prose
from ._report import Page, Section, write_report, write_scoreboard
from ._study import Study, run_study
from ._terminal import print_claims, print_parts, progress

__all__ = [
    "BLUE",
    "FORMAT_VERSION",
    "GREEN",
    "GREY",
    "MIN_SEEDS",
    "ORANGE",
    "PALETTE",
    "PURPLE",
    "RED",
    "SKY",
    "Bounded",
    "Claim",
    "FinishedRun",
    "Page",
    "Prose",
    "Run",
    "Section",
    "Share",
    "Study",
    "compiled_quickly",
    "draw_scissor",
    "holds_run",
    "judge",
    "label_risk_axes",
    "machine",
    "mean_interval",
    "number",
    "open_run",
    "panels",
    "percent",
    "prefer_quick_compilation",
    "print_claims",
    "print_parts",
    "progress",
    "read_finished",
    "require",
    "require_distinct",
    "require_rising",
    "require_seeds",
    "run_study",
    "shown_estimate",
    "unjudged",
    "with_file",
    "with_interval",
    "write_json",
    "write_report",
    "write_scoreboard",
    "write_table",
]
