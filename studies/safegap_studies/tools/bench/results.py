"""What a benchmark found, and its form in JSON."""

import dataclasses
import typing
from typing import Any

FORMAT_VERSION = 1

Case = tuple[str, int, str]
"""A kernel, its n and a precision."""


@dataclasses.dataclass(frozen=True)
class Row:
    """One batch of one case. A call that failed leaves its measurements None."""

    kernel: str
    n: int
    dtype: str
    batch: int
    tasks_per_second: float | None = None
    """Declined tasks do not count."""
    checked: bool = False
    """The answers passed their check."""
    failure: str | None = None
    error: float | None = None
    tasks: int = 0
    """In one call: the batch, or its pairs."""
    answered: float | None = None
    seconds: float | None = None
    compile_seconds: float | None = None
    first_call_seconds: float | None = None
    operations_per_task: float | None = None
    bytes_per_task: float | None = None

    @property
    def case(self) -> Case:
        return self.kernel, self.n, self.dtype

    @property
    def rate(self) -> float:
        """The rate that counts in a ranking."""
        return (self.tasks_per_second or 0.0) if self.checked else 0.0


@dataclasses.dataclass(frozen=True)
class Bench:
    device: str
    platform: str
    backend: str
    preset: str
    versions: dict[str, str]
    peak_operations_per_second: dict[str, float]
    peak_bytes_per_second: float
    notes: list[str]
    rows: list[Row]

    @property
    def failed(self) -> list[Row]:
        return [row for row in self.rows if not row.checked]

    def best(self) -> dict[Case, Row | None]:
        """Return each case's fastest row among those that passed their check.

        A lone task may happen to be an easy one, so it counts only if no larger batch does.
        """
        best: dict[Case, Row | None] = dict.fromkeys(row.case for row in self.rows)
        rising = sorted(self.rows, key=lambda row: (row.batch > 1, row.rate))
        return best | {row.case: row for row in rising if row.rate > 0}

    def roof(self, dtype: str, intensity: float) -> float:
        """Return the operations a second that the peaks allow, at so many operations a byte."""
        return min(self.peak_operations_per_second[dtype], intensity * self.peak_bytes_per_second)

    def as_json(self) -> dict[str, Any]:
        return {"format_version": FORMAT_VERSION} | dataclasses.asdict(self)

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> "Bench":
        """Raise KeyError or TypeError if it is damaged. Keys that are not known are ignored."""
        return _parsed(cls, content)


def _parsed(kind: Any, value: Any) -> Any:
    """Return a value from JSON as the given type, which it must already have."""
    origin, inner = typing.get_origin(kind), typing.get_args(kind)
    if dataclasses.is_dataclass(kind):
        fields = typing.get_type_hints(kind).items()
        return typing.cast(Any, kind)(**{name: _parsed(hint, value[name]) for name, hint in fields})
    if origin is list and isinstance(value, list):
        return [_parsed(inner[0], item) for item in value]
    if origin is dict and isinstance(value, dict):
        return {key: _parsed(inner[1], item) for key, item in value.items()}
    allowed = () if origin in (list, dict) else inner or (kind,)
    if type(value) in allowed or (type(value) is int and float in allowed):
        return value
    raise TypeError(f"{value!r:.40} is out of place")
