"""Refuse float64 on a TPU, when a program is lowered for one.

A TPU only emulates float64. Its compiler rejects the bit operations of precise arithmetic and the
LU factorization, in a message that names neither the cause nor the remedy.
"""

from typing import Any

import numpy as np
from jax import Array
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir


def required(x: Array) -> Array:
    """Return x, marked as needing IEEE arithmetic. The mark compiles to nothing."""
    return _required.bind(x) if x.dtype == np.float64 else x


def _refuse(*_: Any) -> Any:
    raise ValueError("a TPU cannot solve in float64; pass float32 arrays, or set JAX_PLATFORMS=cpu")


_required = Primitive("safegap_ieee")
_required.def_impl(lambda x: x)
_required.def_abstract_eval(lambda x: x)
mlir.register_lowering(_required, lambda _, x: [x])
mlir.register_lowering(_required, _refuse, platform="tpu")
batching.defvectorized(_required)
ad.primitive_jvps[_required] = lambda primals, tangents: (required(*primals), *tangents)
