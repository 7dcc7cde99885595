"""The user's tasks: the matrices, Q among them, in which each differs from the plant."""

import itertools
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from safegap_studies.errors import InputError
from safegap_studies.inputs import (
    ARRAY_SUFFIXES,
    UNNAMED,
    Table,
    check_memory,
    check_rows,
    key,
    listed,
    read_arrays,
    read_table,
    shown,
)
from safegap_studies.plants import NAMES as PLANT_NAMES
from safegap_studies.plants import Matrices, check_size

NAMES = ("Q", *PLANT_NAMES)
_ENTRY = re.compile(r"([qabdr])[\[(.]?(\d{1,8})(?:(?:[ ,.]|\]\[)(\d{1,4}))?[\])]?")


def read_tasks(path: Path, plant: Matrices, note: Callable[[str], None]) -> dict[str, Any]:
    """Return each matrix that the tasks give, with the tasks on the first axis.

    A task that cannot be solved is no fault in the file: the sweep gives it a status.
    """
    shapes = {name: matrix.shape for name, matrix in plant.items()} | {"Q": plant["A"].shape}
    if path.suffix.lower() in ARRAY_SUFFIXES:
        tasks, unused = _from_arrays(path, plant, shapes)
    else:
        tasks, unused = _from_table(path, plant, shapes)
    if not tasks:
        raise InputError(
            f"{path}: has none of Q, A, B, R and D (it has {listed(unused)}); "
            "give each task the matrices in which it differs from the plant"
        )
    if unused:
        note(f"{path}: only Q, A, B, R and D are read, not {listed(unused)}")
    return tasks


def _from_arrays(
    path: Path, plant: Matrices, shapes: dict[str, Any]
) -> tuple[dict[str, Any], list[str]]:
    file = read_arrays(path, NAMES)
    keys = {"Q": UNNAMED} if file.names == (UNNAMED,) else {n: n for n in NAMES}
    keys = {name: k for name, k in keys.items() if name not in plant or file.find(k) is not None}
    stacks, tasks_last = {}, None if path.suffix.lower() == ".mat" else False
    for name, found in keys.items():
        values, where = file.get(found, plant.get(name)), file.where(found)
        if tasks_last is None and values.ndim == 3:
            tasks_last = _has_tasks_last(values, name, shapes[name], where)
        if tasks_last and values.ndim == 3:
            values = np.moveaxis(values, -1, 0)
        stacks[name] = _as_stack(values, name, shapes[name], where)
    counts = {name: stack.shape[0] for name, stack in stacks.items() if stack.shape[0] > 1}
    lead, count = next(iter(counts.items()), ("Q", 1))
    for name in (name for name in counts if counts[name] != count):
        raise InputError(
            f"{file.where(name)}: has {counts[name]:,} matrices, but {lead} has {count:,}; "
            "give one for each task, or one for all"
        )
    tasks = {
        name: stack
        if stack.shape[0] == count
        else np.broadcast_to(stack, (count, *stack.shape[1:]))
        for name, stack in stacks.items()
    }
    return tasks, [name for name in file.names if name not in map(file.find, keys.values())]


def _has_tasks_last(stack: np.ndarray, name: str, shape: tuple[int, int], where: str) -> bool:
    """MATLAB stacks matrices along the last axis, and NumPy along the first."""
    axes = 1 if name == "D" else 2  # D may have any number of columns
    first, last = stack.shape[1 : 1 + axes] == shape[:axes], stack.shape[:axes] == shape[:axes]
    if not (first and last) or stack.size == 1:
        return last
    if name in "QR":
        first, last = (np.allclose(stack, stack.transpose(to)) for to in ((0, 2, 1), (1, 0, 2)))
    elif name == "D":
        first, last = stack.shape[1:] == shape, stack.shape[:2] == shape
    if first == last:
        raise InputError(
            f"{where}: has shape {stack.shape}, so its first or its last axis could count the "
            "tasks; add or remove a task"
        )
    return last


def _as_stack(values: Any, name: str, shape: tuple[int, int], where: str) -> Any:
    """Take one matrix, a stack of them, or a stack of their entries row by row."""
    given, size = tuple(values.shape), shape[0] * shape[1]
    check_rows(given[0] if given else 1, where)
    if 0 in given:
        raise InputError(f"{where}: has shape {given} and so no tasks; add some")
    if name == "D" and len(given) == 3 and given[1] == shape[0]:  # with any number of columns
        check_size(given[1:], where)
        return values
    if given[1:] == shape:
        return values
    if name in "QR" and given in ((), (1, 1)):
        return values[...].reshape(1, 1, 1) * np.eye(shape[0])
    numbers = size == 1 and given[:-1] in ((), (1,))  # in MATLAB, a list is a matrix of one row
    if given == shape or given[1:] == (size,) or numbers:
        return values[...].reshape(-1, *shape)
    raise InputError(
        f"{where}: has shape {given}, but the plant needs (tasks, {shape[0]}, {shape[1]}); "
        "check that these are its tasks, and put the tasks on the first axis"
    )


