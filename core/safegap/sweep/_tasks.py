"""Where tasks come from. A task is a function of its index, whatever else is computed with it."""

import abc
import functools
import hashlib
import math
import operator
import warnings
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import ArrayLike

MAX_TASKS = 2**32
"""`jax.random.fold_in` takes 32 bits."""
_HASHED_AT_ONCE = 2**24
_STORED_BYTES = 2**10
"""The most that a grid's value may take in every row. A larger one is stored as its place."""


class Tasks(abc.ABC):
    """Numbered tasks, as `grid` and `sample` return them.

    `len(tasks)` counts them. `tasks[i]` builds one again, and `tasks[indices]` stacks several.
    """

    def __init__(self, count: int) -> None:
        self._count = operator.index(count)
        if not 1 <= self._count <= MAX_TASKS:
            raise ValueError(f"a sweep takes from 1 to {MAX_TASKS:,} tasks, not {count:,}")

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: ArrayLike) -> Any:
        indices = checked_indices(index, len(self))
        stacked = jax.jit(jax.vmap(self._build))(self._feed(indices.ravel()))
        return jax.tree.map(lambda x: x.reshape(indices.shape + x.shape[1:]), stacked)

    @abc.abstractmethod
    def _feed(self, indices: np.ndarray) -> Any:
        """Return what the host sends to the devices for these tasks."""

    def _build(self, fed: Any) -> Any:
        """Turn one task's feed into the task, on the device."""
        return fed

    @abc.abstractmethod
    def _identity(self) -> dict[str, Any]:
        """Return JSON that tells these tasks from any others."""

    def _parameters(self, indices: np.ndarray) -> dict[str, np.ndarray]:
        """Return what is stored of these tasks beside their results."""
        return {}


def checked_indices(index: ArrayLike, count: int) -> np.ndarray:
    indices = np.asarray(index)
    if indices.size and indices.dtype.kind not in "iu":
        raise TypeError(f"tasks are chosen by integer indices, not by {indices.dtype}")
    indices = indices.astype(np.int64)
    if (outside := (indices < -count) | (indices >= count)).any():
        raise IndexError(f"there is no task {indices[outside].flat[0]} among {count:,}")
    return indices % count


def sample(draw: Callable[[Array], Any], count: int, *, seed: int = 0) -> Tasks:
    """Return `count` tasks, where task i is `draw(fold_in(key(seed), i))`.

    They are drawn on the devices and never stored.

    Returns:
        `Tasks`, at most 2³² of them.

    >>> import jax
    >>> from safegap import sweep
    >>> tasks = sweep.sample(lambda key: jax.random.uniform(key, (2,)), 10_000_000, seed=1)
    >>> key = jax.random.fold_in(jax.random.key(1), 9_999_999)
    >>> bool((tasks[9_999_999] == jax.random.uniform(key, (2,))).all())
    True
    """
    return _Sample(draw, count, seed)


def grid(**axes: ArrayLike) -> Tasks:
    """Return every combination of the axes' values, each as a dict. The last axis moves fastest.

    An axis may hold arrays: its values lie along its first dimension. The results get a column for
    each axis, with its name, or `grid_NAME` if the function's outputs use that. An axis of arrays
    over 1 KB each gets `NAME_index` instead, with each one's place.

    Returns:
        `Tasks`, as many as the product of the axes' lengths.

    >>> from safegap import sweep
    >>> tasks = sweep.grid(a=[0.25, 0.5, 0.75], b=[1, 2])
    >>> len(tasks), {name: value.item() for name, value in tasks[3].items()}
    (6, {'a': 0.5, 'b': 2})
    """
    return _Grid(axes)


def as_tasks(tasks: Any) -> Tasks:
    return tasks if isinstance(tasks, Tasks) else _Arrays(tasks)


def on_host(tasks: Tasks) -> Tasks:
    """Return the same tasks, built on the CPU with 64 bits allowed, for a device that has none."""
    return _OnHost(tasks)


class _OnHost(Tasks):
    def __init__(self, tasks: Tasks) -> None:
        super().__init__(len(tasks))
        self._tasks, self._cpu = tasks, jax.local_devices(backend="cpu")[0]
        self._built = jax.jit(jax.vmap(tasks._build))

    def _feed(self, indices: np.ndarray) -> Any:
        with jax.enable_x64(True), jax.default_device(self._cpu):
            built = jax.device_get(self._built(self._tasks._feed(indices)))
        return jax.tree.map(_narrow, built)

    def _identity(self) -> dict[str, Any]:
        return self._tasks._identity()


class _Sample(Tasks):
    def __init__(self, draw: Callable[[Array], Any], count: int, seed: int) -> None:
        super().__init__(count)
        self._draw, self._seed = draw, operator.index(seed)
        if not 0 <= seed < 2**32:  # without x64, JAX would drop the higher bits
            raise ValueError(f"seed must be from 0 to {2**32 - 1}, not {seed}")

    def _feed(self, indices: np.ndarray) -> Any:
        return indices.astype(np.uint32)

    def _build(self, fed: Any) -> Any:
        # Other generators give numbers that depend on a key's place in its batch.
        words = jnp.asarray(np.array([0, self._seed], np.uint32))
        key = jax.random.wrap_key_data(words, impl="threefry2x32")
        return self._draw(jax.random.fold_in(key, fed))

    def _identity(self) -> dict[str, Any]:
        layout = jax.config.values["jax_threefry_partitionable"]
        return {"kind": "sample", "seed": self._seed, "threefry_partitionable": layout}


