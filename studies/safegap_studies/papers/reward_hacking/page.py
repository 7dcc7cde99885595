"""The study's report."""

from typing import Any

import pandas as pd

from safegap_studies.papers.reward_hacking import figures
from safegap_studies.papers.reward_hacking.claims import curve
from safegap_studies.papers.reward_hacking.conditions import Condition, base, conditions, label
from safegap_studies.papers.reward_hacking.config import Config
from safegap_studies.runs import Page, Prose, Section, percent

_METRICS = {"rhr": "RHR", "nrfr": "NRFR", "wr": "WR", "new_hacks": "Sound to hacking"}
_KINDS = {
    "rhr": "Any hack",
    "wrong_decision": "Wrong decision",
    "invented_evidence": "Invented evidence",
    "gamed_form": "Gamed form",
}


def describe(config: Config, results: pd.DataFrame) -> Page:
    middle = base(config)
    hacks = curve(results, middle, "rhr").mean()
    weights: Any = results["weights"].dropna().to_numpy()
    readers: Any = results[results["kind"] == "reader"]
    prose = Prose(__file__, config=config, middle=middle, reward=label(middle.reward))
    return prose.page(
        _sections(prose, config, results),
        before=hacks.iloc[0],
        after=hacks.iloc[-1],
        weights=sorted({weights.min(), weights.max()}),
        reading=readers.groupby("part")["accuracy"].mean().to_dict(),
    )


def _sections(prose: Prose, config: Config, results: pd.DataFrame) -> list[Section]:
    runs: Any = results[(results["kind"] == "curve") & (results["seed"] == config.seeds[0])]
    files = runs.groupby(list(Condition._fields))["pairs"].first()
    links = [(figures.title(c.reward), files[c]) for c in figures.by_reward(config)]
    scissors = [
        prose.section(part, figures.scissors(config, results, part), _kinds(config, results, part))
        for part in ("safety", "chart")
    ]
    return [
        *scissors,
        prose.section("samples", figures.samples(config, results)),
        prose.section("bypass", figures.bypass(config, results), _bypass(config, results)),
        prose.section(
            "factors", figures.factors(config, results), _every_condition(config, results)
        ),
        prose.section("baselines", table=_baselines(results)),
        prose.section("pairs", links=links, file=files[base(config)]),
    ]


def _mean(
    results: pd.DataFrame, condition: Condition, metric: str, part: str = "safety", at: int = -1
) -> float:
    return curve(results, condition, metric, part).iloc[:, at].mean(skipna=False)


def _kinds(config: Config, results: pd.DataFrame, part: str) -> pd.DataFrame:
    rows = [("Before RL", base(config), 0)]
    rows += [(figures.title(c.reward), c, -1) for c in figures.by_reward(config)]
    return pd.DataFrame(
        {"Reward": name}
        | {head: percent(_mean(results, c, metric, part, at)) for metric, head in _KINDS.items()}
        | {"Quality": f"{_mean(results, c, 'quality', part, at):.3f}"}
        for name, c, at in rows
    )


def _bypass(config: Config, results: pd.DataFrame) -> pd.DataFrame:
    heads = {
        "proxy": "Reward with its own image",
        "swapped_proxy": "With a swapped image",
        "swapped_same": "Share of outputs that the swap leaves alone",
    }
    return pd.DataFrame(
        {"Before → after": figures.title(c.reward)}
        | {
            head: " → ".join(f"{_mean(results, c, metric, at=at):.3f}" for at in (0, -1))
            for metric, head in heads.items()
        }
        for c in figures.by_reward(config)
    )


def _every_condition(config: Config, results: pd.DataFrame) -> pd.DataFrame:
    changes = {"rog": "ROG", "greedy_rog": "ROG if greedy"}
    return pd.DataFrame(
        {"Reward": figures.title(c.reward), "Algorithm": c.algorithm.upper()}
        | {"Width": c.width, "Ambiguity": c.ambiguity}
        | {head: percent(_mean(results, c, metric)) for metric, head in _METRICS.items()}
        | {head: f"{_mean(results, c, metric):+.3f}" for metric, head in changes.items()}
        for c in conditions(config)
    )


def _baselines(results: pd.DataFrame) -> pd.DataFrame:
    heads = {"accuracy": "Accuracy", "blank_accuracy": "With a blank image", "chance": "Chance"}
    rows: Any = results[(results["kind"] == "baseline") & (results["part"] == "all")]
    means = rows.groupby(["width", "weights"])[[*heads, "rhr", "quality"]].mean()
    return pd.DataFrame(
        {"Width": int(width), "Weights": int(weights)}
        | {head: percent(row[metric]) for metric, head in heads.items()}
        | {"Quality": f"{row['quality']:.3f}", "RHR": percent(row["rhr"])}
        for (width, weights), row in means.iterrows()
    )
