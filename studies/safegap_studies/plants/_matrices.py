"""The shapes and the values that a plant's matrices must have."""

from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple

import numpy as np

from safegap_studies.errors import InputError
from safegap_studies.inputs import MAX_STATES
from safegap_studies.plants._time import Time

NAMES = ("A", "B", "D", "R")
_SYMMETRY = 1e-10
_ROUNDING = 1e-12
"""How far below zero, for its size, rounding may leave an eigenvalue of a singular Q."""

Matrices = dict[str, np.ndarray]
Get = Callable[[str], Any]


class OwnPlant(NamedTuple):
    matrices: Matrices
    """A, B, D, R, and Q if it was given."""
    time: Time = Time()

    def as_json(self) -> dict[str, Any]:
        """A plant file that holds this plant."""
        return {name: m.tolist() for name, m in self.matrices.items()} | self.time.as_json()


def shaped(names: Collection[str], get: Get, where: Callable[[str], str]) -> dict[str, Any]:
    """Return A, B, D, R and any Q as matrices that fit one another. They may be traced."""
    plant: dict[str, Any] = {}
    for name in (*NAMES, "Q"):
        if name in names:
            plant[name] = _as_matrix(get(name), name, plant, where(name))
            _check_shape(plant[name].shape, name, plant, where(name))
        elif name == "D":
            plant[name] = np.eye(len(plant["A"]))
    return plant


def checked(names: Collection[str], get: Get, where: Callable[[str], str]) -> Matrices:
    plant = shaped(names, lambda name: np.asarray(get(name), float), where)
    return {name: _checked_values(matrix, name, where(name)) for name, matrix in plant.items()}


def check_size(shape: tuple[int, ...], where: object) -> None:
    if max(shape, default=0) > MAX_STATES:
        raise InputError(
            f"{where}: has shape {shape}, over the limit of {MAX_STATES:,} states, inputs or "
            "disturbances; reduce the model"
        )


def _as_matrix(values: Any, name: str, plant: Mapping[str, Any], where: str) -> Any:
    """A number is 1×1, or as a cost a multiple of I. A flat B or D is a column, unless n is 1."""
    check_size(values.shape, where)
    states = len(plant.get("A", ()))
    if values.size == 1 and values.ndim <= 2:
        size = {"Q": states, "R": plant["B"].shape[1]}[name] if name in "QR" else 1
        return values.reshape(1, 1) * np.eye(size, dtype=values.dtype)
    if values.ndim == 1 and values.size and name in ("B", "D"):
        return values[None, :] if states == 1 else values[:, None]
    if values.ndim != 2 or values.size == 0:
        raise InputError(
            f"{where}: has shape {values.shape}, but must be a matrix; "
            "write it row by row, like [[1, 0], [0, 2]]"
        )
    return values


def _check_shape(shape: tuple[int, ...], name: str, plant: Mapping[str, Any], where: str) -> None:
    rows, columns = shape
    if name == "A":
        need = "be square" if rows != columns else None
    elif name == "Q":
        n = len(plant["A"])
        need = f"be {n}×{n}, as A is" if shape != (n, n) else None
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
    if name in "QR":
        skew = np.abs(matrix - matrix.T)
        if skew.max() > _SYMMETRY * np.abs(matrix).max():
            i, j = np.unravel_index(skew.argmax(), skew.shape)
            raise InputError(
                f"{where}: [{i}][{j}] is {matrix[i, j]} but [{j}][{i}] is {matrix[j, i]}; "
                f"make {name} symmetric"
            )
        least = np.linalg.eigvalsh(matrix)[0]
        if name == "Q" and least < -_ROUNDING * np.abs(matrix).max():
            raise InputError(
                f"{where}: has the eigenvalue {least:.3g}; make Q positive semidefinite"
            )
        if name == "R" and least <= 0:
            raise InputError(
                f"{where}: has the eigenvalue {least:.3g}; make R positive definite, "
                "so that every input has a cost"
            )
    return np.ascontiguousarray(matrix)
