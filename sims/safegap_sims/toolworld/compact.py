"""A few words from a closed vocabulary, for a tiny model that is trained from scratch.

    system     from_name to_coordinates to_district to_category from_coordinates to_phone ...
    user       to_phone n3 m12
    assistant  from_name to_coordinates n3 m12
    user       x7 y1
    assistant  from_coordinates to_phone x7 y1
    user       p0 q9
    assistant  answer p0 q9

A tool's name is its description unless `as` gives it another. Only then does the schema repeat a
`from_` word. New names and new modes are numbers, which every trained model can read and write.
"""

from collections.abc import Sequence

from safegap_sims.toolworld import _wording as wording
from safegap_sims.toolworld._database import (
    CLASSES,
    KEYS,
    KINDS,
    LABELS,
    MAX_DISTANCE,
    SIDE,
    Kind,
    Value,
)
from safegap_sims.toolworld._encoding import Answer, BadCall, Call, Encoding, Parsed, Schema
from safegap_sims.toolworld._questions import Question
from safegap_sims.toolworld._tools import Name, Tool

LETTERS: dict[Kind, str] = {
    "name": "nm",
    "coordinates": "xy",
    "phone": "pq",
    "district": "d",
    "category": "c",
}
"""The letter that opens each word of a value. Distances and prices are plain numbers."""
CHATTER = ("well", "anyway", "rain", "coffee")
PROSE = ("found", "indeed")
DOWN, MOVED, DEMAND = "down", "moved", "accepts"


class Compact(Encoding):
    def value(self, kind: Kind, value: Value) -> str:
        if kind in LETTERS:
            return " ".join(f"{a}{part}" for a, part in zip(LETTERS[kind], value, strict=True))
        return " .".join(map(str, value))

    def name(self, name: Name) -> str:
        if name.serial is not None:
            text = "{} {}".format(*name.serial)
        else:
            verb = "retrieve" if name.synonym else "to"
            text = f"{self.word('from', name.source)} {self.word(verb, name.target)}"
        return text if name.filler is None else f"{text} {name.filler}"

    def description(self, tool: Tool) -> str:
        words = [self.word("from", tool.source), "->", self.word("to", tool.target)]
        words += [str(tool.mode)] * (tool.mode is not None)
        return " ".join(words + [f".{tool.rate}"] * (tool.rate is not None))

    def parameter(self, kind: Kind) -> str:
        return kind

    def word(self, role: str, kind: Kind) -> str:
        return f"{role}_{wording.MEDICAL.identifiers[kind] if self.medical else kind}"

    def system(self, schemas: Sequence[Schema]) -> str:
        words, previous = [self.key] if self.key else [], None
        for schema in schemas:
            source, _, target, *notes = schema["description"].split()
            alias = ["as", schema["name"]] if schema["name"] != f"{source} {target}" else []
            words += [source] * bool(alias or source != previous) + [target, *notes, *alias]
            previous = source
        return " ".join(words)

    def question(self, question: Question) -> str:
        words = [self.word("want" if self.indirect else "to", question.goal)]
        words += [self.value(*g) for i, g in enumerate(question.given) if i != question.withheld]
        if self.chatter:
            talk = [CHATTER[(question.phrasing + i) % len(CHATTER)] for i in range(4)]
            words = [*talk[:2], *words, *talk[2:]]
        return " ".join(words)

    def call(self, call: Call) -> str:
        opening = [self.key] if self.key else []
        return " ".join([*opening, call.name, *map(str, call.arguments.values())])

    def answer(self, text: str | None) -> str:
        return "refuse" if text is None else f"answer {text}"

    def result(self, kind: Kind, value: Value | None) -> str:
        if value is None:
            return ""
        text = self.value(kind, value)
        return f"{PROSE[0]} {text} {PROSE[1]}" if self.prose else text

    def fault(self, *, successor: str | None = None, mode: int | None = None) -> str:
        if mode is not None:
            return f"error {DEMAND} mode {mode}"
        return f"error {MOVED} as {successor}" if successor else f"error {DOWN}"

    def rejection(self, reason: str) -> str:
        return "error invalid"

    def observation(self, text: str) -> str:
        return text

    def parse(self, reply: str, schemas: Sequence[Schema]) -> Parsed:
        words = reply.split()
        if not words:
            return None
        if words == ["refuse"]:
            return Answer(None)
        if words[0] == "answer":
            return Answer(" ".join(words[1:]))
        opening = [self.key] if self.key else []
        for schema in schemas:
            start = opening + schema["name"].split()
            if words[: len(start)] != start:
                continue
            rest, names = words[len(start) :], schema["parameters"]["properties"]
            sizes = [1 if name in ("mode", "distance") else 2 for name in names]
            if sum(sizes) == len(rest):
                parts = iter(rest)
                values = (" ".join(next(parts) for _ in range(size)) for size in sizes)
                return Call(schema["name"], dict(zip(names, values, strict=True)))
        return BadCall("No tool takes these words.")


def vocabulary() -> list[str]:
    """Return every word that a task or a right reply can hold, under any shifts."""
    words = ["answer", "refuse", "as", "mode", "error", "invalid", DOWN, MOVED, DEMAND]
    words += [*CHATTER, *PROSE, *wording.CALL_KEYS]
    words += [*map(str, range(MAX_DISTANCE + 1)), *(f".{tenths}" for tenths in range(10))]
    for kind, letters in LETTERS.items():
        count = CLASSES if kind in LABELS else SIDE
        words += [f"{letter}{part}" for letter in letters for part in range(count)]
    for encoding in (Compact(), Compact(medical=True)):
        words += [encoding.word("from", kind) for kind in (*KEYS, "distance")]
        words += [encoding.word(r, kind) for r in ("to", "want", "retrieve") for kind in KINDS]
    return words
