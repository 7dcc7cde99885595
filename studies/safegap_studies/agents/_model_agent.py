"""An agent that is a language model in this process."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from safegap_sims.dialogue import Conversation
from safegap_studies.agents._flags import AgentFlags
from safegap_studies.agents._protocol import Occasion, Reply
from safegap_studies.models import ContextError, LanguageModel, Memory, generate, load_model


class ModelAgent:
    """Text that runs to `max_tokens` is the model's own output, and is scored as it stands."""

    def __init__(
        self,
        model: LanguageModel,
        *,
        max_tokens: int,
        temperature: float = 0.0,
        seed: int = 0,
        batch_size: int = 32,
        memory: Memory | None = None,
    ) -> None:
        self.description, self.batch_size = describe_model(model), batch_size
        self._model, self._memory = model, memory or Memory()
        self._max_tokens, self._temperature, self._seed = max_tokens, temperature, seed

    @property
    def identity(self) -> Mapping[str, Any]:
        return {
            "kind": "model",
            "model": self._model.name,
            "weights": self._model.fingerprint[:16],
            "max_tokens": self._max_tokens,
            "temperature": self._temperature,
        } | ({"seed": self._seed} if self._temperature else {})

    def reply(
        self, conversations: Sequence[Conversation], occasions: Sequence[Occasion] = ()
    ) -> list[Reply]:
        turns = list(
            zip(conversations, occasions or [Occasion()] * len(conversations), strict=True)
        )
        try:
            generations = generate(
                self._model,
                conversations,
                max_tokens=self._max_tokens,
                temperature=self._temperature,
                seed=[o.seed(self._seed, c) for c, o in turns] if self._temperature else 0,
                memory=self._memory,
                schema=[occasion.reply_schema for _, occasion in turns],
            )
        except ContextError:
            if len(conversations) == 1:
                return [Reply(failure="the conversation is longer than the model's context")]
            return [self.reply([conversation], [occasion])[0] for conversation, occasion in turns]
        return [Reply(generation.text) for generation in generations]


def describe_model(model: LanguageModel) -> str:
    """Return the model's name and size, for verdicts."""
    unit, letter = next(
        (u, s) for u, s in ((1e9, "B"), (1e6, "M"), (1e3, "K"), (1, "")) if model.size >= u
    )
    return f"{Path(model.name).name} ({model.size / unit:.3g}{letter} weights)"


def load_agent(flags: AgentFlags, seed: int) -> ModelAgent:
    assert flags.model is not None
    model = load_model(flags.model, adapter=flags.adapter)
    model.require_room(flags.max_tokens + 1)
    return ModelAgent(
        model,
        max_tokens=flags.max_tokens,
        temperature=flags.temperature or 0.0,
        seed=seed,
        batch_size=4 * flags.concurrency,
    )