def _from_table(
    path: Path, plant: Matrices, shapes: dict[str, Any]
) -> tuple[dict[str, Any], list[str]]:
    firsts = ("", "1_1", "11", "[1,1]", "0_0", "00", "0")
    table = read_table(path, [name + first for name in NAMES for first in firsts])
    tasks, used = {}, set()
    for name in NAMES:
        optional = name in plant
        entries = _entry_columns(table, name, shapes[name])
        if entries and table.has(name):
            raise InputError(
                f"{path}: gives {name} both whole and by entries, as in "
                f"{shown(next(iter(entries.values())))}; keep one"
            )
        if optional and not (entries or table.has(name)):
            continue
        if not (entries or table.has(name)):
            n = shapes["Q"][0]
            raise InputError(
                f"{path}: has no Q (it has {listed(table.columns)}); name the columns "
                f"Q_1_1 to Q_{n}_{n}, hold each matrix in one column Q, or give the plant a Q"
            )
        check_memory(16 * len(table) * np.prod(shapes[name]), path)
        used |= set(map(key, entries.values() or [name]))
        if entries:
            values, present = _from_entries(table, entries, shapes[name], optional)
        else:
            values, present = table.arrays(name, optional)
        if not present.any():
            continue
        values = _as_cells(values, name, shapes[name], present, table)
        if not present.all():  # a task that leaves a matrix empty keeps the plant's
            filled = np.repeat(plant[name][None], len(table), axis=0)
            filled[present], values = values, filled
        tasks[name] = values
    return tasks, [column for column in table.columns if key(column) not in used]


def _as_cells(
    values: np.ndarray, name: str, shape: tuple[int, int], present: np.ndarray, table: Table
) -> np.ndarray:
    cell, size = values.shape[1:], shape[0] * shape[1]
    if cell in (shape, (size,)) or (size == 1 and cell == ()):
        return values.reshape(-1, *shape)
    if name in "QR" and cell == ():
        return values[:, None, None] * np.eye(shape[0])
    if name == "D" and present.all() and len(cell) == 2 and cell[0] == shape[0] and cell[1]:
        check_size(cell, table.path)
        return values
    raise InputError(
        f"{table.where(int(present.argmax()))}: {name} has shape {cell}, but the plant needs "
        f"{shape}; check that these are its tasks"
    )


def _entry_columns(table: Table, name: str, shape: tuple[int, int]) -> dict[tuple[int, int], str]:
    """Find the column of each entry: Q_1_2, Q[1,2] or Q12, from 0 or 1, or Q0 up, row by row."""
    matches = ((column, _ENTRY.fullmatch(key(column))) for column in table.columns)
    labels = {c: m.groups()[1:] for c, m in matches if m and m[1] == name.lower()}
    if not labels:
        return {}
    rows, columns = shape
    if all(j is None and len(i) == 2 for i, j in labels.values()):
        labels = {column: tuple(i) for column, (i, _) in labels.items()}
    base = min(int(i) for i, _ in labels.values())
    if all(j is None for _, j in labels.values()):
        places = {column: divmod(int(i) - base, columns) for column, (i, _) in labels.items()}
    else:
        places = {c: (int(i) - base, int(j or -1) - base) for c, (i, j) in labels.items()}
    entries = {place: column for column, place in places.items()}
    wanted = set(itertools.product(range(rows), range(columns)))
    extra = [c for c, place in places.items() if place not in wanted or entries[place] != c]
    if extra or base > 1:
        raise InputError(
            f"{table.path}: the column {shown((extra or list(places))[0])} repeats an entry or "
            f"lies outside the plant's {rows}×{columns} {name}; name the entries {name}_1_1 to "
            f"{name}_{rows}_{columns}"
        )
    paired = all(j is not None for _, j in labels.values())
    triangles = ({(i, j) for i, j in wanted if i <= j}, {(i, j) for i, j in wanted if i >= j})
    if name in ("Q", "R") and paired and set(entries) in triangles:
        entries |= {(j, i): column for (i, j), column in entries.items()}
    for i, j in sorted(wanted - set(entries), key=lambda place: (place[::-1] in entries, place)):
        raise InputError(
            f"{table.path}: has no column for {name}_{i + base}_{j + base} of the plant's "
            f"{rows}×{columns} {name}; give every entry, even those that are zero"
        )
    return entries


def _from_entries(
    table: Table, entries: dict[tuple[int, int], str], shape: tuple[int, int], optional: bool
) -> tuple[np.ndarray, np.ndarray]:
    values = np.empty((*shape, len(table)))
    for place, column in entries.items():
        values[place] = table.numbers(column, optional)
    missing = np.isnan(values)
    present = np.asarray(~missing.all(axis=(0, 1)))
    for row in np.flatnonzero(present & missing.any(axis=(0, 1))):
        i, j = np.argwhere(missing[..., row])[0]
        raise InputError(
            f"{table.where(int(row))}, column {shown(entries[i, j])}: the cell has no value; "
            "fill it in, or leave the whole matrix empty to keep the plant's"
        )
    values = np.moveaxis(values, -1, 0)
    return values if present.all() else values[present], present
