"""What can be read off a traced function without compiling it: its identity and its size."""

import hashlib
import math
import re
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Literal

_LABELS = ("name", "debug_info")


def fingerprint(traced: Any) -> str:
    """Hash the operations and constants of a closed jaxpr, but not its names or addresses."""
    hasher = hashlib.sha256()
    for token in _tokens(traced):
        hasher.update(token if isinstance(token, bytes) else f"{token};".encode())
    return hasher.hexdigest()


def _tokens(value: Any) -> Iterator[bytes | str]:
    if hasattr(value, "eqns"):
        jaxpr = getattr(value, "jaxpr", value)
        numbers: dict[Any, int] = {}

        def operands(variables: Any) -> Iterator[bytes | str]:
            for variable in variables:
                yield f"{variable.aval.str_short()}"
                if isinstance(variable, Literal):
                    yield np.asarray(variable.val).tobytes()
                else:
                    yield str(numbers.setdefault(variable, len(numbers)))

        yield from _tokens(list(getattr(value, "consts", ())))
        yield from operands([*jaxpr.constvars, *jaxpr.invars])
        for equation in jaxpr.eqns:
            yield equation.primitive.name
            yield from operands([*equation.invars, *equation.outvars])
            yield from _tokens([v for k, v in sorted(equation.params.items()) if k not in _LABELS])
        yield from operands(jaxpr.outvars)
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _tokens(item)
    elif isinstance(value, set | frozenset):
        yield from sorted(map(str, value))
    elif isinstance(value, jax.Array) and jnp.issubdtype(value.dtype, jax.dtypes.prng_key):
        yield np.asarray(jax.random.key_data(value)).tobytes()
    elif hasattr(value, "__array__") and not isinstance(value, type):
        yield np.asarray(value).tobytes()
    elif not callable(value):
        yield re.sub(r"0x[0-9a-fA-F]+", "", str(value))


def working_bytes(traced: Any) -> int:
    """Guess the memory that a task takes: its input, output and a few of its largest values."""
    return max(1, sum(map(_bytes, [*traced.in_avals, *traced.out_avals])) + 4 * _largest(traced))


def _largest(value: Any) -> int:
    if isinstance(value, list | tuple):
        return max(map(_largest, value), default=0)
    sizes = [0]
    for equation in getattr(value, "eqns", ()):
        sizes += [_bytes(variable.aval) for variable in equation.outvars]
        sizes.append(_largest(list(equation.params.values())))
    return max(sizes)


def _bytes(aval: Any) -> int:
    return math.prod(aval.shape) * aval.dtype.itemsize if hasattr(aval, "dtype") else 0
