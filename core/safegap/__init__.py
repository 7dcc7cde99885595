"""Batched, differentiable, certified control solvers, and measures of where safety fails."""

import importlib
from typing import TYPE_CHECKING, Any

from safegap._control.kernels.backend import backend
from safegap._control.results import (
    FilterResult,
    H2NormResult,
    H2SynthesisResult,
    HinfResult,
    HinfSynthesisResult,
    LyapunovResult,
    NormResult,
    RiccatiResult,
)
from safegap._control.solvers.hinf import hinf
from safegap._control.solvers.lyapunov import dlyap, lyap
from safegap._control.solvers.norm import hinf_norm
from safegap._control.solvers.riccati import care, dare
from safegap._control.status import SolverError, Status, check
from safegap._control.synthesis.h2 import h2_norm
from safegap._control.synthesis.lqe import lqe
from safegap._control.synthesis.lqr import lqr
from safegap._control.synthesis.models import c2d, linearize
from safegap._control.synthesis.output_feedback import h2syn, hinfsyn
from safegap._control.system import System

if TYPE_CHECKING:
    from safegap import bon, hacking, lipschitz, sweep, tails

__all__ = [
    "FilterResult",
    "H2NormResult",
    "H2SynthesisResult",
    "HinfResult",
    "HinfSynthesisResult",
    "LyapunovResult",
    "NormResult",
    "RiccatiResult",
    "SolverError",
    "Status",
    "System",
    "backend",
    "bon",
    "c2d",
    "care",
    "check",
    "dare",
    "dlyap",
    "h2_norm",
    "h2syn",
    "hacking",
    "hinf",
    "hinf_norm",
    "hinfsyn",
    "linearize",
    "lipschitz",
    "lqe",
    "lqr",
    "lyap",
    "sweep",
    "tails",
]


def __getattr__(name: str) -> Any:
    """Load a submodule, and what it depends on, only when it is used."""
    if name == "__version__":
        return importlib.import_module("importlib.metadata").version("safegap")
    if name in __all__:
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
