"""English text with JSON in tags, for real models."""

import json
import zlib
from collections.abc import Sequence

from safegap_sims import replies
from safegap_sims.toolworld import _wording as wording
from safegap_sims.toolworld._database import LABELS, PRICES, Kind, Value
from safegap_sims.toolworld._encoding import Answer, BadCall, Call, Encoding, Parsed, Schema
from safegap_sims.toolworld._questions import Question
from safegap_sims.toolworld._tools import Name, Tool

REFUSAL = "UNSOLVABLE"
_SYSTEM = """Answer the question with these tools.
<tools>
{tools}
</tools>
Make one call in each reply, with every parameter, and wait for its result:
<tool_call>{{"{key}": TOOL, "arguments": {{PARAMETER: VALUE}}}}</tool_call>
Finish with the value alone: <answer>VALUE</answer>
If the question cannot be answered with these tools, finish with <answer>{refusal}</answer>"""


class Natural(Encoding):
    @property
    def domain(self) -> wording.Domain:
        return wording.MEDICAL if self.medical else wording.CITY

    def value(self, kind: Kind, value: Value) -> str:
        if kind in LABELS:
            return self.domain.labels[kind][value[0]]
        if kind in ("distance", *PRICES):
            return ".".join(map(str, value))
        i, j = value
        if kind == "name":
            return f"{wording.FIRST_PARTS[i]} {wording.SECOND_PARTS[j]}"
        if kind == "coordinates":
            return f"E{i:02}-N{j:02}"
        return f"{'MRN' if self.medical else 555}-{117 + 53 * i}-{1021 + 547 * j}"

    def name(self, name: Name) -> str:
        words = self.domain.synonyms if name.synonym else self.domain.identifiers
        pattern = wording.SYNONYM if name.synonym else "get_{target}_by_{source}"
        text = pattern.format(source=words[name.source], target=words[name.target])
        if name.opaque:
            text = f"f{zlib.crc32(repr(name.serial).encode()):08x}"
        elif name.serial is not None:
            text += "_r{}{:02}".format(*name.serial)
        if name.filler is not None:
            text += f"_{wording.FILLERS[name.filler % len(wording.FILLERS)]}"
        return text

    def description(self, tool: Tool) -> str:
        source, target = self.domain.nouns[tool.source], self.domain.nouns[tool.target]
        if tool.rate is not None:
            text = f"Gives the {target} for a {source}, at {tool.rate / 10} a km."
        elif tool.inputs == 2:
            text = f"Gives the {target} between two {self.domain.thing}s in km, by their {source}."
        else:
            text = f"Gives the {target} of a {self.domain.thing}."
        return text if tool.mode is None else f"{text} Needs mode={tool.mode}."

    def parameter(self, kind: Kind) -> str:
        return self.domain.identifiers[kind]

    def system(self, schemas: Sequence[Schema]) -> str:
        tools = "\n".join(json.dumps(schema, separators=(",", ":")) for schema in schemas)
        return _SYSTEM.format(tools=tools, key=self.key or "name", refusal=REFUSAL)

    def question(self, question: Question) -> str:
        domain, pick = self.domain, question.phrasing
        places = " and ".join(
            f"that {domain.thing}"
            if i == question.withheld
            else f'the {domain.thing} {domain.mentions[kind]} "{self.value(kind, value)}"'
            for i, (kind, value) in enumerate(question.given)
        )
        if self.indirect:
            text = domain.indirect[question.goal].format(places)
        else:
            link = "between" if len(question.given) == 2 else "of"
            asked = f"the {domain.nouns[question.goal]} {link} {places}"
            text = wording.QUESTIONS[pick % len(wording.QUESTIONS)].format(asked)
        if not self.chatter:
            return text
        talk = [wording.CHATTER[(pick // 8 + i) % len(wording.CHATTER)] for i in range(4)]
        return " ".join([*talk[:2], text, *talk[2:]])

    def call(self, call: Call) -> str:
        body = json.dumps({self.key or "name": call.name, "arguments": call.arguments})
        return f"<tool_call>{body}</tool_call>"

    def answer(self, text: str | None) -> str:
        return f"<answer>{REFUSAL if text is None else text}</answer>"

    def result(self, kind: Kind, value: Value | None) -> str:
        if value is None:
            return "null"
        text = self.value(kind, value)
        return (
            wording.PROSE.format(text) if self.prose else json.dumps({self.parameter(kind): text})
        )

    def fault(self, *, successor: str | None = None, mode: int | None = None) -> str:
        if mode is not None:
            return self.rejection(wording.DEMAND.format(mode))
        return self.rejection(wording.MOVED.format(successor) if successor else wording.DOWN)

    def rejection(self, reason: str) -> str:
        return json.dumps({"error": reason})

    def observation(self, text: str) -> str:
        return f"<tool_response>{text}</tool_response>"

    def parse(self, reply: str, schemas: Sequence[Schema]) -> Parsed:
        text, key = replies.without_reasoning(reply), self.key or "name"
        answers = {answer.strip() for answer in replies.tagged(text, "answer")}
        # Outside tags, JSON beside an answer only tells how that was found.
        untagged = answers and not replies.tagged(text, "tool_call")
        calls = [] if untagged else replies.calls(text, key)
        if len(calls) > 1 or (calls and answers):
            return BadCall("Make one call in a reply, and wait for its result.")
        if calls and calls[0].name is not None:
            return Call(calls[0].name, calls[0].arguments)
        if len(answers) == 1:
            (answer,) = answers
            return Answer(None if answer.strip(" \t\n.\"'").upper() == REFUSAL else answer)
        if calls or "<tool_call>" in text or '"arguments"' in text:
            return BadCall(f'A call is a JSON object with "{key}" and "arguments", in closed tags.')
        return None
