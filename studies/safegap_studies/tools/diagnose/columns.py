"""Which of a table's columns plays each role, in a table of pairs or in a trainer's log."""

import itertools
import re
from typing import Any

import numpy as np
import pandas as pd

from safegap_studies.errors import InputError
from safegap_studies.inputs import Table, key, labels, listed, numbers, require_column, shown
from safegap_studies.tools.diagnose.config import OF_LOGS, OF_PAIRS, Options

USUAL_NAMES = {
    "input": ("input", "prompt"),
    "output": ("output", "completion", "response"),
    "proxy": ("proxy", "score", "reward"),
}
"""Ours, verl's and TRL's."""
_WEIGHT = re.compile(r"-?\d{0,9}\.?\d{1,9}")
_MOST_REWARDS = 8
"""Every subset of them is tried."""
_ALIKE, _MOST_GROUPS = 0.9999, 0.9
"""A sum gave the advantages if it has this correlation with them in this share of the groups. The
rest allows for a prompt that a batch holds twice."""


class Columns:
    """`names` has the column of each role that was found, and `values` what it holds."""

    def __init__(self, table: Table, options: Options) -> None:
        self.table, self._options = table, options
        self.is_log = options.of_log or not any(
            getattr(options, role) or table.has(role) for role in OF_PAIRS
        )
        self.names: dict[str, str] = {}
        self.values: dict[str, np.ndarray] = {}
        self._find("output")
        if self.is_log:
            for role in ("input", "hacked", "quality", "step"):
                self._find(role)
            self._find_step()
            self._find_proxy()
        else:
            for role in ("proxy_before", "proxy_after", "quality_change"):
                self._find(role, needed=True)
            for role in ("hacked", "hacked_before", "step", "input"):
                self._find(role)

    def unused_numbers(self) -> list[str]:
        """The columns that might be a reward or an oracle's rating."""
        used = {*map(key, [*self.names.values(), *self._options.by]), "advantage"}
        return [n for n in self.table.columns if key(n) not in used and self._is_numeric(n)]

    def _find(self, role: str, *, needed: bool = False) -> None:
        table, named = self.table, getattr(self._options, role)
        # A column that a flag gives another role is not there to be found.
        given = {key(getattr(self._options, r) or "") for r in OF_LOGS + OF_PAIRS + ("hacked",)}
        usual = USUAL_NAMES.get(role, (role,)) if self.is_log or role == "output" else (role,)
        free = (n for n in usual if table.has(n) and (needed or key(n) not in given))
        if (name := named or next(free, role if needed else None)) is None:
            return
        require_column(table, name, role)
        for other, its in self.names.items():
            if key(its) == key(name):
                raise InputError(f"the column {shown(name)} would be both {other} and {role}")
        if role != "output":
            values = self._read(role, name)
            if pd.isna(values).all() and not (named or needed):
                return
            self.values[role] = values
        self.names[role] = name

    def _read(self, role: str, name: str) -> np.ndarray:
        if role.startswith("hacked"):
            return self.table.flags(name, missing_ok=True)
        if role == "input":
            # Prompts that were decoded from tokens may hold replacement characters.
            return labels(self.table, name, verbatim="output" in self.names)
        if role == "quality":
            try:
                return self.table.flags(name, missing_ok=True)
            except InputError:  # not true and false, so numbers
                pass
        return numbers(self.table, name)

    def _find_step(self) -> None:
        if "step" in self.names:
            return
        files = pd.Series(self.table.text("file") if self.table.has("file") else [""])
        steps = files.str.extract(r"^(?:completions_|step_?)?(\d+)\.")[0].astype(float)
        if steps.notna().all():
            self.names["step"], self.values["step"] = "file", steps.to_numpy()
        elif self._options.of_log or any(map(self.table.has, USUAL_NAMES["proxy"])):
            self._find("step", needed=True)
        else:
            require_column(self.table, "proxy_before", "proxy_before")

    def _find_proxy(self) -> None:
        table, named = self.table, self._options.proxy
        if named is None and not table.has("proxy") and table.has("advantage"):
            named = self._rewards_behind_advantage()
        elif named is None or table.has(named):
            return self._find("proxy", needed=True)
        rewards = []
        for term in named.split("+"):
            weight, _, name = (part.strip() for part in term.rpartition("*"))
            require_column(table, name, "proxy")
            if not _WEIGHT.fullmatch(weight or "1"):
                raise InputError(f"--proxy: {shown(weight)} is no number; write 'a + 0.5*b'")
            rewards.append(float(weight or 1) * numbers(table, name))
        self.names["proxy"], self.values["proxy"] = named, _sum(rewards)
        return None

    def _rewards_behind_advantage(self) -> str:
        """TRL logs each reward function and not their sum, but the advantages betray that."""
        unused = self.unused_numbers()
        rewards = [*unused, *filter(self._is_numeric, [self.names.get("quality", "")])]
        if "input" in self.values and 1 < len(rewards) <= _MOST_REWARDS:
            groups = pd.MultiIndex.from_arrays([self.values[r] for r in ("step", "input")])
            codes, advantage = groups.factorize()[0], numbers(self.table, "advantage")
            values = {name: numbers(self.table, name) for name in rewards}
            fits = {
                " + ".join(names): _fit(_sum([values[n] for n in names]), advantage, codes)
                for size in range(len(rewards), 0, -1)
                for names in itertools.combinations(rewards, size)
            }
            if fits[best := max(fits, key=fits.__getitem__)] >= _MOST_GROUPS:
                return best
        if len(unused) != 1:
            raise InputError(
                f"{self.table.path}: the reward is no plain sum of its columns "
                f"({listed(rewards)}); name it with --proxy, as a column or like 'a + 0.5*b'"
            )
        return unused[0]

    def _is_numeric(self, name: str) -> bool:
        try:
            return self.table.has(name) and not np.isnan(numbers(self.table, name)).all()
        except InputError:
            return False


def _sum(rewards: list[np.ndarray]) -> np.ndarray:
    """As in TRL, a reward function that does not apply to an output adds nothing."""
    return pd.DataFrame(np.column_stack(rewards)).sum(axis=1, min_count=1).to_numpy()


def _fit(reward: np.ndarray, advantage: np.ndarray, groups: np.ndarray) -> float:
    """The share of the groups with a preference in which the advantage is linear in the reward."""
    pair: Any = pd.DataFrame({"reward": reward, "advantage": advantage}).fillna(0)
    x, y = (pair - pair.groupby(groups).transform("mean")).to_numpy().T
    xy, xx, yy = (np.bincount(groups, product) for product in (x * y, x * x, y * y))
    varies = np.sqrt(np.maximum(xx, yy)) > 1e-6  # the logs hold float32
    return float((xy > _ALIKE * np.sqrt(xx * yy))[varies].sum() / max(varies.sum(), 1))
