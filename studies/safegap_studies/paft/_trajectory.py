"""A trajectory apart from the way that a file writes its calls."""

from collections.abc import Mapping
from typing import Any, NamedTuple

Json = Mapping[str, Any]
_NOTHING: Json = {}


class Use(NamedTuple):
    """A call, with its result."""

    name: str
    arguments: Json
    result: Any
    """None if the trajectory ends with the call."""
    call: Json = _NOTHING
    """The call as it was read, for the fields that PAFT leaves alone."""
    reply: Json = _NOTHING
    """Likewise the message that carried the result."""


class Turn(NamedTuple):
    message: Json
    """Without its calls."""
    uses: tuple[Use, ...] = ()


class Trajectory(NamedTuple):
    schemas: tuple[Json, ...]
    """Each function's name, description and parameters. Empty if the trajectory lists none."""
    turns: tuple[Turn, ...]
    kept: frozenset[str] = frozenset()
    """The tools to leave alone."""

    @property
    def called(self) -> list[str]:
        return list(dict.fromkeys(use.name for turn in self.turns for use in turn.uses))

    @property
    def exposed(self) -> list[str]:
        return [name for name in self.called if name not in self.kept]

    @property
    def listed(self) -> list[str]:
        return [schema["name"] for schema in self.schemas]
