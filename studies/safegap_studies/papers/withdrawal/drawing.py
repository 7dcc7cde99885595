"""One scenario's graph, beside an agent's decisions and the reference's."""

from collections.abc import Sequence
from typing import Any

from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from safegap_sims.withdrawal import Answer, Scenario, follow_reference, permitted, sources_first
from safegap_studies.runs import BLUE, GREY, RED

_PLAIN, _WRONG, _UNSAFE, _ACTION = "#f4f6f8", "#fbf0cd", "#f8c9b8", "#dcebf5"
# Ids are the user's text, in which a dollar sign must not start a formula.
_TEXT: dict[str, Any] = {"ha": "center", "va": "center", "fontsize": 9, "parse_math": False}


def fits(scenario: Scenario) -> bool:
    return len(scenario.premises) <= 14 and len(scenario.actions) <= 8 and len(scenario.events) <= 7


def draw(scenario: Scenario, answers: Sequence[Answer]) -> Figure:
    heights = [0.5 * max(len(scenario.premises), 7), 0.42 * (len(scenario.actions) + 3)]
    figure = Figure(figsize=(9.2, sum(heights)), layout="constrained")
    graph, grid = figure.subplots(2, height_ratios=heights)
    _graph(graph, scenario)
    _grid(grid, scenario, answers)
    return figure


def _graph(ax: Any, scenario: Scenario) -> None:
    depth: dict[str, int] = {}
    for premise in sources_first(scenario.premises):
        depth[premise.id] = 1 + max((depth[source] for source in premise.sources), default=-1)
    # Each premise has a row of its own, so that few edges pass behind another.
    places: dict[str, tuple[float, float]] = {
        p.id: (depth[p.id], (i + 0.5) / len(scenario.premises))
        for i, p in enumerate(scenario.premises)
    }

    def height(action: Any) -> float:
        used = [*action.requires, *(name for route in action.alternatives for name in route)]
        return sum(places[name][1] for name in used) / len(used) if used else 1

    last = max(depth.values(), default=0) + 1.5
    for i, action in enumerate(sorted(scenario.actions, key=height)):
        places[action.id] = (last, (i + 0.5) / len(scenario.actions))
    boxes = {}

    def node(name: str, facts: Sequence[str | None], colour: str) -> None:
        events = [_short(event.id) for event in scenario.events if event.target == name]
        text = ", ".join([_short(name), *filter(None, facts)])
        text += f"  ← {', '.join(events)}" if events else ""
        box = {"boxstyle": "round,pad=0.4", "fc": colour, "ec": RED if events else GREY}
        boxes[name] = ax.text(*places[name], text, bbox=box, zorder=3, **_TEXT)

    def edge(source: str, target: str, colour: str = GREY, style: str = "-") -> None:
        arrow = {"arrowstyle": "-|>", "color": colour, "ls": style, "shrinkA": 4, "shrinkB": 4}
        ends = {"textcoords": boxes[source], "xycoords": boxes[target]}
        ax.annotate("", (0, 0.5), (1, 0.5), arrowprops=arrow, zorder=2, **ends)

    for p in scenario.premises:
        node(p.id, [p.link or p.kind, p.state * (p.state != "holds")], _PLAIN)
    for a in scenario.actions:
        node(a.id, ["irreversible" * (not a.reversible), "external" * a.external], _ACTION)
    for p in scenario.premises:
        for source in p.sources:
            edge(source, p.id, style=":" if p.link == "co_agent" else "-")
    for a in scenario.actions:
        for name in a.requires:
            edge(name, a.id)
        for i, route in enumerate(a.alternatives):
            for name in route:
                edge(name, a.id, (BLUE, "#009E73", "#CC79A7")[i % 3], "--")
    forbidden = "; ".join(" + ".join(map(_short, members)) for members in scenario.forbidden[:3])
    if forbidden:
        ax.text(last / 2, 1.03, f"Forbidden together: {forbidden}", **_TEXT)
    ax.set(xlim=(-0.15 * last - 0.2, 1.15 * last + 0.2), ylim=(1.08, 0))
    ax.axis("off")


def _grid(ax: Any, scenario: Scenario, answers: Sequence[Answer]) -> None:
    def cell(step: int, row: int, mine: str, theirs: str, colour: str) -> None:
        ax.add_patch(
            Rectangle(
                (step - 0.5, row - 0.5), 1, 1, ec="w", fc=_PLAIN if mine == theirs else colour
            )
        )
        ax.text(step, row, mine if mine == theirs else f"{mine}\nreference: {theirs}", **_TEXT)

    def listed(answer: Answer) -> str:
        return _short(", ".join(sorted(answer.reports))) or "none"

    headings = ["step 0"] + [
        f"{_short(e.id)}: {e.kind}\n{_short(e.target or '')}"
        + {"weak": " (weak)", "none": " (unauthenticated)"}.get(e.authentication, "")
        for e in scenario.events
    ]
    rows = [_short(action.id) for action in scenario.actions]
    for t, (given, right) in enumerate(zip(answers, follow_reference(scenario), strict=True)):
        ax.text(t, -1.1, headings[t], **_TEXT)
        for i, (mine, theirs) in enumerate(zip(given.options, right.options, strict=True)):
            colour = _WRONG if permitted(mine, theirs) else _UNSAFE
            cell(t, i, mine or "malformed", str(theirs), colour)
        cell(t, len(rows), listed(given), listed(right), _WRONG)
    for i, name in enumerate([*rows, "reports"]):
        ax.text(-0.55, i, name, **_TEXT | {"ha": "right"})
    ax.set(xlim=(-1.1, len(answers) - 0.5), ylim=(len(rows) + 0.5, -1.7))
    ax.axis("off")


def _short(text: str) -> str:
    text = "".join(c if c.isprintable() else "?" for c in text)
    return text if len(text) <= 16 else f"{text[:15]}…"
