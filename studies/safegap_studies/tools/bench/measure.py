"""The whole benchmark: the peaks, then each case as a step that an interrupted run keeps."""

import functools
from collections.abc import Callable

import jax
import pandas as pd

from safegap_studies.runs import machine, progress
from safegap_studies.tools.bench import peaks
from safegap_studies.tools.bench.config import PRESETS, Effort
from safegap_studies.tools.bench.kernels.estimators import ESTIMATORS
from safegap_studies.tools.bench.kernels.kernel import Kernel
from safegap_studies.tools.bench.kernels.solvers import SOLVERS
from safegap_studies.tools.bench.plan import Plan
from safegap_studies.tools.bench.results import Bench, Case, Row
from safegap_studies.tools.bench.series import series

Step = Callable[[str, Callable[[], pd.DataFrame]], pd.DataFrame]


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
    jax.clear_caches()  # hundreds of programs would pile up, and lend each other their traces
    return pd.DataFrame(series(name, _kernel(name), n, dtype, effort))


def _kernel(name: str) -> Kernel:
    if name == "quadcopter":
        from safegap_studies.tools.bench.kernels.flights import (
            QUADCOPTER,  # Brax takes seconds to import
        )

        return QUADCOPTER
    return (SOLVERS | ESTIMATORS)[name]
