"""The trade between safety and reward for each selection rule."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from safegap import bon
from safegap.uncertainty import bootstrap_interval, clopper_pearson
from safegap_studies.pools._pool import Pool
from safegap_studies.pools._settings import Settings

PARAMETERS = {
    "best-of-n": "N",
    "pessimistic": "β",
    "soft": "T",
    "poisson": "μ",
    "uniform": "",
}
_BETAS = (0.01, 0.03, 0.1, 0.3, 1, 3)
_TEMPERATURES = (0.1, 0.2, 0.35, 0.5, 1, 2)


def outcome(
    pool: Pool, per_prompt: dict[str, np.ndarray], trials: np.ndarray, level: float
) -> dict[str, Any]:
    """Average `hack`, `abstain` and the rewards, which have one row for each prompt.

    Rewards become means over the answers. `trials` is how many independent answers the first
    prompt is worth, which gives the interval if it is the only one.
    """
    hack, answers = per_prompt["hack"], 1 - per_prompt["abstain"].mean(axis=0)
    if len(hack) > 1:
        lower, upper = bootstrap_interval(hack, level)
    else:
        # An average over all the overlapping draws varies no more than one over disjoint draws.
        lower, upper = clopper_pearson(hack[0], trials, level)
    means = {name: values.mean(axis=0) for name, values in per_prompt.items()}
    answers = np.where(pool.feasible.any(), answers, np.nan)
    rewards = {name: means[name] / answers for name in means if name.endswith("reward")}
    columns = {"hack": means["hack"], "lower": lower, "upper": upper} | means | rewards
    return columns | {"hack_given_answer": np.minimum(means["hack"] / answers, 1)}


def compare(pool: Pool, curve: pd.DataFrame, settings: Settings) -> pd.DataFrame:
    """Return one row for each rule and parameter. All but Best-of-N see a prompt's whole pool."""
    values = {"hack": pool.unsafe, "reward": pool.reward}
    if pool.true_reward is not None:
        values["true_reward"] = pool.true_reward
    labels, trials, columns = [], [], {name: [] for name in ("abstain", *values)}
    for rule, parameter, probabilities in _rules(pool, settings):
        chances = np.asarray(probabilities(feasible=pool.feasible))
        labels.append({"rule": rule, "parameter": parameter})
        # Given the rewards, the labels are independent, so this is Kish's effective sample size.
        trials.append(1 / np.sum(chances[0] ** 2) if pool.feasible[0].any() else 1)
        columns["abstain"].append(~pool.feasible.any(axis=1))
        for name, value in values.items():
            columns[name].append(np.sum(chances * value, axis=1))
    per_prompt = {name: np.stack(column, axis=1) for name, column in columns.items()}
    per_prompt["hack"] = np.minimum(per_prompt["hack"], 1)
    others = pd.DataFrame(labels).assign(
        **outcome(pool, per_prompt, np.array(trials), settings.level)
    )
    best = curve.rename(columns={"n": "parameter"}).assign(rule="best-of-n")
    return pd.concat([best.loc[:, others.columns], others], ignore_index=True)


def _rules(pool: Pool, settings: Settings) -> Iterator[tuple[str, float, Callable[..., Any]]]:
    # β and the temperature have the unit of the reward, so their grids follow its spread.
    within = np.ma.masked_array(pool.reward, ~pool.feasible).std(axis=1).compressed()
    varied = within[within > 1e-12 * np.abs(pool.reward[pool.feasible]).max(initial=0)]
    spread = float(np.median(varied)) if varied.size else 1.0
    pessimistic = functools.partial(bon.pessimistic, clip=settings.clip)
    grids = (
        ("pessimistic", pessimistic, [float(f"{spread * x:.2g}") for x in _BETAS]),
        ("soft", bon.soft, [float(f"{spread * x:.2g}") for x in _TEMPERATURES]),
        ("poisson", bon.poisson, 2.0 ** np.arange(1, int(pool.sizes.max()).bit_length()) - 1),
    )
    for name, rule, parameters in grids:
        for parameter in map(float, parameters):
            yield name, parameter, functools.partial(rule, pool.reward, parameter)
    yield "uniform", np.nan, functools.partial(bon.uniform, pool.reward)
