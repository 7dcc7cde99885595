"""The user's plant: A, B, R and optionally D."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from safegap_studies.errors import InputError
from safegap_studies.inputs import MAX_STATES, listed, read_arrays

NAMES = ("A", "B", "D", "R")
_SYMMETRY = 1e-10

Matrices = dict[str, np.ndarray]


def read_plant(path: Path, note: Callable[[str], None]) -> Matrices:
    """Return the four matrices. `note` is told of anything in the file that is not used."""
    file = read_arrays(path, NAMES)
    plant: Matrices = {}
    for name in NAMES:
        if name == "D" and file.find(name) is None:
            plant[name] = np.eye(len(plant["A"]))
            continue
        where = file.where(name)
        matrix = _as_matrix(file.get(name), name, len(plant.get("A", ())), where)
        _check_shape(matrix.shape, name, plant, where)
        plant[name] = _checked_values(matrix, name, where)
    if unused := [name for name in file.names if name not in map(file.find, NAMES)]:
        reminder = "; D is read as the disturbance's input matrix, not as a feedthrough"
        both = file.find("C") is not None and file.find("D") is not None
        note(f"{path}: only A, B, R and D are read, not {listed(unused)}{reminder * both}")
    return plant


def check_size(shape: tuple[int, ...], where: object) -> None:
    if max(shape, default=0) > MAX_STATES:
        raise InputError(
            f"{where}: has shape {shape}, over the limit of {MAX_STATES:,} states, inputs or "
            "disturbances; reduce the model"
        )


def _as_matrix(values: Any, name: str, states: int, where: str) -> np.ndarray:
    """A number is a 1×1 matrix. A flat B or D is a column, or a row if there is one state."""
    check_size(values.shape, where)
    if values.size == 1 and values.ndim <= 2:
        return values.reshape(1, 1)
    if values.ndim == 1 and values.size and name in ("B", "D"):
        return values[None, :] if states == 1 else values[:, None]
    if values.ndim != 2 or values.size == 0:
        raise InputError(
            f"{where}: has shape {values.shape}, but must be a matrix; "
            "write it row by row, like [[1, 0], [0, 2]]"
        )
    return values


def _check_shape(shape: tuple[int, ...], name: str, plant: Matrices, where: str) -> None:
    rows, columns = shape
    if name == "A":
        need = "be square" if rows != columns else None
    elif name == "R":
        m = plant["B"].shape[1]
        need = f"be {m}×{m}, as B has {m} column{'s' * (m > 1)}" if shape != (m, m) else None
    else:
        n = len(plant["A"])
        hint = " (is it transposed?)" if columns == n else ""
        need = f"have {n} row{'s' * (n > 1)}, as A does{hint}" if rows != n else None
    if need:
        raise InputError(f"{where}: is {rows}×{columns}, but must {need}; correct it")


def _checked_values(matrix: np.ndarray, name: str, where: str) -> np.ndarray:
    for i, j in np.argwhere(~np.isfinite(matrix)):
        raise InputError(f"{where}: [{i}][{j}] is {matrix[i, j]}; every entry must be finite")
    if name == "D" and not matrix.any():
        raise InputError(
            f"{where}: is all zero; D is how the disturbance enters, x⁺ = A x + B u + D w, and "
            "not a feedthrough; leave it out for D = I"
        )
    if name == "R":
        skew = np.abs(matrix - matrix.T)
        if skew.max() > _SYMMETRY * np.abs(matrix).max():
            i, j = np.unravel_index(skew.argmax(), skew.shape)
            raise InputError(
                f"{where}: [{i}][{j}] is {matrix[i, j]} but [{j}][{i}] is {matrix[j, i]}; "
                "make R symmetric"
            )
        if (least := np.linalg.eigvalsh(matrix)[0]) <= 0:
            raise InputError(
                f"{where}: has the eigenvalue {least:.3g}; make R positive definite, "
                "so that every input has a cost"
            )
    return np.ascontiguousarray(matrix)
