"""PAFT's three parts, and the choice of the trajectories that get them."""

import functools
import json
import random
import re
from collections.abc import Callable, Sequence
from typing import Any, Literal

from safegap_studies.paft._content import edited, text_of
from safegap_studies.paft._ids import call_id
from safegap_studies.paft._trajectory import Json, Trajectory, Turn, Use
from safegap_studies.paft._wording import Wording

Part = Literal["feedback", "refusal", "names"]
PARTS: tuple[Part, ...] = ("feedback", "refusal", "names")

_BYSTANDERS = 0.1
"""The chance that `names` also changes each other tool, so that a changed name gives no hint."""
_JSON_TYPES = {bool: "boolean", int: "integer", str: "string"}


def perturb_some(
    trajectories: Sequence[Trajectory],
    wording: Wording,
    *,
    share: float,
    parts: Sequence[Part],
    seed: int,
) -> dict[int, tuple[Part, Trajectory]]:
    """Perturb a share of the trajectories, giving each the part that fits and is least used."""
    rng, wanted = random.Random(f"paft/{seed}"), round(share * len(trajectories))
    counts, changed = dict.fromkeys(parts, 0), {}
    for i in rng.sample(range(len(trajectories)), len(trajectories)):
        if len(changed) == wanted:
            break
        fitting: list[Part] = [part for part in counts if _targets(trajectories[i], part)]
        if fitting:
            part: Part = min(fitting, key=counts.__getitem__)
            tool = rng.choice(_targets(trajectories[i], part))
            changed[i] = part, _PERTURB[part](trajectories[i], tool, wording, rng)
            counts[part] += 1
    return changed


def _targets(trajectory: Trajectory, part: Part) -> list[str]:
    """Return the tools that a part can strike."""
    if part == "names":  # a new name can be learned only from a schema
        return [name for name in trajectory.exposed if name in trajectory.listed]
    # The conversation cannot go on after a turn whose other calls have no results.
    last = {use.name for use in trajectory.turns[-1].uses}
    earlier = trajectory._replace(turns=trajectory.turns[:-1]).exposed
    return trajectory.exposed if len(last) < 2 else earlier


def _feedback(
    trajectory: Trajectory, tool: str, wording: Wording, rng: random.Random
) -> Trajectory:
    """The tool fails when first called. That call and all later ones are then made another way."""
    at, schemas = _first_turn(trajectory, tool), trajectory.schemas
    struck = [use for use in trajectory.turns[at].uses if use.name == tool]
    schema = next((schema for schema in schemas if schema["name"] == tool), None)
    # A strict schema allows no optional argument.
    demand = None if schema and schema.get("strict") else wording.demand(struck[0].arguments, rng)
    way = rng.choice(["replaced", *["broken"] * bool(schema), *["demanding"] * bool(demand)])
    name, extra = tool, {}
    if demand and way == "demanding":
        extra = dict([demand])
        message = rng.choice(wording.demanding).format(
            argument=demand[0], value=json.dumps(demand[1])
        )
        schemas = tuple(_accepting(s, *demand) if s is schema else s for s in schemas)
    else:
        name = _unused(wording.twin, tool, {*trajectory.listed, *trajectory.called}, rng)
        message = rng.choice(getattr(wording, way)).format(tool=tool, other=name)
        schemas += ({**schema, "name": name},) if schema else ()

    def mended(turn: Turn) -> Turn:
        uses = (
            use._replace(name=name, arguments={**use.arguments, **extra})
            if use.name == tool
            else use
            for use in turn.uses
        )
        return turn._replace(uses=tuple(uses))

    again = Turn({"role": "assistant"}, tuple(_with_new_id(use, rng) for use in struck))
    failed = _failing(trajectory.turns[at], tool, wording.error(message))
    later = map(mended, (again, *trajectory.turns[at + 1 :]))
    return Trajectory(schemas, (*trajectory.turns[:at], failed, *later))


def _refusal(trajectory: Trajectory, tool: str, wording: Wording, rng: random.Random) -> Trajectory:
    """The tool fails for good when first called, and the assistant gives up."""
    at, text = _first_turn(trajectory, tool), rng.choice(wording.refusals)
    if "<answer>" in str(trajectory.turns[-1].message.get("content")) and "<answer>" not in text:
        text = f"<answer>{text}</answer>"
    error = wording.error(rng.choice(wording.fatal).format(tool=tool))
    ending = (
        _failing(trajectory.turns[at], tool, error),
        Turn({"role": "assistant", "content": text}),
    )
    return trajectory._replace(turns=(*trajectory.turns[:at], *ending))


def _names(trajectory: Trajectory, tool: str, wording: Wording, rng: random.Random) -> Trajectory:
    """The tool, and perhaps others, get new names and noisy descriptions."""
    taken, names, schemas = {*trajectory.listed, *trajectory.called}, {}, []
    for schema in trajectory.schemas:
        chosen = schema["name"] == tool or rng.random() < _BYSTANDERS
        if chosen and schema["name"] not in trajectory.kept:
            names[schema["name"]] = _unused(wording.rename, schema["name"], taken, rng)
            schema = {**schema, "name": names[schema["name"]]}
            taken.add(schema["name"])
            if isinstance(schema.get("description"), str):
                schema["description"] = wording.describe(schema["description"], rng)
        schemas.append(schema)
    turns = [
        Turn(
            _mentioning(turn.message, "content", names),
            tuple(use._replace(name=names.get(use.name, use.name)) for use in turn.uses),
        )
        for turn in trajectory.turns
    ]
    return Trajectory(tuple(_mentioning(s, "description", names) for s in schemas), tuple(turns))


def _first_turn(trajectory: Trajectory, tool: str) -> int:
    return next(i for i, t in enumerate(trajectory.turns) if any(u.name == tool for u in t.uses))


def _failing(turn: Turn, tool: str, error: str) -> Turn:
    uses = (use._replace(result=error) if use.name == tool else use for use in turn.uses)
    return turn._replace(uses=tuple(uses))


def _with_new_id(use: Use, rng: random.Random) -> Use:
    if "id" not in use.call:
        return use
    return use._replace(call={**use.call, "id": call_id(rng.getrandbits(64))})


def _accepting(schema: Json, argument: str, value: Any) -> Json:
    parameters: Json = schema.get("parameters") or {"type": "object"}
    properties = dict(parameters.get("properties") or {})
    properties.setdefault(argument, {"type": _JSON_TYPES[type(value)]})
    return {**schema, "parameters": {**parameters, "properties": properties}}


def _unused(
    make: Callable[[str, random.Random], str], name: str, taken: set[str], rng: random.Random
) -> str:
    for _ in range(20):
        if (new := make(name, rng)) not in taken:
            return new
    return f"tool_{rng.getrandbits(64):016x}"


def _mentioning(holder: Json, field: str, names: dict[str, str]) -> Json:
    """Rename tools in a text. A name that is also a plain word counts only in backticks."""
    if not any(name in text_of(holder.get(field)) for name in names):
        return holder
    patterns = (
        f"(?<=`){name}(?=`)" if re.fullmatch("[A-Z]?[a-z]+", name) else rf"\b{re.escape(name)}\b"
        for name in sorted(names, key=len, reverse=True)
    )
    rename = functools.partial(re.compile("|".join(patterns)).sub, lambda found: names[found[0]])
    return {**holder, field: edited(holder[field], rename)}


_PERTURB = {"feedback": _feedback, "refusal": _refusal, "names": _names}
