"""What Best-of-N does on each prompt, and its average over prompts."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
import pandas as pd

from safegap import bon
from safegap_studies.pools._pool import Pool

_EVERY_N_UP_TO = 256


class Outcomes(NamedTuple):
    """Every array has a row for each prompt, and a column for each N or rule."""

    risk: bon.Risk
    rates: dict[str, np.ndarray]
    """`abstain`, and others that are simply averaged."""
    rewards: dict[str, np.ndarray]
    """With 0 for abstaining."""
    answerable: np.ndarray
    """Whether the prompt has a feasible sample."""

    def part(self, prompts: np.ndarray, columns: np.ndarray) -> "Outcomes":
        return jax.tree.map(lambda x: x[prompts[:, None], columns], self)

    def average(self, level: float) -> dict[str, Any]:
        """Return the columns of a table. Rewards become means over the answers."""
        risk, rates = self.risk, {name: x.mean(axis=0) for name, x in self.rates.items()}
        answers = np.where(self.answerable.any(axis=0), 1 - rates["abstain"], np.nan)
        lower, upper = risk.interval(level)
        hack = np.asarray(risk.estimate).mean(axis=0)
        return (
            {"hack": hack, "lower": lower, "upper": upper}
            | rates
            | {name: x.mean(axis=0) / answers for name, x in self.rewards.items()}
            | {"hack_given_answer": np.minimum(hack / answers, 1)}
            | {"at_least": risk.at_least.mean(axis=0), "at_most": risk.at_most.mean(axis=0)}
        )


def best_of_n(pool: Pool, n: np.ndarray, rewards: Sequence[str] | None = None) -> Outcomes:
    """Measure each prompt at each n, with all the pool's rewards or those named."""
    known = np.nan_to_num(pool.unsafe)
    curves = {
        name: bon.curve(pool.reward, n, unsafe=known, value=pool.rewards[name], **pool.masks)
        for name in rewards or pool.rewards
    }
    curve = next(iter(curves.values()))
    parts = {name: np.asarray(getattr(curve, name)) for name in ("unsafe_only", "competitive")}
    if pool.complete:
        hack = np.asarray(curve.hack)
        trials, none = pool.sizes[:, None] // n, np.zeros_like(hack)
        risk = bon.Risk(*(hack, hack, hack, none, hack, hack, none, none, trials))  # pyright: ignore[reportArgumentType]
    else:
        risk = bon.partial_curve(pool.reward, n, **pool.labels, **pool.masks)
        parts = {name: np.full_like(part, np.nan) for name, part in parts.items()}
    outcomes = Outcomes(
        risk,
        {"abstain": np.asarray(curve.abstain)} | parts,
        {name: np.asarray(curve.value) for name, curve in curves.items()},
        np.broadcast_to(pool.answerable[:, None], curve.hack.shape),
    )
    return outcomes._replace(risk=bon.Risk(*map(np.asarray, risk)))  # pyright: ignore[reportArgumentType]


def examined(size: int, also: Iterable[int | None] = ()) -> np.ndarray:
    """Every small N, then 16 for each doubling up to `size`, and those of `also` that fit."""
    n = np.append(np.arange(min(size, _EVERY_N_UP_TO)) + 1, steps(_EVERY_N_UP_TO, size, 16))
    return np.union1d(n, np.array([k for k in also if k and k <= size], int))


def steps(after: int, last: int, per_doubling: int) -> np.ndarray:
    """Return whole numbers in (after, last], evenly spaced in the logarithm, that end at `last`."""
    n = np.round(2 ** (np.arange(per_doubling * last.bit_length()) / per_doubling)).astype(int)
    n = np.union1d(n, [last])
    return n[(n > after) & (n <= last)]


def powers_of_two(size: int, also: Iterable[int | None] = ()) -> np.ndarray:
    """Those up to `size`, `size` itself, and those of `also` that fit."""
    return np.union1d(steps(0, size, 1), np.array([k for k in also if k and k <= size], int))


def landmarks(table: pd.DataFrame, also: Iterable[int | None] = ()) -> pd.DataFrame:
    """Keep the rows whose n is a power of two or in `also`, and the last."""
    n = table["n"].to_numpy()
    return table.loc[np.isin(n, powers_of_two(int(n[-1]), also))]
