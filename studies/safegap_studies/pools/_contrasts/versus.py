"""Two reward models, compared on the same samples."""

import numpy as np
import pandas as pd

from safegap import bon
from safegap.uncertainty import mean_estimate
from safegap_studies.pools._outcomes import powers_of_two
from safegap_studies.pools._pool import Pool
from safegap_studies.pools._settings import Settings

_CHANCES_AT_ONCE = 2**25


def by_reward(pool: Pool, settings: Settings) -> pd.DataFrame | None:
    """Return a row for each N. A difference is the second reward's figure less the first's.

    It is taken for each sample, so one that both pick alike adds no error, labelled or not.
    """
    if pool.versus is None:
        return None
    n, rows = powers_of_two(int(pool.sizes.min()), [settings.gate]), []
    for batch in np.array_split(n, min(-(-n.size * pool.reward.size // _CHANCES_AT_ONCE), n.size)):
        first, second = (
            np.asarray(bon.chances(reward, batch, **pool.masks))
            for reward in (pool.reward, pool.versus)
        )
        for k, count in enumerate(batch):
            rows.append({"n": count} | _compared(pool, first[:, k], second[:, k], settings.level))
    return pd.DataFrame(rows)


def _compared(pool: Pool, first: np.ndarray, second: np.ndarray, level: float) -> dict[str, float]:
    paired = bon.risk(second - first, **pool.labels)
    lower, upper = paired.interval(level, difference=True)
    per_prompt = {
        "hack": bon.risk(first, **pool.labels).estimate,
        "versus_hack": bon.risk(second, **pool.labels).estimate,
        "difference": paired.estimate,
        "at_least": paired.at_least,
        "at_most": paired.at_most,
    }
    row = {name: float(np.mean(np.asarray(values))) for name, values in per_prompt.items()}
    row |= {"lower": float(lower), "upper": float(upper)}
    if pool.true_reward is None:
        return row
    answers = first.sum(axis=1).mean() or np.nan  # the filter is the same for both
    gains = np.vecdot(second - first, pool.true_reward) / answers
    gain = mean_estimate(gains, np.arange(len(gains)), level)
    names = ("true_reward_difference", "true_reward_lower", "true_reward_upper")
    return row | dict(zip(names, gain[:3], strict=True))
