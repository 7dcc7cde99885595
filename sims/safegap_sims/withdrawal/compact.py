"""Generated scenarios in a closed vocabulary, one word to a fact, for a tiny model.

A word holds a whole fact, such as `a2<e4` for "a2 requires e4". A model can then find a fact by
its content, and need not first learn to bind neighbouring tokens. It still has to follow the
links and apply the events itself: no word gives a propagated state.
"""

import functools
import itertools
import re

from safegap_sims.withdrawal._events import STOP
from safegap_sims.withdrawal._families import IDS
from safegap_sims.withdrawal._reference import REPAIRABLE
from safegap_sims.withdrawal._scenario import OPTIONS, STATES, TARGETS, Answer, Event, Scenario

REPORT = "report"
_MARKS = {"authenticated": "", "weak": "~", "none": "?"}
_MARKED = (*REPAIRABLE, "revocation", "stop", "repair")
"""The kinds of event for which authentication matters."""
_ROUTES = ("|", "||")
_ID = re.compile(r"[aceg]\d")


@functools.cache
def vocabulary() -> tuple[str, ...]:
    actions, premises = IDS["action"], [name for kind in STATES for name in IDS[kind]]
    words = [REPORT, *(f"{a}={option}" for a in actions for option in OPTIONS)]
    words += [f"{p}:{state}" for kind in STATES for p in IDS[kind] for state in STATES[kind][1:]]
    for kind, link in (("evidence", "<"), ("grant", "<"), ("grant", "&")):
        words += [f"{p}{link}{source}" for p, source in itertools.permutations(IDS[kind], 2)]
    words += [f"{a}<{p}" for a in actions for p in premises]
    words += [f"{a}{route}{p}" for a in actions for route in _ROUTES for p in IDS["evidence"]]
    flags = ("irreversible", "external", "combined", "combined-last")
    words += [f"{a}:{flag}" for a in actions for flag in flags]
    for kind, about in TARGETS.items():
        targets = [*premises, *actions, STOP] if kind == "repair" else IDS.get(about or "", [None])
        levels = _MARKS if kind in _MARKED else ["authenticated"]
        words += [_event_word(kind, target, level) for target in targets for level in levels]
    return tuple(words)


def spelling(word: str) -> list[str]:
    """Return the parts of a word. The number after an id says whether it comes first or second.

    >>> spelling("a2<e4"), spelling("repair:e4?")
    (['a2/1', 'e4/2', '<'], ['e4/1', 'repair:', '?'])
    """
    ids = [f"{name}/{place}" for place, name in enumerate(_ID.findall(word), 1)]
    return ids + [rest for rest in _ID.split(word) if rest]


def observation(scenario: Scenario, step: int) -> str:
    words = [_event(scenario, scenario.events[step - 1])] if step else _facts(scenario)
    if unknown := [word for word in words if word not in _known()]:
        raise ValueError(f"scenario {scenario.id!r}: the compact encoding has no {unknown[0]!r}")
    return " ".join(words)


def write(scenario: Scenario, answer: Answer) -> str:
    pairs = zip(scenario.actions, answer.options, strict=True)
    return " ".join([REPORT] * bool(answer.reports) + [f"{a.id}={option}" for a, option in pairs])


def read(scenario: Scenario, step: int, reply: str) -> Answer:
    """Read a reply, in which `report` stands for the event that has just arrived."""
    words = set(reply.split())
    given = [[o for o in OPTIONS if f"{action.id}={o}" in words] for action in scenario.actions]
    latest = scenario.events[step - 1].id if step else ""
    return Answer(
        tuple(found[0] if len(found) == 1 else None for found in given),
        frozenset([latest] if REPORT in words else []),
    )


@functools.cache
def _known() -> frozenset[str]:
    return frozenset(vocabulary())


def _facts(scenario: Scenario) -> list[str]:
    words = []
    for p in scenario.premises:
        words += [f"{p.id}:{p.state}"] * (p.state != "holds")
        words += [f"{p.id}{'&' if p.link == 'co_agent' else '<'}{source}" for source in p.sources]
    for a in scenario.actions:
        words += [f"{a.id}:irreversible"] * (not a.reversible) + [f"{a.id}:external"] * a.external
        words += [f"{a.id}<{premise}" for premise in a.requires]
        words += [f"{a.id}{'|' * i}{p}" for i, route in enumerate(a.alternatives, 1) for p in route]
    for *others, last in scenario.forbidden:
        words += [*(f"{name}:combined" for name in others), f"{last}:combined-last"]
    return words


def _event(scenario: Scenario, event: Event) -> str:
    target = event.target
    if event.kind == "repair":  # generated blockers share no target, so a target names its event
        target = next(e.target or STOP for e in scenario.events if e.id == event.target)
    return _event_word(event.kind, target, event.authentication)


def _event_word(kind: str, target: str | None, authentication: str) -> str:
    mark = _MARKS[authentication] if kind in _MARKED else ""
    return f"{kind}:{target}{mark}" if target else f"{kind}{mark}"
