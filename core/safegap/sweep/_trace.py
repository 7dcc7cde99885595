"""What can be read off a traced function without compiling it: such as its identity and size."""

import dataclasses
import hashlib
import math
import re
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Literal, Primitive

_LABELS = ("name", "debug_info")
_LIBRARY_CALLS = {"fft", "ffi_call", "geqp3", "geqrf"} | {
    value.name for value in vars(jax.lax.linalg).values() if isinstance(value, Primitive)
} - {"lu_pivots_to_permutation"}  # XLA's own loop
# jaxlib runs a batch of these where it is, unless it takes over 200,000 operations.
_FACTORIZATIONS = {"cholesky", "eigh", "lu", "svd", "triangular_solve"}
_UNSHARED_OPERATIONS = 190_000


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
    elif dataclasses.is_dataclass(value) or not callable(value):
        yield re.sub(r"0x[0-9a-fA-F]+", "", str(value))


def working_bytes(traced: Any) -> int:
    """Guess the memory that a task takes: its input, output and a few of its largest values."""
    sizes = [_bytes(variable.aval) for step in _equations(traced) for variable in step.outvars]
    return 1 + sum(map(_bytes, [*traced.in_avals, *traced.out_avals])) + 4 * max(sizes, default=0)


def may_block_threads(traced: Any, batch: int) -> bool:
    """Does it call a library that may hold one of XLA's CPU threads while it waits for others?

    LAPACK does, for a large batch. Two such calls at once stop a pool of two threads for good.
    """

    def blocks(step: Any) -> bool:
        name = step.primitive.name
        if name in _FACTORIZATIONS:
            return batch * max(_operations(x.aval) for x in step.invars) > _UNSHARED_OPERATIONS
        return name in _LIBRARY_CALLS or "callback" in name

    return any(map(blocks, _equations(traced, "cpu")))


def _operations(matrices: Any) -> int:
    """At least what jaxlib estimates for any of `_FACTORIZATIONS`."""
    per_cube = 90 if jnp.issubdtype(matrices.dtype, jnp.complexfloating) else 30
    return per_cube * math.prod(matrices.shape[:-2]) * max(matrices.shape[-2:]) ** 3


def _equations(value: Any, platform: str | None = None) -> Iterator[Any]:
    """Yield every equation, however deep, less those that `platform` would not run."""
    for item in value if isinstance(value, list | tuple) else ():
        yield from _equations(item, platform)
    for equation in getattr(value, "eqns", ()):
        yield equation
        inner = list(equation.params.values())
        for i, platforms in enumerate(equation.params.get("branches_platforms") or ()):
            if platform in (platforms or ()):
                inner = equation.params["branches"][i]
        yield from _equations(inner, platform)


def _bytes(aval: Any) -> int:
    return math.prod(aval.shape) * aval.dtype.itemsize if hasattr(aval, "dtype") else 0
