"""Whether a plant's matrices describe steps or a flow, and the sampling of a flow."""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

import safegap as sg
from safegap_studies.errors import InputError
from safegap_studies.inputs import shown

TIME_KEYS = ("dt", "Ts", "continuous", "discrete")
_UNSPECIFIED = -1  # MATLAB's period of a discrete system that has none


class Time(NamedTuple):
    continuous: bool = False
    """Whether the matrices are those of `ẋ = A x + B u + D w`."""
    dt: Any = None
    """The period: of the steps, or over which a continuous plant's inputs are held."""

    @classmethod
    def of(cls, given: Mapping[str, Any], where: Callable[[str], str], unsaid: bool) -> "Time":
        """Read the `TIME_KEYS` that are given. With none, time is continuous if `unsaid` is."""
        periods = {k: _period(v, where(k)) for k, v in given.items() if k in TIME_KEYS[:2]}
        flags = {k: _flag(v, where(k)) for k, v in given.items() if k in TIME_KEYS[2:]}
        kinds = {flag == (key == "continuous") for key, flag in flags.items()}
        kinds |= {True for period in periods.values() if period == 0}
        if len(kinds) > 1 or len(set(periods.values())) > 1:
            first, *_, last = given
            raise InputError(f"{where(last)}: contradicts {first}; keep one")
        period = next(iter(periods.values()), None)
        continuous = kinds.pop() if kinds else unsaid and period is None
        return cls(continuous, period if period and period > 0 else None)

    @property
    def discrete(self) -> bool:
        """Whether the controllers work in steps."""
        return not self.continuous or self.dt is not None

    @property
    def held(self) -> bool:
        return self.continuous and self.dt is not None

    def as_json(self) -> dict[str, Any]:
        """The entries of a plant file that say this."""
        return {key: value for key, value in self._asdict().items() if value}

    def sampled(self, A: Any, B: Any, D: Any) -> tuple[Any, Any, Any]:
        """Return the matrices that the controllers are designed for."""
        if not self.held:
            return A, B, D
        inputs = B.shape[-1]
        system = sg.c2d(sg.System(A, jnp.concatenate([B, D], -1)), self.dt)
        return system.A, system.B[..., :inputs], system.B[..., inputs:]


def _period(value: Any, where: str) -> float:
    if value is True:  # python-control's unspecified period
        return _UNSPECIFIED
    period = _number(value)
    if not (0 <= period < math.inf or period == _UNSPECIFIED):
        raise InputError(
            f"{where}: is {_shown(value)}; give the sampling period, or 0 for continuous time"
        )
    return period


def _flag(value: Any, where: str) -> bool:
    word = value.strip().lower() if isinstance(value, str) else None
    if (flag := {"true": 1, "yes": 1, "false": 0, "no": 0}.get(word or "", _number(value))) in (
        0,
        1,
    ):
        return bool(flag)
    raise InputError(f"{where}: is {_shown(value)}; make it true or false")


def _number(value: Any) -> float:
    try:
        return float(np.asarray(value).item())
    except (TypeError, ValueError, OverflowError):
        return math.nan


def _shown(value: Any) -> str:
    return "empty" if value is None else shown(getattr(value, "tolist", lambda: value)())
