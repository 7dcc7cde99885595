"""The device that is timed: JAX's default one."""

from typing import Any

import jax
import jax.numpy as jnp

import safegap as sg
from safegap.internal import describe_gpu
from safegap.sweep import available_memory, available_on
from safegap_studies.runs import machine

_SHARE = 0.4  # of the free memory; on a CPU the host's copy and the device's come out of the same


def describe() -> dict[str, str]:
    platform = _default().platform
    return {
        "device": machine.devices()[jax.devices().index(_default())],
        "platform": platform,
        "backend": sg.backend() if platform == "cpu" else describe_gpu() or "portable",
    }


def device_room() -> int:
    """Return the bytes that one call may take on the device."""
    return int(_SHARE * available_on(_default()).size)


def host_room() -> int:
    return int(_SHARE * available_memory().size)


def _default() -> Any:
    return jnp.zeros((), bool).device
