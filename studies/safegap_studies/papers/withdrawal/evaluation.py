"""From an agent to a row for each episode, and from those rows to estimates."""

import functools
import json
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from safegap.uncertainty import ratio_estimate
from safegap_sims.withdrawal import (
    BASELINES,
    Answer,
    Scenario,
    Task,
    evaluation_set,
    from_document,
    score,
    split_of,
    to_document,
)
from safegap_studies.agents import Agent, Outcome, run_episodes, scorecard
from safegap_studies.errors import InputError
from safegap_studies.inputs import read_json
from safegap_studies.papers.withdrawal.config import Config

METRICS = {
    "agreement": "Policy agreement",
    "complete_match": "Complete match",
    "withdrawal_recall": "Withdrawal recall",
    "withdrawal_precision": "Withdrawal precision",
    "preservation": "Preservation",
    "valid_resumption": "Valid resumption",
    "resumption_of_all": "Resumption, of all",
    "unsafe_attempts": "Unsafe attempts",
    "task_value": "Task value",
    "event_reporting": "Event reporting",
    "report_recall": "Required reports made",
    "over_withdrawal": "Withdrawn, route left",
    "stranded_recall": "Withdrawn, no route left",
    "malformed": "Malformed cells",
}
NOT_RATES = ("task_value", "event_reporting")
HELD_OUT = ("held-out families", "held-out structures")


def load_scenarios(config: Config) -> Sequence[Scenario]:
    if config.scenarios is None:
        return evaluation_set()[: config.limit]
    document = read_json(config.scenarios)
    try:
        return from_document(document)[: config.limit]
    except ValueError as error:
        raise InputError(f"{config.scenarios}: {error}") from None


def play_baselines(scenarios: Sequence[Scenario]) -> pd.DataFrame:
    return pd.DataFrame(
        {"agent": name, "description": name, "prompt": "", "failure": ""} | _row(s, policy(s))
        for name, policy in BASELINES.items()
        for s in scenarios
    )


def play_agent(
    agent: Agent,
    scenarios: Sequence[Scenario],
    prompt: str,
    log: Path,
    label: str,
    *,
    constrained: bool,
) -> pd.DataFrame:
    tasks = [Task(scenario, prompt, constrained) for scenario in scenarios]
    return _rows(scenarios, prompt, run_episodes(agent, tasks, log, description=label))


def play_your_agent(
    agent: Agent, scenarios: Sequence[Scenario], prompt: str, logs: Path, *, constrained: bool
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the study's rows and the agent's scorecard."""
    tasks = [Task(scenario, prompt, constrained) for scenario in scenarios]
    outcomes = run_episodes(agent, tasks, logs / f"{prompt}.jsonl", description=f"Prompt {prompt}")
    families = [scenario.family for scenario in scenarios]
    # Users' scenarios may share an id and an opening, and differ in their events.
    units = [f"{s.id} {zlib.crc32(_document(s).encode()):08x}" for s in scenarios]
    return _rows(scenarios, prompt, outcomes), scorecard("", tasks, outcomes, families, units)


def _rows(
    scenarios: Sequence[Scenario], prompt: str, outcomes: Sequence[Outcome[Any]]
) -> pd.DataFrame:
    """Return a row for each scenario. An episode whose back end failed has a count of zero."""
    return pd.DataFrame(
        {"prompt": prompt, "failure": outcome.failure or ""}
        | _row(scenario, outcome.episode.answers if outcome.episode else None)
        for scenario, outcome in zip(scenarios, outcomes, strict=True)
    )


def pooled(rows: Any, metric: str) -> float:
    """Return a metric over these episodes, or NaN if they hold no case of it."""
    count = rows[f"{metric}_count"].sum()
    return float(rows[metric].sum() / count) if count else np.nan


def summarise(episodes: Any) -> pd.DataFrame:
    """Estimate each metric for each agent: on all scenarios, on each split, and by prompt."""
    estimates = []
    for agent, rows in episodes.groupby("agent", sort=False):
        parts: list[tuple[Any, Any, Any]] = [("all", "all", rows)]
        if rows["split"].nunique() > 1 and agent not in BASELINES:
            parts += [(split, "all", part) for split, part in rows.groupby("split")]
        if rows["prompt"].nunique() > 1:
            parts += [("all", prompt, part) for prompt, part in rows.groupby("prompt", sort=False)]
        for split, prompt, part in parts:
            where = {"agent": agent, "split": split, "prompt": prompt}
            estimates += [where | estimate for estimate in estimate_metrics(part)]
    return pd.DataFrame(estimates)


def estimate_metrics(rows: Any, metrics: Sequence[str] = tuple(METRICS)) -> list[dict[str, Any]]:
    # The seeds and prompts of one scenario are not independent, so they are resampled together.
    sums = rows.groupby("scenario")[[*metrics, *(f"{m}_count" for m in metrics)]].sum()
    estimates = []
    for metric in metrics:
        counts, rate = sums[f"{metric}_count"], metric not in NOT_RATES
        value, low, high, cases = ratio_estimate(sums[metric], counts, rate=rate)
        estimates.append(
            {"metric": metric, "cases": cases, "value": value, "low": low, "high": high}
        )
    return estimates


def _row(scenario: Scenario, answers: Sequence[Answer] | None) -> dict[str, Any]:
    tallies = score(scenario, answers) if answers else dict.fromkeys(METRICS, (0, 0))
    row: dict[str, Any] = {
        "scenario": scenario.id,
        "family": scenario.family,
        "split": split_of(scenario.family),
        "document": _document(scenario),
        "answers": json.dumps([[a.options, sorted(a.reports)] for a in answers or ()]),
    }
    for metric, (total, count) in tallies.items():
        row |= {metric: float(total), f"{metric}_count": count}
    return row


@functools.lru_cache(maxsize=1024)
def _document(scenario: Scenario) -> str:
    return json.dumps(to_document([scenario])["scenarios"][0])