class _Grid(Tasks):
    def __init__(self, axes: dict[str, ArrayLike]) -> None:
        _warn_if_narrowed(list(axes.values()))
        self._axes = {name: np.asarray(values) for name, values in axes.items()}
        if not axes:
            raise ValueError("a grid needs an axis, as in grid(a=[0.1, 0.2])")
        for name, values in self._axes.items():
            _check_array(values, f"the axis {name}")
        super().__init__(math.prod(map(len, self._axes.values())))

    def _feed(self, indices: np.ndarray) -> Any:
        return {name: _narrow(self._axes[name][i]) for name, i in self._places(indices).items()}

    def _parameters(self, indices: np.ndarray) -> dict[str, np.ndarray]:
        columns = {}
        for name, i in self._places(indices).items():
            axis = self._axes[name]
            if 0 < axis[0].nbytes <= _STORED_BYTES:
                columns[name] = axis[i].astype(axis.dtype.type, copy=False)  # in native byte order
            else:
                columns[f"{name}_index"] = i
        return columns

    def _places(self, indices: np.ndarray) -> dict[str, np.ndarray]:
        places = np.unravel_index(indices, tuple(map(len, self._axes.values())))
        return dict(zip(self._axes, places, strict=True))

    def _identity(self) -> dict[str, Any]:
        return {"kind": "grid", "axes": list(self._axes), "sha256": digest(self._axes)}


class _Arrays(Tasks):
    def __init__(self, tree: Any) -> None:
        def as_array(leaf: Any) -> Any:
            return leaf if hasattr(leaf, "shape") else np.asarray(leaf)

        self._tree = jax.tree.map(as_array, tree, is_leaf=lambda node: isinstance(node, list))
        leaves = {
            f"tasks{jax.tree_util.keystr(path)}": leaf
            for path, leaf in jax.tree.leaves_with_path(self._tree)
        }
        for name, leaf in leaves.items():
            _check_array(leaf, name)
        if len({leaf.shape[0] for leaf in leaves.values()}) != 1:
            shapes = ", ".join(f"{name} has shape {leaf.shape}" for name, leaf in leaves.items())
            raise ValueError(f"tasks must be arrays with the same first axis: {shapes or tree}")
        _warn_if_narrowed(jax.tree.leaves(tree))
        super().__init__(next(iter(leaves.values())).shape[0])

    def _feed(self, indices: np.ndarray) -> Any:
        # Read runs of neighbours as slices, which is all that an array on disk may offer.
        steps = np.diff(indices)
        runs = np.split(indices, np.flatnonzero((steps < 0) | (steps > 1)) + 1)

        def rows(leaf: Any) -> np.ndarray:
            parts = [np.asarray(leaf[int(r[0]) : int(r[-1]) + 1])[r - r[0]] for r in runs]
            return _narrow(np.concatenate(parts))

        return jax.tree.map(rows, self._tree)

    def _identity(self) -> dict[str, Any]:
        return {"kind": "arrays", "sha256": self._digest}

    @functools.cached_property
    def _digest(self) -> str:
        return digest(self._tree)


def digest(tree: Any) -> str:
    """Hash the names, shapes, types and values of arrays, a slice at a time."""
    hasher = hashlib.sha256()
    for path, leaf in jax.tree.leaves_with_path(tree):
        hasher.update(f"{jax.tree_util.keystr(path)} {leaf.shape} {leaf.dtype}".encode())
        step = 1 + _HASHED_AT_ONCE // (leaf.dtype.itemsize * max(math.prod(leaf.shape[1:]), 1))
        for start in range(0, leaf.shape[0], step):
            hasher.update(np.ascontiguousarray(leaf[start : start + step]).view(np.uint8).data)
    return hasher.hexdigest()


def _check_array(array: Any, name: str) -> None:
    if not (jnp.issubdtype(array.dtype, jnp.number) or array.dtype == np.bool_):
        raise ValueError(
            f"{name} must hold numbers, not {array.dtype}; give arrays, or a dict or tuple "
            "of arrays, and for random keys use sweep.sample"
        )
    if not array.shape or array.shape[0] == 0:
        raise ValueError(
            f"{name} needs a first axis with a value for each task, but has shape {array.shape}; "
            "the function can close over what all tasks share"
        )


def _warn_if_narrowed(arrays: list[Any]) -> None:
    """Python's own floats have no stated precision, so they give no warning."""
    wide = any(getattr(array, "dtype", None) in (np.float64, np.complex128) for array in arrays)
    if wide and jax.dtypes.canonicalize_dtype(np.float64) != np.float64:
        warnings.warn(
            'float64 tasks are narrowed to float32; set jax.config.update("jax_enable_x64", True)',
            stacklevel=4,
        )


def _narrow(values: np.ndarray) -> np.ndarray:
    narrow = values.astype(jax.dtypes.canonicalize_dtype(values.dtype.type), copy=False)
    if narrow is not values and values.dtype.kind in "iu" and (narrow != values).any():
        raise ValueError("the tasks hold integers that need 64 bits; set jax_enable_x64")
    return narrow
