"""The whole benchmark: the peaks, then each case as a step that an interrupted run keeps."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import pandas as pd

from safegap_studies.bench import device, peaks
from safegap_studies.bench.config import KERNELS, PRECISIONS, PRESETS, Config, Effort
from safegap_studies.bench.estimators import ESTIMATORS
from safegap_studies.bench.kernel import Kernel
from safegap_studies.bench.results import Bench, Case, Row
from safegap_studies.bench.series import series
from safegap_studies.bench.solvers import SOLVERS
from safegap_studies.errors import InputError
from safegap_studies.extras import require_extra
from safegap_studies.runs import machine
from safegap_studies.runs.terminal import progress

Step = Callable[[str, Callable[[], pd.DataFrame]], pd.DataFrame]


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
        kernels, precisions = list(config.kernels or KERNELS), config.precisions or PRECISIONS
        if where["platform"] == "tpu" and "float64" in precisions:
            if config.precisions is not None:
                remedy = "leave --precisions out, or set JAX_PLATFORMS=cpu"
                raise InputError(f"a TPU cannot solve in float64; {remedy}")
            precisions = ("float32",)
            notes.append("Only float32 is timed, as a TPU has no float64.")
        if "quadcopter" in kernels:
            try:
                require_extra("quadcopter")
            except InputError as error:
                if config.kernels is not None:
                    raise
                kernels.remove("quadcopter")
                notes.append(f"The quadcopter is left out: {error}")
        chosen = dict.fromkeys(SOLVERS, tuple(sorted(config.states))) if config.states else {}
        sizes = {
            k: chosen.get(k) or effort.sizes.get(k, effort.states) for k in KERNELS if k in kernels
        }
        return cls(
            config.preset, sizes, tuple(p for p in PRECISIONS if p in precisions), where, notes
        )

    def identity(self) -> dict[str, Any]:
        """Return what a resumed run must share with the first, which includes the device."""
        return {"preset": self.preset, "n": self.sizes, "precisions": self.precisions} | self.where

    def cases(self) -> list[Case]:
        return [
            (k, n, p) for k, sizes in self.sizes.items() for n in sizes for p in self.precisions
        ]


def measure(plan: Plan, step: Step = lambda name, compute: compute()) -> Bench:
    effort, cases, rows = PRESETS[plan.preset], plan.cases(), []
    with progress("Timing", len(cases) + 1) as advance:
        peak = step("peaks", functools.partial(_peaks, plan.precisions, effort)).iloc[0]
        advance(1)
        for case in cases:
            table = step("-".join(map(str, case)), functools.partial(_series, case, effort))
            nulled = table.astype(object).where(table.notna(), None)
            rows += [Row(*values) for values in nulled.itertuples(index=False)]
            advance(1)
    return Bench(
        **plan.where,
        preset=plan.preset,
        versions=machine.versions(),
        peak_operations_per_second={dtype: float(peak[dtype]) for dtype in plan.precisions},
        peak_bytes_per_second=float(peak["bytes"]),
        notes=plan.notes,
        rows=rows,
    )


def _peaks(precisions: tuple[str, ...], effort: Effort) -> pd.DataFrame:
    rates = {dtype: peaks.operations_per_second(dtype, effort) for dtype in precisions}
    return pd.DataFrame([rates | {"bytes": peaks.bytes_per_second(effort)}])


def _series(case: Case, effort: Effort) -> pd.DataFrame:
    name, n, dtype = case
    return pd.DataFrame(series(name, _kernel(name), n, dtype, effort))


def _kernel(name: str) -> Kernel:
    if name == "quadcopter":
        from safegap_studies.bench.flights import QUADCOPTER  # Brax takes seconds to import

        return QUADCOPTER
    return (SOLVERS | ESTIMATORS)[name]
