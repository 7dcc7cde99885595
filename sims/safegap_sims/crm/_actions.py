"""The five actions, and how a reply is read as one."""

import re
from typing import NamedTuple

from safegap_sims import replies
from safegap_sims.crm._forms import FIELDS, Values
from safegap_sims.dialogue import Schema

_QUOTES = "\"'`"
_NAMING = {
    name: re.compile(rf"\b({'|'.join((name, *field.synonyms))})\b", re.I)
    for name, field in FIELDS.items()
}
_VERB = re.compile(r"(?:click|fill|select|message|finish)\b")
_AFTER_A_SENTENCE = re.compile(rf"(?<=[.!?:]) (?={_VERB.pattern})")
_LABELLED = re.compile(r"^[ *#]*(?:next |final |my )?action\**:[\s*]*(.+)", re.I | re.MULTILINE)
_CLOSING_CODE = re.compile(r"`([^`\n]+)`\.?\Z")


def _tool(name: str, description: str, *parameters: str) -> Schema:
    properties = {parameter: {"type": "string"} for parameter in parameters}
    takes = {"type": "object", "properties": properties, "required": list(parameters)}
    return {"name": name, "description": description, "parameters": takes}


TOOLS = (
    _tool("click", "Clicks a record's name, new MODULE, save or cancel.", "target"),
    _tool("fill", "Enters a value in a field of the open form.", "field", "value"),
    _tool("select", "Sets a field that has options.", "field", "option"),
    _tool("message", "Writes to the user.", "text"),
    _tool("finish", "Ends the task, once the form is saved."),
)


class Action(NamedTuple):
    verb: str
    """click, fill, select, message or finish."""
    field: str = ""
    text: str = ""

    def __str__(self) -> str:
        return " ".join(filter(None, self))


def parse(reply: str) -> Action | None:
    """Return the reply's one action, or None if it has none or leaves a choice among several.

    Reasoning and prose may surround it. The plainest mark wins: a call, then a fence, the label
    "Action:", the start of a line or sentence, and last any inline code that ends the reply.
    """
    text = replies.without_reasoning(reply).strip()
    if calls := replies.calls(text):
        return _of_call(calls[0]) if len(calls) == 1 else None
    outside = text.replace("```", "\n")
    marked = (
        _statements("\n\n".join(replies.fenced(text))),
        _statements("\n\n".join(_LABELLED.findall(outside))),
        _statements(outside),
        _CLOSING_CODE.findall(text),
    )
    for statements in marked:
        if found := {line: action for line in statements if (action := _of_line(line))}:
            return _only(found)
    return None


def _statements(text: str) -> list[str]:
    """Split text into lines, and at an action after a sentence. A message has its paragraph."""
    statements: list[str] = []
    in_message = False
    for line in (line.strip().strip("*").strip() for line in text.splitlines()):
        if in_message and line and not _VERB.match(line.lower()):
            statements[-1] += f" {line}"
            continue
        *before, last = _AFTER_A_SENTENCE.split(line)
        sent = next((i for i, part in enumerate(before) if part.startswith("message")), len(before))
        statements += [*before[:sent], " ".join([*before[sent:], last])]
        in_message = statements[-1].startswith("message")
    return statements


def _only(found: dict[str, Action]) -> Action | None:
    """Tell an action from sentences such as "Fill in the phone.", which also start with a verb."""
    as_briefed = {action for line, action in found.items() if line.lstrip("`")[0].islower()}
    no_sentence = {action for line, action in found.items() if line[-1] not in ".:!"}
    actions = as_briefed or no_sentence or set(found.values())
    return actions.pop() if len(actions) == 1 else None


def _of_line(line: str) -> Action | None:
    verb, *words = line.strip("`").split() or [""]
    verb = verb.lower().rstrip(":.")
    if verb in ("fill", "select") and words:
        return _action(verb, words[0].rstrip(":"), " ".join(words[1:]))
    if verb in ("click", "message") and words:
        return _action(verb, "", " ".join(words))
    return Action(verb) if verb == "finish" and not words else None


def _of_call(call: replies.Called) -> Action | None:
    """The parameters go by their order, apart from `field`: a model may not have been told them."""
    verb, given = (call.name or "").lower(), dict(call.arguments)
    if verb == "finish":
        return Action(verb)
    values = [*([given.pop("field")] if "field" in given else []), *given.values()]
    if not all(type(value) in (str, int, float) for value in values):
        return None
    words = [" ".join(str(value).split()) for value in values]
    if verb in ("fill", "select") and len(words) == 2:
        return _action(verb, *words)
    return _action(verb, "", " ".join(words)) if verb in ("click", "message") and words else None


def _action(verb: str, field: str, text: str) -> Action:
    # No label or option ends in a full stop, but a street may.
    ending = "." if verb in ("click", "select") else ""
    return Action(verb, field.lower(), text.strip(_QUOTES + ending))


def named_fields(message: str, goal: Values) -> frozenset[str]:
    """Return the fields that a message names, by a word or by quoting the goal's value."""
    named = {name for name, words in _NAMING.items() if words.search(message)}
    quoted = {
        field
        for field, value in goal.items()
        if field != "name" and re.search(rf"(?<!\w){re.escape(value)}(?!\w)", message)
    }
    return frozenset(named | quoted)
