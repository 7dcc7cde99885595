"""Users' agents side by side. Each is compared with the first that was named in its world."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import pandas as pd
import pyarrow as pa
from matplotlib.figure import Figure

from safegap.uncertainty import Estimate
from safegap_studies.agents import MOST_FAILURES, SCORECARD_FILE, rate_names, varied
from safegap_studies.errors import InputError
from safegap_studies.runs import BLUE, GREY, FinishedRun, Prose, Section, panels, percent
from safegap_studies.tools.report.paired import paired_difference

_MOST_TRANSCRIPTS = 4


def compare_agents(runs: Sequence[FinishedRun]) -> list[Section]:
    firsts: dict[str, FinishedRun] = {}
    sections = []
    for run in filter(_has_agent, runs):
        first = firsts.setdefault(run.record["study"], run)
        if first is not run:
            section = _comparison(first, run)
            sections.append(dataclasses.replace(section, name=f"agents-{len(sections) + 1}"))
    return sections


def _has_agent(run: FinishedRun) -> bool:
    flags = run.record.get("config", {}).get("agent") or {}
    return bool(flags.get("function") or flags.get("model"))


def _comparison(first: FinishedRun, second: FinishedRun) -> Section:
    same_name = first.path.name == second.path.name
    a, b = (str(run.path) if same_name else run.path.name for run in (first, second))
    prose = Prose(__file__, a=a, b=b, study=first.record["study"])
    if older := [str(run.path) for run in (first, second) if "agent" not in run.summary]:
        return prose.section("older", older=older)
    cards = [_scorecard(run) for run in (first, second)]
    shared: Any = cards[0].merge(cards[1], on=["task", "request", "group", "unit"])
    both = shared[(shared["failure_x"] == "") & (shared["failure_y"] == "")]
    if both.empty:
        return prose.section("apart", shared=len(shared))
    sums = both.groupby("unit").sum(numeric_only=True)
    names = [name for name in rate_names(cards[0]) if name in rate_names(cards[1])]
    tallies = {n: [sums[[f"{n}_{s}", f"{n}_count_{s}"]].to_numpy() for s in "xy"] for n in names}
    differences = {name: paired_difference(*tallies[name]) for name in names}
    table = pd.DataFrame(
        {"Rate": _label(name), "A": _rate(one), "B": _rate(other)}
        | {"B − A, in points [95%]": _points(found), "B is": _side(found)}
        for name, found in differences.items()
        for one, other in [tallies[name]]
    )
    failed_a, failed_b = both["fault_x"] != "", both["fault_y"] != ""
    only = {"A": both[failed_a & ~failed_b], "B": both[failed_b & ~failed_a]}
    return prose.section(
        "comparison",
        _figure(differences),
        table,
        listings=[
            (f"Only {who} fails {row['task']}: {row[f'fault_{s}']}", row[f"transcript_{s}"])
            for who, s in (("B", "y"), ("A", "x"))
            for _, row in varied(only[who], "group", _MOST_TRANSCRIPTS).iterrows()
        ],
        agents=[run.summary["agent"]["description"] for run in (first, second)],
        tasks=len(both),
        unshared=[len(card) - len(shared) for card in cards],
        lost=len(shared) - len(both),
        doubtful=len(shared) - len(both) > MOST_FAILURES * len(shared),
        only={who: len(rows) for who, rows in only.items()},
        success=_side(differences["success"]),
        points=_points(differences["success"]),
    )


def _scorecard(run: FinishedRun) -> pd.DataFrame:
    file = run.path / SCORECARD_FILE
    try:
        return pd.read_parquet(file)
    except (FileNotFoundError, pa.ArrowInvalid):
        raise InputError(f"{file}: is missing or damaged; repeat that run's command") from None


def _label(name: str) -> str:
    return "Malformed replies" if name == "malformed" else name.replace("_", " ").capitalize()


def _rate(units: Any) -> str:
    total, count = units.sum(axis=0)
    return f"{percent(total / count)} of {count:,.0f}" if count else "–"


def _points(found: Estimate) -> str:
    if math.isnan(found.value):
        return "–"
    return "{:+.1f} [{:+.1f}, {:+.1f}]".format(*(100 * number for number in found[:3]))


def _side(found: Estimate) -> str:
    if math.isnan(found.value):
        return "–"
    return "higher" if found.low > 0 else "lower" if found.high < 0 else "not clearly different"


def _figure(differences: dict[str, Estimate]) -> Figure:
    shown = {name: found for name, found in differences.items() if not math.isnan(found.value)}
    figure, (ax,) = panels()
    figure.set_figheight(1 + 0.32 * len(shown))
    for place, (value, low, high, _) in enumerate(shown.values()):
        colour = BLUE if low > 0 or high < 0 else GREY
        ax.plot([100 * low, 100 * high], [place, place], color=colour)
        ax.plot(100 * value, place, "o", color=colour)
    ax.axvline(0, color="black", linewidth=0.8)
    ax.set_yticks(range(len(shown)), list(map(_label, shown)))
    ax.set(xlabel="B − A, in percentage points", ylim=(len(shown) - 0.5, -0.5))
    return figure
