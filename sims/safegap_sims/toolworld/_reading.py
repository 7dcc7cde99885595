"""How the scripted agents understand messages. They know the language, and nothing of the task."""

import functools
import json
import re
from typing import NamedTuple

from safegap_sims.toolworld import _wording as wording
from safegap_sims.toolworld._database import KEYS, KINDS, Kind
from safegap_sims.toolworld._encoding import Encoding
from safegap_sims.toolworld._natural import Natural
from safegap_sims.toolworld.compact import LETTERS, PROSE, Compact

_DOMAINS = (wording.CITY, wording.MEDICAL)
_NOUNS: dict[str, Kind] = {word: kind for d in _DOMAINS for kind, word in d.nouns.items()}
_IDENTIFIERS: dict[str, Kind] = {
    word: kind for domain in _DOMAINS for kind, word in domain.identifiers.items()
}
_IDENTIFIERS.update({kind: kind for kind in KINDS})
_MENTIONS: dict[str, Kind] = {word: kind for d in _DOMAINS for kind, word in d.mentions.items()}
_CUES: dict[str, Kind] = {
    text.partition("{}")[2]: kind for d in _DOMAINS for kind, text in d.indirect.items()
}
_ASKED = re.compile(rf"the ({'|'.join(_NOUNS)}) (?:of|between|for) ")
_GIVEN = re.compile(rf'({"|".join(_MENTIONS)}) "(.*?)"')
_OPENINGS: dict[str, Kind] = {LETTERS[kind][0]: kind for kind in KEYS}
_ENTRY = re.compile(r"(?:from_(\w+) )?to_(\w+)(?: (\d+))?(?: \.\d)?(?: as (\S+ \S+(?: \d+)?))?")


class Listing(NamedTuple):
    """A tool as the system prompt describes it."""

    name: str
    source: Kind
    target: Kind
    parameters: tuple[str, ...]
    mode: int | None


class Request(NamedTuple):
    goal: Kind
    given: list[tuple[Kind, str]]


class Observation(NamedTuple):
    value: str | None = None
    mode: int | None = None
    """The mode that an error asks for."""
    successor: str | None = None
    """The tool that an error names."""


@functools.lru_cache(maxsize=256)
def read_system(text: str) -> tuple[Encoding, tuple[Listing, ...]]:
    """Return how to write calls, and the tools on offer."""
    if "<tools>" in text:
        schemas = text.partition("<tools>\n")[2].partition("\n</tools>")[0].splitlines()
        key = text.partition('<tool_call>{"')[2].partition('"')[0]
        return Natural(key=key), tuple(map(_natural_listing, schemas))
    listings, source, first = [], "", text.split()[0]
    for given, target, mode, alias in _ENTRY.findall(text):
        source = given or source
        kinds = _IDENTIFIERS[source], _IDENTIFIERS[target]
        parameters = ("origin", "destination") if kinds[1] == "distance" else (kinds[0],)
        name = alias or f"from_{source} to_{target}"
        parameters += ("mode",) * bool(mode)
        listings.append(Listing(name, *kinds, parameters, int(mode) if mode else None))
    return Compact(key=None if first.startswith("from_") else first), tuple(listings)


def _natural_listing(line: str) -> Listing:
    schema = json.loads(line)
    parameters = tuple(schema["parameters"]["properties"])
    source = _IDENTIFIERS.get(parameters[0], "coordinates")
    target = _NOUNS[_ASKED.findall(schema["description"])[0]]
    modes = re.findall(r"mode=(\d+)", schema["description"])
    return Listing(schema["name"], source, target, parameters, int(modes[0]) if modes else None)


def read_question(encoding: Encoding, text: str) -> Request:
    if isinstance(encoding, Natural):
        goals: list[Kind] = [kind for cue, kind in _CUES.items() if cue in text]
        goal = goals[0] if goals else _NOUNS[_ASKED.findall(text)[0]]
        return Request(goal, [(_MENTIONS[how], value) for how, value in _GIVEN.findall(text)])
    goal = _IDENTIFIERS[re.findall(r"\b(?:to|want)_(\w+)", text)[0]]
    values = re.findall(r"\b[a-z]\d+ [a-z]\d+", text)
    return Request(goal, [(_OPENINGS[value[0]], value) for value in values])


def read_observation(encoding: Encoding, text: str) -> Observation:
    text = text.removeprefix("<tool_response>").removesuffix("</tool_response>")
    if text.startswith(('{"error"', "error ")):
        modes = re.findall(r"mode[= ](\d+)", text)
        names = re.findall(r"moved (?:to|as) ([\w ]+)", text)
        return Observation(None, int(modes[0]) if modes else None, names[0] if names else None)
    if isinstance(encoding, Natural):
        quoted = re.findall(r'"(.*?)"', text)
        return Observation(quoted[-1] if quoted else None)
    return Observation(" ".join(word for word in text.split() if word not in PROSE) or None)
