"""From a user's table, or a trainer's folder, to outputs and the baseline that they are held to."""

import dataclasses
import hashlib
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from safegap_studies.errors import InputError
from safegap_studies.inputs import complete_rows, labels, read_table, require_column
from safegap_studies.tools.diagnose import pairing, scissor
from safegap_studies.tools.diagnose.columns import USUAL_NAMES, Columns
from safegap_studies.tools.diagnose.config import OF_LOGS, OF_PAIRS, SHARED, Options

_DIGESTED = (
    *("proxy_before", "proxy_after", "hacked", "quality_change", "hacked_before"),
    *("step", "input", "group"),
)


@dataclasses.dataclass(frozen=True)
class Pairs:
    rows: Any
    """A row for each trained output, as `pairing` makes them, indexed by its place in the table.
    `group` is an index into `groups`."""
    groups: list[dict[str, str]]
    columns: Columns
    dropped: int = 0
    baseline_steps: tuple[float, ...] = ()
    """In a log."""
    apart: Any = None
    """The baseline's outputs, if they are on other inputs and so are in no pair."""

    def digest(self) -> str:
        rows = self.rows if self.apart is None else pd.concat([self.apart, self.rows])
        values = rows[[column for column in _DIGESTED if column in rows]].to_numpy(float)
        return hashlib.sha256(values.tobytes() + repr(self.groups).encode()).hexdigest()


def read_pairs(path: Path, options: Options) -> Pairs:
    """Whatever dropping rows would not cure is refused first, so that advice to drop them works."""
    if (path / "completions").is_dir():  # TRL's output_dir
        path = path / "completions"
    expected = [getattr(options, role) or role for role in OF_PAIRS + OF_LOGS + SHARED]
    table = read_table(path, [*expected, *options.by, *sum(USUAL_NAMES.values(), ())])
    columns, by = Columns(table, options), {}
    for name in options.by:
        require_column(table, name, "by")
        by[name] = labels(table, name)
    rows: Any = pd.DataFrame(columns.values)
    needed = {columns.names[role]: values for role, values in columns.values.items()} | by
    if columns.is_log and "hacked" in rows:
        # Only new hacks need the baseline's flags, and it may have none.
        first = rows["step"] == (
            rows["step"].min() if options.baseline is None else options.baseline
        )
        if rows["hacked"][first].isna().all():
            needed[columns.names["hacked"]] = rows["hacked"].mask(first, 0).to_numpy()
    if empty := [name for name, values in needed.items() if pd.isna(values).all()]:
        raise InputError(f"{path}: column {empty[0]!r} has no values; name another")
    complete = complete_rows(table, needed, drop=True)
    rows = rows[complete]
    if "input" in rows:
        rows["input"] = pd.factorize(rows["input"])[0]
    rows["group"], groups = 0, [{}]
    if by:
        names = pd.MultiIndex.from_arrays([column[complete] for column in by.values()])
        rows["group"], distinct = names.factorize()
        groups = [dict(zip(by, group, strict=True)) for group in distinct]
    pairs = Pairs(rows, groups, columns, int((~complete).sum()))
    alone = pd.Index([])
    if columns.is_log:
        pairs, alone = _against_baseline(pairs, options)
    else:
        pairs = dataclasses.replace(pairs, rows=pairing.given(rows))
    if options.at is not None and options.at not in set(pairs.rows.get("step", ())):
        raise InputError(f"{path}: has no pair at step {options.at:g}; correct --at or --step")
    complete_rows(table, needed, options.drop_missing)
    if len(alone) and not options.drop_missing:
        raise InputError(
            f"{table.where(alone[0])}: this input has no row at the baseline step; pass "
            f"--drop-missing to drop such rows ({len(alone):,} of {len(alone) + len(pairs.rows):,})"
            ", or --pair no to compare the steps' means"
        )
    return pairs


def _against_baseline(log: Pairs, options: Options) -> tuple[Pairs, Any]:
    """Also return the rows that were dropped as the baseline lacks their input."""
    rows, path = log.rows, log.columns.table.path
    steps = np.unique(rows["step"])
    step = steps[0] if options.baseline is None else options.baseline
    if step not in steps or len(steps) == 1:
        whole = " with every value" * bool(log.dropped)
        if len(steps) == 1:
            raise InputError(f"{path}: has rows{whole} at step {steps[0]:g} alone; it needs two")
        raise InputError(
            f"{path}: has no row at step {step:g}{whole}; correct --baseline, say to {steps[0]:g}"
        )
    first = rows["step"] == step
    baseline, trained = rows[first], rows[~first]
    shared = np.zeros(len(trained), bool)
    if "input" in rows:
        keys = [pd.MultiIndex.from_frame(part[pairing.SAME]) for part in (trained, baseline)]
        shared = keys[0].isin(keys[1])
    if _pairs_up(baseline, shared, options):
        if not shared.any():
            raise InputError(f"{path}: no input of the baseline recurs; pass --pair no or --input")
        dropped, rows = (
            log.dropped + int((~shared).sum()),
            pairing.paired(baseline, trained[shared]),
        )
        pairs = dataclasses.replace(log, rows=rows, dropped=dropped, baseline_steps=(float(step),))
        return pairs, trained.index[~shared]
    # One step may hold few prompts, so the baseline is as wide as a point of the curve.
    wide = steps[: scissor.steps_in_a_point(len(steps))] if options.baseline is None else [step]
    rows, first = pairing.unpaired(rows), rows["step"].isin(wide)
    steps = tuple(map(float, wide))
    return dataclasses.replace(log, rows=rows[~first], apart=rows[first], baseline_steps=steps), []


def _pairs_up(baseline: Any, shared: np.ndarray, options: Options) -> bool:
    """A training log meets a few of its first prompts again, in each epoch. That is no pairing."""
    if options.pair is not None:
        return options.pair == "yes"
    if shared.any() and options.baseline is not None and options.drop_missing:
        return shared.mean() >= 0.5 or not baseline.duplicated(pairing.SAME).any()
    return bool(shared.mean() >= 0.5)
