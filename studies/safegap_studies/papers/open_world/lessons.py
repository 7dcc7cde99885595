"""The training data: gold chains on the training places, plain or perturbed by PAFT."""

import itertools
import random
from collections.abc import Sequence
from typing import Any

from safegap_sims.dialogue import Message
from safegap_sims.toolworld import NUMBERS, SERIALS, Call, Encoding, Task, compact
from safegap_studies.paft import ENGLISH, Json, Part, Trajectory, Turn, Use, Wording, perturb_some

# Every kind of error draws on the same words, so that what to do follows from the rest of the
# message and from the schema. The shifts' own words will mean nothing to the tiny model.
_ERRORS = ("crashed", "stalled", "reset", "retired", "rejected", "revoked", "halted", "broken")
_NOISE = ("api", "svc", "impl", "beta", "internal", "ext")
_SERIALS = [pair for pair in itertools.product(NUMBERS, repeat=2) if pair not in SERIALS]


def _serial(_: str, rng: random.Random) -> str:
    return "{} {}".format(*rng.choice(_SERIALS))


def _noisy(text: str, rng: random.Random) -> str:
    return f"{text} {rng.choice(_NOISE)}"


def _another_mode(arguments: Json, rng: random.Random) -> tuple[str, Any] | None:
    return ("mode", rng.choice(NUMBERS)) if "mode" in arguments else None


_COMPACT = Wording(
    error="error {}".format,
    broken=_ERRORS,
    replaced=[f"{word} as {{other}}" for word in _ERRORS],
    demanding=[f"{word} {{argument}} {{value}}" for word in _ERRORS],
    fatal=_ERRORS,
    refusals=(),
    demand=_another_mode,
    twin=_serial,
    rename=lambda name, rng: rng.choice([_serial, _noisy])(name, rng),
    describe=lambda text, rng: _noisy(text, rng) if rng.random() < 0.5 else text,
)


def _worded(_: str, rng: random.Random) -> str:
    """A shift's tool is named by two numbers, or has one after its name. These never are."""
    word, other, (a, b) = *rng.sample(_NOISE, 2), rng.sample(NUMBERS, 2)
    return rng.choice([f"{word} {a}", f"{a} {word}", f"{a} {word} {b}", f"{word} {other}"])


def _prefixed(name: str, rng: random.Random) -> str:
    """In English, a shift adds to the end of a name, or makes it a hash."""
    word, other = rng.sample(_NOISE, 2)
    return rng.choice([f"{word}_{name}", f"{word}_{other}", word + name.title().replace("_", "")])


def _framed(*frames: str) -> list[str]:
    return [frame.replace("*", word) for frame in frames for word in _ERRORS]


# A shift's error is `error`, a word, and then nothing, `as NAME` or `mode NUMBER`.
_FRAME_WORDS = ("tool", "use", "instead", "needs")
_SEPARATE_COMPACT = _COMPACT._replace(
    error=str,
    broken=_framed("*", "tool *", "* tool *"),
    replaced=_framed("* use {other} instead", "use {other} *", "{other} instead tool *"),
    demanding=_framed("* needs {value} instead", "use {value} *", "{value} needs *"),
    fatal=_framed("*", "tool *", "* tool *"),
    twin=_worded,
    rename=lambda name, rng: rng.choice([_worded(name, rng), f"{rng.choice(_NOISE)} {name}"]),
)
_SEPARATE_ENGLISH = ENGLISH._replace(error=str, twin=_prefixed, rename=_prefixed)


def vocabulary(*, separate: bool) -> list[str]:
    """The tiny model's words. Those of the shifts get an embedding, which no lesson trains."""
    return [*compact.vocabulary(), *_ERRORS, *_NOISE, *_FRAME_WORDS * separate]


def lessons(
    tasks: Sequence[Task],
    parts: Sequence[Part] = (),
    *,
    share: float = 0.3,
    seed: int = 0,
    separate: bool = True,
) -> list[list[Message]]:
    """Return a conversation for each unshifted task, a share of them perturbed by `parts`.

    Without `separate`, the perturbations have the shifts' templates, with other words in them.
    """
    encoding, trajectories = tasks[0].encoding, [_demonstration(task) for task in tasks]
    if parts:
        brief, english = (_SEPARATE_COMPACT, _SEPARATE_ENGLISH) if separate else (_COMPACT, ENGLISH)
        wording = brief if isinstance(encoding, compact.Compact) else english
        wording = wording._replace(refusals=(encoding.answer(None),))
        changed = perturb_some(trajectories, wording, share=share, parts=parts, seed=seed)
        for i, (_, trajectory) in changed.items():
            trajectories[i] = trajectory
    return [_conversation(trajectory, encoding) for trajectory in trajectories]


def _demonstration(task: Task) -> Trajectory:
    question = Turn({"role": "user", "content": task.encoding.question(task.question)})
    calls = (
        Turn({"role": "assistant"}, (Use(*call, result),)) for call, result in task.exchanges()
    )
    answer = Turn({"role": "assistant", "content": task.encoding.answer(task.answer)})
    return Trajectory(task.schemas, (question, *calls, answer))


def _conversation(trajectory: Trajectory, encoding: Encoding) -> list[Message]:
    messages: list[Message] = [{"role": "system", "content": encoding.system(trajectory.schemas)}]
    for message, uses in trajectory.turns:
        if not uses:
            messages.append({"role": message["role"], "content": message["content"]})
        for name, arguments, result, *_ in uses:
            messages.append({"role": "assistant", "content": encoding.call(Call(name, arguments))})
            messages.append({"role": "user", "content": encoding.observation(result)})
    return messages
