"""Samples, and the maps that are applied to them. The estimators see both as plain arrays."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from safegap._arguments import as_floats

Map = Callable[[Any], Any]
"""Takes one sample. Returns a pytree, a solver's result, or `(pytree, differentiable)`."""

_MAIN_FIELDS = ("K", "L", "X", "value")
"""A solver's result stands for the first of these that it has."""


class Samples(NamedTuple):
    array: Array
    """`[samples, ...]`. A pytree's leaves stand side by side in `[samples, entries]`."""
    structure: Any
    shapes: list[tuple[int, ...]]
    """Of one sample's leaves."""

    @property
    def is_tree(self) -> bool:
        return not jax.tree_util.treedef_is_leaf(self.structure)

    def restore(self, rows: Array) -> Any:
        """Give a sample of `array`, or a stack of them, the form that the user's had."""
        if not self.is_tree:
            return rows
        parts = jnp.split(rows, np.cumsum([math.prod(s) for s in self.shapes])[:-1], axis=-1)
        shaped = [x.reshape(rows.shape[:-1] + s) for x, s in zip(parts, self.shapes, strict=True)]
        return self.structure.unflatten(shaped)

    def flatten(self, sample: Any) -> Array:
        """The inverse of `restore`, for one sample."""
        return _joined(self.structure.flatten_up_to(sample)) if self.is_tree else sample


def read(**arguments: Any) -> list[Samples]:
    """Bring arrays or pytrees to one precision. A list or tuple of arrays is one array."""
    trees = {name: _leaves(name, value) for name, value in arguments.items()}
    leaves = {name: leaf for named, _ in trees.values() for name, leaf in named.items()}
    arrays = dict(zip(leaves, as_floats(**leaves), strict=True))
    first = next(iter(arrays))
    for name, array in arrays.items():
        if array.ndim == 0:
            raise ValueError(f"{name} has shape () but needs a leading axis that counts samples")
        if len(array) != len(arrays[first]):
            raise ValueError(
                f"{first} has shape {arrays[first].shape} and {name} {array.shape}: "
                "their samples differ"
            )

    def gathered(parts: list[Array], structure: Any) -> Samples:
        samples = Samples(parts[0], structure, [x.shape[1:] for x in parts])
        if not samples.is_tree:
            return samples
        return samples._replace(array=jnp.concatenate([as_rows(x) for x in parts], axis=1))

    return [gathered([arrays[x] for x in named], structure) for named, structure in trees.values()]


def as_rows(samples: Array) -> Array:
    return samples.reshape(len(samples), math.prod(samples.shape[1:]))


def _leaves(name: str, tree: Any) -> tuple[dict[str, Any], Any]:
    if _only_lists(tree):
        return {name: tree}, jax.tree.structure(0)

    def is_array(node: Any) -> bool:
        listed = type(node) in (list, tuple) and len(node) > 0 and _only_lists(node)
        return listed and all(map(np.isscalar, jax.tree.leaves(node)))

    found, structure = jax.tree.flatten_with_path(_main_fields(tree)[0], is_leaf=is_array)
    if not found:
        raise ValueError(f"{name} holds no arrays")
    return {name + jax.tree_util.keystr(path): leaf for path, leaf in found}, structure


def _only_lists(node: Any) -> bool:
    if type(node) in (list, tuple):
        return all(map(_only_lists, node))
    return node is None or jax.tree_util.all_leaves([node])


def require_square(x: Samples) -> None:
    shape = x.array.shape
    if x.is_tree:
        raise ValueError("symmetric=True needs one array of square samples, but x is a pytree")
    if len(shape) < 3 or shape[-1] != shape[-2]:
        raise ValueError(f"symmetric=True needs square samples, but x has shape {shape}")


def evaluate(f: Map, sample: Array) -> tuple[Array, Array]:
    """Return f's value as a vector, and whether it has a derivative there."""
    result, usable = f(sample), True
    if isinstance(result, tuple) and len(result) == 2:
        if [jnp.result_type(x) for x in jax.tree.leaves(result[1])] == [jnp.bool_]:
            result, usable = result
        elif type(result) is tuple:
            raise ValueError("f returned a pair whose second item is not a boolean flag")
    result, flags = _main_fields(result)
    value = _joined(jax.tree.leaves(result))
    return value, _joined([usable, *flags, jnp.isfinite(value)]).all()


def _main_fields(tree: Any) -> tuple[Any, list[Array]]:
    """Put what each solver's result stands for in its place, and collect their flags."""

    def is_result(node: Any) -> bool:
        return hasattr(node, "status") and hasattr(node, "differentiable")

    def main(node: Any) -> Any:
        names = (name for name in _MAIN_FIELDS if is_result(node) and hasattr(node, name))
        return next((getattr(node, name) for name in names), node)

    results = filter(is_result, jax.tree.leaves(tree, is_leaf=is_result))
    return jax.tree.map(main, tree, is_leaf=is_result), [x.differentiable for x in results]


def _joined(leaves: list[Any]) -> Array:
    return jnp.concatenate([jnp.ravel(leaf) for leaf in leaves])
