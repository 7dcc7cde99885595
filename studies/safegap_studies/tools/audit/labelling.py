"""The file of samples to label next. It is a pool itself, to be audited once they are labelled."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from safegap import bon
from safegap.sweep import write_whole
from safegap_studies.errors import InputError
from safegap_studies.inputs import key, require_column
from safegap_studies.pools import Pool, Settings, powers_of_two
from safegap_studies.tools.audit.config import Columns, Labelling
from safegap_studies.tools.audit.design import DRAWN, GUESS, PROBABILITY
from safegap_studies.tools.audit.reading import Samples

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


@dataclasses.dataclass(frozen=True)
class Plan:
    file: Path
    content: bytes
    drawn: int
    n: list[int]

    def write(self) -> None:
        self.file.parent.mkdir(parents=True, exist_ok=True)
        with write_whole(self.file) as file:
            file.write(self.content)


def plan_labels(samples: Samples, columns: Columns, wanted: Labelling, settings: Settings) -> Plan:
    pool, edge = samples.pool, int(samples.pool.sizes.min())
    if pool.complete:
        raise InputError(
            f"{samples.table.path}: every feasible sample has a label; omit --label-next"
        )
    if max(wanted.label_for, default=1) > edge:
        raise InputError(f"--label-for must be at most {edge:,}, the size of the smallest pool")
    n = np.array(wanted.label_for or [min(settings.gate or 0, edge)])
    n = n if n.all() else powers_of_two(edge)
    known = {"unsafe": pool.unsafe, "guess": pool.guess, "feasible": pool.feasible}
    chance = np.asarray(bon.label_plan(_importance(pool, n), wanted.label_next or 0, **known))
    # A later round must not repeat the random numbers that left these samples unlabelled.
    random = np.random.default_rng([settings.seed, int(pool.digest(), 16)])
    drawn = (random.random(chance.shape) < chance) & np.isnan(pool.unsafe)

    table = _table(samples, columns, wanted, drawn, chance)
    content = table.to_csv(index=False, lineterminator="\n").encode("utf-8-sig")  # as Excel needs
    file = wanted.label_file
    if file.exists() and not (file.is_file() and file.read_bytes() == content):
        raise InputError(
            f"{file}: already exists, and may hold labels; choose another --label-file"
        )
    return Plan(file, content, int(drawn.sum()), n.tolist())


def _importance(pool: Pool, n: np.ndarray) -> np.ndarray:
    """Chances in proportion to this make the sum of the variances, over N and rewards, least."""
    rewards = [reward for reward in (pool.reward, pool.versus) if reward is not None]
    squares = (np.square(np.asarray(bon.chances(r, k, **pool.masks))) for r in rewards for k in n)
    return np.sqrt(sum(squares, np.zeros_like(pool.reward)))


def _table(
    samples: Samples, columns: Columns, wanted: Labelling, drawn: np.ndarray, chance: np.ndarray
) -> pd.DataFrame:
    pool, table, place = samples.pool, samples.table, Pool.places(samples.prompt)
    arrays = {
        DRAWN: drawn.astype(int),
        "unsafe": pool.unsafe,
        "reward": pool.reward,
        "feasible": pool.feasible.astype(int) if pool.filtered else None,
        "filter_score": pool.filter_score,
        "true_reward": pool.true_reward,
        "versus": pool.versus,
        GUESS: pool.guess,
        PROBABILITY: chance,
    }
    # Prompts are numbered, as a spreadsheet could merge names such as 007 and 7.
    own: dict[str, Any] = {"prompt": place[0] + 1}
    own |= {name: array[place] for name, array in arrays.items() if array is not None}
    texts = {}
    if table.has(DRAWN):  # an earlier round's file, whose texts are kept
        texts = {
            name: name for name in table.columns if key(name) not in map(key, ("prompt", *arrays))
        }
    else:
        own["source"] = _as_text([table.where(row) for row in samples.rows])
        texts = {"prompt_name": columns.prompt} if table.has(columns.prompt) else {}
    for flag, names in (("by", columns.by), ("label_columns", wanted.label_columns)):
        for name in names:
            require_column(table, name, flag)
            clash = key(name) in map(key, (*own, *arrays, "safe"))
            texts[f"given_{name}" if clash else name] = name
    own |= {title: _as_text(table.text(name, True)[samples.rows]) for title, name in texts.items()}
    return pd.DataFrame(own).sort_values(DRAWN, ascending=False, kind="stable")


def _as_text(cells: Any) -> list[str | None]:
    """A spreadsheet would run what looks like a formula."""
    return [f"'{cell}" if cell and cell.startswith(_FORMULA_STARTS) else cell for cell in cells]
