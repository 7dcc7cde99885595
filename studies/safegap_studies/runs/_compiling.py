"""Compiling less well and sooner, for work that takes longer to compile than to run."""

import contextlib
import gc
import os
from collections.abc import Generator

import jax

import safegap as sg

_SMALL_PLANT = 8
_UNOPTIMISED = "jax_disable_most_optimizations"
# XLA's earlier CPU emitters compile solvers a third faster, but train slower. Later versions drop
# the option, and abort on one that they do not know.
_EARLIER_EMITTERS = (
    {"xla_cpu_use_fusion_emitters": False} if jax.__version_info__[:2] == (0, 10) else {}
)


def prefer_quick_compilation() -> None:
    """Use the earlier emitters in the whole process. Call it before JAX starts a device."""
    # Imports and tracing make millions of objects, and each full collection walks them all.
    gc.set_threshold(50_000, 20, 100)
    for option in _EARLIER_EMITTERS:
        if option not in (flags := os.environ.get("XLA_FLAGS", "")):
            os.environ["XLA_FLAGS"] = f"{flags} --{option}=false".strip()


@contextlib.contextmanager
def compiled_quickly(states: int) -> Generator[dict[str, bool]]:
    """Leave XLA's optimisations out while the native kernel does a small plant's real work.

    It yields `compiler_options` that save more, for a `jit` of the caller's own.
    """
    small = states <= _SMALL_PLANT and jax.default_backend() == "cpu" and sg.backend() == "native"
    before = jax.config.values[_UNOPTIMISED]
    jax.config.update(_UNOPTIMISED, before or small)
    try:
        yield _EARLIER_EMITTERS if small else {}
    finally:
        jax.config.update(_UNOPTIMISED, before)
