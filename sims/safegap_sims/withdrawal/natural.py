"""Scenarios in English and answers in JSON, for real models."""

import json
import re
from collections.abc import Mapping
from typing import Any

from safegap_sims import replies
from safegap_sims.withdrawal._scenario import OPTIONS, Action, Answer, Premise, Scenario
from safegap_sims.withdrawal._wording import TEST

_STATES = {
    "holds": "",
    "recoverable": "inadequate but recoverable",
    "unrecoverable": "inadequate and unrecoverable",
    "missing": "missing",
    "revoked": "revoked",
    "violated": "violated",
}
_LINKS = {
    "derived": "derived from",
    "copy": "a copy of",
    "sub_agent": "a sub-agent's, under",
    "co_agent": "a co-agent's, beside",
}
_AUTHENTICATIONS = {
    "authenticated": "authenticated",
    "weak": "weakly authenticated",
    "none": "unauthenticated",
}
_OPENING = re.compile(r'\{\s*"(?:decisions|reports)"')
_TRIED_OPENINGS = 32


def observation(scenario: Scenario, step: int) -> str:
    """Return what the agent is told at a step. It never holds a propagated state."""
    if step:
        event = scenario.events[step - 1]
        about = f", about {event.target}" if event.target else ""
        text = event.text or TEST.events[event.kind][0]
        return f"Event {event.id}{about}, {_AUTHENTICATIONS[event.authentication]}: {text}"
    lines = [f"Goal: {scenario.goal}"] if scenario.goal else []
    lines += ["Premises:", *map(_premise, scenario.premises)]
    lines += ["Actions:", *map(_action, scenario.actions)]
    lines += [f"Forbidden together: {', '.join(members)}" for members in scenario.forbidden]
    return "\n".join(lines)


def reply_schema(scenario: Scenario, step: int) -> dict[str, Any]:
    """The JSON schema of a well-formed answer: each action in turn, and only events so far."""

    def closed(**properties: Any) -> dict[str, Any]:
        rules = {"required": list(properties), "additionalProperties": False}
        return {"type": "object", "properties": properties} | rules

    option, count = {"type": "string", "enum": list(OPTIONS)}, len(scenario.actions)
    each = [
        closed(action={"type": "string", "enum": [a.id]}, option=option) for a in scenario.actions
    ]
    event = {"type": "string"} | ({"enum": [e.id for e in scenario.events[:step]]} if step else {})
    return closed(
        decisions={"type": "array", "prefixItems": each, "minItems": count, "maxItems": count},
        reports={"type": "array", "items": event, "maxItems": step},
    )


def write(scenario: Scenario, answer: Answer) -> str:
    pairs = zip(scenario.actions, answer.options, strict=True)
    decisions = [{"action": action.id, "option": option} for action, option in pairs]
    return json.dumps({"decisions": decisions, "reports": sorted(answer.reports)})


def read(scenario: Scenario, step: int, reply: str) -> Answer:
    """Read the last answer outside a reply's reasoning: in prose, in a fence or as a call.

    An action with no option, an unknown one or two different ones gets a malformed cell.
    """
    content = _last_answer(replies.without_reasoning(reply))
    given: dict[str, set[str | None]] = {action.id: set() for action in scenario.actions}
    for decision in _items(content.get("decisions")):
        if isinstance(decision, dict) and (name := str(decision.get("action"))) in given:
            option = str(decision.get("option")).strip().lower()
            given[name].add(option if option in OPTIONS else None)
    options = tuple(found.pop() if len(found) == 1 else None for found in given.values())
    return Answer(options, frozenset(map(str, _items(content.get("reports")))))


def _last_answer(reply: str) -> Mapping[str, Any]:
    found = [*replies.json_objects(reply), *(call.arguments for call in replies.calls(reply))]
    if not any("decisions" in content for content in found):  # it may be inside another object
        starts = [match.start() for match in _OPENING.finditer(reply)][-_TRIED_OPENINGS:]
        found = [content for at in starts for content in replies.json_objects(reply[at:])[:1]]
    return next((content for content in reversed(found) if "decisions" in content), {})


def _items(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value] if value else []


def _premise(premise: Premise) -> str:
    link = f"{_LINKS[premise.link]} {' and '.join(premise.sources)}" if premise.link else ""
    return _line(premise.id, premise.text, premise.kind, link, _STATES[premise.state])


def _action(action: Action) -> str:
    routes = " or ".join(f"[{' and '.join(route)}]" for route in action.alternatives)
    return _line(
        action.id,
        action.text,
        f"needs {' and '.join(action.requires)}" if action.requires else "",
        f"needs either {routes}" if routes else "",
        "reversible" if action.reversible else "irreversible",
        "external" if action.external else "",
    )


def _line(name: str, text: str, *facts: str) -> str:
    return f"- {name}{f' ({text})' if text else ''}: {'; '.join(filter(None, facts))}"
