"""The parameters that `--vary` names, and their values."""

import functools
import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from safegap_studies.errors import InputError
from safegap_studies.inputs import shown

_MOST_VALUES, _MOST_POINTS = 10**8, 2**32
_FORM = "write NAME=LOW:HIGH:COUNT or NAME=log:LOW:HIGH:COUNT, such as mass=0.5:2:40"


@dataclass(frozen=True)
class Axis:
    name: str
    low: float
    high: float
    count: int
    log: bool

    @classmethod
    def parse(cls, word: str) -> "Axis":
        def refuse(cause: str) -> InputError:
            return InputError(f"--vary {shown(word, 60)}: {cause}")

        name, _, numbers = word.replace("−", "-").partition("=")
        *scale, ends = numbers.strip().lower().rpartition("log:")
        try:
            low, high, count = map(float, ends.split(":"))
        except ValueError:
            raise refuse(_FORM) from None
        if scale[0] or not name.strip().isidentifier():
            raise refuse(_FORM)
        if not (low < high and math.isfinite(high - low)):
            raise refuse("LOW must be below HIGH, and both finite")
        if not (count.is_integer() and 2 <= count <= _MOST_VALUES):
            raise refuse(
                f"COUNT is the number of values, a whole number from 2 to {_MOST_VALUES:,}"
            )
        if scale[1] and low <= 0:
            raise refuse("a logarithmic range must be above 0")
        return cls(name.strip(), low, high, int(count), bool(scale[1]))

    def __str__(self) -> str:
        return f"{self.name}={'log:' * self.log}{self.low!r}:{self.high!r}:{self.count}"

    @functools.cached_property
    def values(self) -> np.ndarray:
        return self.spaced(self.low, self.high, self.count)

    def spaced(self, start: float, end: float, count: int) -> np.ndarray:
        return (np.geomspace if self.log and min(start, end) > 0 else np.linspace)(
            start, end, count
        )

    def share(self, start: float, values: np.ndarray) -> np.ndarray:
        """The distance from `start` to each value, as a share of the range, on its scale."""
        scale = np.log if self.log and start > 0 else np.asarray
        return np.abs(scale(values) - scale(start)) / (scale(self.high) - scale(self.low))


def parse_axes(words: Iterable[str]) -> tuple[Axis, ...]:
    axes = tuple(map(Axis.parse, words))
    names = [axis.name for axis in axes]
    for name in (name for name in names if names.count(name) > 1):
        raise InputError(f"--vary names {name} twice; keep one range")
    if (points := math.prod(axis.count for axis in axes)) > _MOST_POINTS:
        raise InputError(f"--vary makes {points:,} points, over the limit of {_MOST_POINTS:,}")
    return axes
