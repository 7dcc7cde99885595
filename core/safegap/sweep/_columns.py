"""A function's outputs as the columns of a table, and back."""

import dataclasses
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pyarrow as pa

INDEX = "index"


@dataclasses.dataclass(frozen=True)
class Column:
    """One output. An array is stored as a list of its entries, row by row."""

    shape: tuple[int, ...]
    dtype: np.dtype

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def to_arrow(self, values: np.ndarray) -> pa.Array:
        flat = values.reshape(-1)
        if self.dtype.kind == "c":  # real and imaginary parts take turns
            flat = flat.view(np.finfo(self.dtype).dtype)
        elif self.dtype.itemsize < 4 and self.dtype.kind not in "biu":  # all exact in float32
            flat = flat.astype(np.float32)
        entries = pa.array(flat)
        if not self.shape and self.dtype.kind != "c":
            return entries
        kind = pa.list_(pa.field("element", entries.type, nullable=False), len(flat) // len(values))
        return pa.FixedSizeListArray.from_arrays(entries, type=kind)

    def from_arrow(self, column: pa.ChunkedArray) -> np.ndarray:
        entries = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
        flat = np.asarray(entries.flatten() if entries.type.num_fields else entries)
        flat = flat.view(self.dtype) if self.dtype.kind == "c" else flat
        return flat.astype(self.dtype, copy=False).reshape(len(column), *self.shape)


def describe(outputs: Any) -> dict[str, Column]:
    """Name each leaf after its path: `{"safe": {"K": ...}}` gives `safe_K`, an array `value`."""
    columns = {}
    for path, leaf in jax.tree.leaves_with_path(outputs):
        name = jax.tree_util.keystr(path, simple=True, separator="_")
        if not path or isinstance(path[0], jax.tree_util.SequenceKey):
            name = f"value_{name}".removesuffix("_")
        if name == INDEX or name in columns:
            raise ValueError(f"the function's output {name!r} has the name of another column")
        if not (jnp.issubdtype(leaf.dtype, jnp.number) or leaf.dtype == np.bool_) or not leaf.size:
            raise ValueError(
                f"the function's output {name!r} must hold one or more numbers, "
                f"but has type {leaf.dtype} and shape {leaf.shape}"
            )
        columns[name] = Column(leaf.shape, np.dtype(leaf.dtype))
    if not columns:
        raise ValueError("the function returns no array")
    return columns
