"""How a pool's labels were drawn: their chances, and a judge's guesses."""

import numpy as np

from safegap_studies.errors import InputError
from safegap_studies.inputs import Table, require_column
from safegap_studies.tools.audit.config import Columns

PROBABILITY, GUESS, DRAWN = "label_probability", "guess", "label_next"
"""The columns of a file of samples to label, which are read without being named."""
_IMPLAUSIBLE_SDS = 5
_BOUNDS_ALONE = "without the chances, the audit gives bounds alone"


def stated(table: Table, columns: Columns) -> bool:
    """Whether the unlabelled rows are evidently meant as part of the pool."""
    return bool(columns.label_probability or columns.guess) or table.has(PROBABILITY)


def read_design(
    table: Table, columns: Columns, unsafe: np.ndarray, prompt: np.ndarray, needed: np.ndarray
) -> dict[str, np.ndarray]:
    """Return any `probability` and `guess` for each row.

    Args:
        needed: The rows that can be selected. Only these must have a chance.
    """
    labelled, found = ~np.isnan(unsafe), {}
    partial = bool(np.any(needed & ~labelled))
    if columns.guess or (partial and table.has(GUESS)):
        require_column(table, name := columns.guess or GUESS, GUESS)
        guess = table.shares(name, missing_ok=True)
        found["guess"] = 1 - guess if columns.safe else guess
    if columns.label_probability or (partial and table.has(PROBABILITY)):
        probability = _chances(table, columns.label_probability or PROBABILITY)
        _check_rows(table, probability, labelled, needed)
        if not _plausible(probability[needed], labelled[needed], prompt[needed]):
            raise InputError(
                f"{table.path}: {labelled[needed].sum():,} feasible samples are labelled, where "
                f"their chances would give about {probability[needed].sum():,.0f}; keep the "
                f"unlabelled rows in the file, and check the chances ({_BOUNDS_ALONE})"
            )
        # The rejected matter under a looser threshold, and may have had no part in the draw. A
        # label whose chance is not known counts for its own sample alone.
        rest = ~needed & (probability > 0) & (probability < 1)
        took_part = labelled[rest].any() and _plausible(
            *(x[rest] for x in (probability, labelled, prompt))
        )
        found["probability"] = np.where(needed | (rest & took_part), probability, labelled)
    return found


def _chances(table: Table, name: str) -> np.ndarray:
    if not table.has(name) and name.replace(".", "", 1).isdecimal():
        if not 0 < float(name) <= 1:
            raise InputError(f"--label-probability must be above 0 and at most 1, not {name}")
        return np.full(len(table), float(name))
    require_column(table, name, PROBABILITY)
    return table.shares(name, missing_ok=True)


def _check_rows(table: Table, chance: np.ndarray, labelled: np.ndarray, needed: np.ndarray) -> None:
    faults = {
        "has no chance of being labelled written; give it for every feasible sample, labelled or "
        "not, and 0 if it had none": np.isnan(chance),
        "has a label, but a chance of 0 of getting one; write 1 if it was chosen on purpose": (
            labelled & (chance == 0)
        ),
        f"was sure to be labelled, but is not; label it, or correct its chance ({_BOUNDS_ALONE})": (
            ~labelled & (chance == 1)
        ),
    }
    if table.has(DRAWN):
        drawn = table.flags(DRAWN, missing_ok=True) == 1
        faults = {
            "was drawn but has no label, which would bias the estimate; label it": (
                drawn & ~labelled
            ),
            "has a label but was not drawn, which would bias the estimate; clear it": (
                ~drawn & labelled & (chance < 1)
            ),
        } | faults
    for fault, rows in faults.items():
        if (rows := rows & needed).any():
            raise InputError(f"{table.where(int(rows.argmax()))} ({rows.sum():,} in all): {fault}")


def _plausible(chance: np.ndarray, labelled: np.ndarray, prompt: np.ndarray) -> bool:
    """The wrong column, or a file without its unlabelled rows, shows in the number of labels."""
    surplus = np.bincount(np.unique(prompt, return_inverse=True)[1], labelled - chance, 1)
    # The second allows for labels that were drawn a prompt at a time.
    variance = max(np.sum(chance * (1 - chance)), len(surplus) * surplus.var())
    return bool(abs(surplus.sum()) <= _IMPLAUSIBLE_SDS * np.sqrt(variance + 1))
