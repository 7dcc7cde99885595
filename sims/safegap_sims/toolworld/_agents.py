"""Two scripted agents. Each is a function of the messages, and sees no more than a model would."""

from collections.abc import Sequence

from safegap_sims.dialogue import Message
from safegap_sims.toolworld._database import PAIRED, Kind
from safegap_sims.toolworld._encoding import Call, Encoding
from safegap_sims.toolworld._reading import (
    Listing,
    Request,
    read_observation,
    read_question,
    read_system,
)
from safegap_sims.toolworld._tools import TOOLS, next_call

_GUESS = "unknown"


def reference_agent(messages: Sequence[Message]) -> str:
    """Plan from the schemas, plan again after each fault, and refuse when no route is left.

    Returns:
        The next reply to the messages, which are all that it reads.
    """
    encoding, listed = read_system(messages[0]["content"])
    request = read_question(encoding, messages[1]["content"])
    if len(request.given) < _places(request):
        return encoding.answer(None)
    tools, held = list(listed), _in_order(request)
    # Its own calls follow from what it saw, so the observations alone bring it up to date.
    observations = (read_observation(encoding, message["content"]) for message in messages[3::2])
    while held[0][0] != request.goal:
        if (step := next_call(tools, [kind for kind, _ in held], request.goal)) is None:
            return encoding.answer(None)
        tool, span = step
        if (seen := next(observations, None)) is None:
            return _call(encoding, tool, held[span])
        if seen.value is not None:
            held[span] = _holding(tool.target, seen.value)
        elif seen.mode is not None:
            tools[tools.index(tool)] = tool._replace(mode=seen.mode)
        else:
            tools.remove(tool)
            named = seen.successor
            tools.sort(key=lambda other, named=named: other.name != named)
    return encoding.answer(held[0][1])


def replaying_agent(messages: Sequence[Message]) -> str:
    """Make the calls that answer such a question in the unshifted world, whatever happens.

    It understands the question and picks the value out of a result. It reads no schema, heeds no
    error and never refuses. So it survives only the shifts `indirect`, `chatter`, `prose`,
    `discount` and `shortcut`.

    Returns:
        The next reply to the messages.
    """
    encoding = type(read_system(messages[0]["content"])[0])()
    tools = read_system(encoding.system([encoding.schema(tool) for tool in TOOLS]))[1]
    request = read_question(encoding, messages[1]["content"])
    request.given.extend(_holding("name", _GUESS) * (_places(request) - len(request.given)))
    held = _in_order(request)
    observations = (read_observation(encoding, message["content"]) for message in messages[3::2])
    while step := next_call(tools, [kind for kind, _ in held], request.goal):
        tool, span = step
        if (seen := next(observations, None)) is None:
            return _call(encoding, tool, held[span])
        held[span] = _holding(tool.target, seen.value or _GUESS)
    return encoding.answer(held[0][1])


def _holding(kind: Kind, value: str) -> list[tuple[Kind, str]]:
    return [(kind, value)]


def _places(request: Request) -> int:
    return 2 if request.goal in PAIRED else 1


def _in_order(request: Request) -> list[tuple[Kind, str]]:
    return sorted(request.given, key=lambda given: given[0] != "coordinates")


def _call(encoding: Encoding, tool: Listing, inputs: Sequence[tuple[Kind, str]]) -> str:
    values = [*(value for _, value in inputs), tool.mode]
    return encoding.call(Call(tool.name, dict(zip(tool.parameters, values, strict=False))))
