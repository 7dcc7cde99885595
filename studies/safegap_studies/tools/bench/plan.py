"""Which cases to time on this machine."""

import dataclasses
from collections.abc import Callable
from typing import Any

from safegap_studies.errors import InputError
from safegap_studies.extras import require_extra
from safegap_studies.tools.bench import device
from safegap_studies.tools.bench.config import (
    KERNELS,
    PRECISIONS,
    PRESETS,
    SLOW_TO_COMPILE,
    Config,
    KernelName,
)
from safegap_studies.tools.bench.kernels.solvers import SOLVERS
from safegap_studies.tools.bench.results import Case


@dataclasses.dataclass(frozen=True)
class Plan:
    """A config with its defaults settled for this machine."""

    preset: str
    sizes: dict[str, tuple[int, ...]]
    """Each kernel's values of n."""
    precisions: tuple[str, ...]
    where: dict[str, str]
    notes: list[str]

    @classmethod
    def of(cls, config: Config) -> "Plan":
        effort, where, notes = PRESETS[config.preset], device.describe(), []
        precisions = _precisions(config, where["platform"], notes.append)
        sizes = {k: effort.sizes.get(k, effort.states) for k in _kernels(config, notes.append)}
        if config.states is not None:
            sizes |= {k: tuple(sorted(config.states)) for k in sizes if k in SOLVERS}
        return cls(config.preset, sizes, precisions, where, notes)

    def identity(self) -> dict[str, Any]:
        """Return what a resumed run must share with the first, which includes the device."""
        return {"preset": self.preset, "n": self.sizes, "precisions": self.precisions} | self.where

    def cases(self) -> list[Case]:
        fewer = self.precisions[: PRESETS[self.preset].slow_precisions]
        return [
            (kernel, n, dtype)
            for kernel, sizes in self.sizes.items()
            for n in sizes
            for dtype in (fewer if kernel in SLOW_TO_COMPILE else self.precisions)
        ]


def _precisions(config: Config, platform: str, note: Callable[[str], None]) -> tuple[str, ...]:
    precisions = tuple(p for p in PRECISIONS if p in (config.precisions or PRECISIONS))
    if platform != "tpu" or "float64" not in precisions:
        return precisions
    if config.precisions is not None:
        remedy = "leave --precisions out, or set JAX_PLATFORMS=cpu"
        raise InputError(f"a TPU cannot solve in float64; {remedy}")
    note("Only float32 is timed, as a TPU has no float64.")
    return ("float32",)


def _kernels(config: Config, note: Callable[[str], None]) -> list[KernelName]:
    kernels: list[KernelName] = [k for k in KERNELS if k in (config.kernels or KERNELS)]
    if "quadcopter" in kernels:
        try:
            require_extra("quadcopter")
        except InputError as error:
            if config.kernels is not None:
                raise
            kernels.remove("quadcopter")
            note(f"The quadcopter is left out: {error}")
    return kernels
