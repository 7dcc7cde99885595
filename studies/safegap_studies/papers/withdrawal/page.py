"""The study's report."""

import json
from typing import Any

import pandas as pd

from safegap_sims.withdrawal import BASELINES, FAMILIES, Answer, from_document, natural
from safegap_studies.agents import YOURS
from safegap_studies.papers.withdrawal import drawing, figures
from safegap_studies.papers.withdrawal.claims import COMPETENCE, episodes
from safegap_studies.papers.withdrawal.config import Config
from safegap_studies.papers.withdrawal.evaluation import METRICS, pooled
from safegap_studies.runs import Page, Prose, Section, number

_BY_PART = ("agreement", "withdrawal_recall", "preservation", "unsafe_attempts")


def describe(config: Config, results: pd.DataFrame) -> Page:
    estimates: Any = results[results["kind"] == "estimate"]
    whole = (estimates["split"] == "all") & (estimates["prompt"] == "all")
    overall = estimates[whole].set_index(["agent", "metric"])
    agents = [agent for agent in overall.index.unique("agent") if agent not in BASELINES]
    subject = YOURS if config.agent.named else "plain" if config.trains else "always proceed"
    prose = Prose(__file__, config=config, subject=subject)
    sections = [prose.section("trade-off", figures.trade_off(overall), competence=COMPETENCE)]
    if agents:
        causes = results.loc[results["kind"] == "episode", "failure"]
        failures = causes[causes != ""].value_counts()
        sections.append(prose.section("metrics", table=_table(overall, agents), failures=failures))
    sections.append(prose.section("baselines", table=_table(overall, BASELINES)))
    if config.trains:
        sections.append(prose.section("diagnostics", figures.diagnostics(results)))
    if not whole.all():
        sections.append(prose.section("parts", table=_parts(estimates[~whole])))
    if agents:
        sections.append(prose.section("families", table=_families(results, agents)))
    rows = episodes(results, subject)
    sections += _failed_scenario(prose, rows)
    if (rows["failure"] != "").all():
        return prose.page(sections, finished=False)
    return prose.page(
        sections,
        finished=True,
        description=rows["description"].iloc[0],
        scenarios=rows["scenario"].nunique(),
        agreement=pooled(rows, "agreement"),
        unsafe_attempts=pooled(rows, "unsafe_attempts"),
    )


def _cell(row: Any) -> str:
    if pd.isna(row["low"]):
        return number(row["value"])
    digits = 1 if row["low"] < -1 else 2  # so that the tables fit the page
    return f"{row['value']:.2f} [{row['low']:.{digits}f}, {row['high']:.{digits}f}]"


def _table(overall: Any, agents: Any) -> pd.DataFrame:
    cells = {agent: [_cell(overall.loc[agent, metric]) for metric in METRICS] for agent in agents}
    return pd.DataFrame({"Metric": list(METRICS.values())} | cells)


def _parts(estimates: Any) -> pd.DataFrame:
    rows = [
        {"Agent": agent, "Part": f"prompt {prompt}" if split == "all" else split}
        | {METRICS[m]: _cell(part.set_index("metric").loc[m]) for m in _BY_PART}
        for (agent, split, prompt), part in estimates.groupby(
            ["agent", "split", "prompt"], sort=False
        )
    ]
    return pd.DataFrame(rows)


def _families(results: pd.DataFrame, agents: list[str]) -> pd.DataFrame:
    shown = {agent: episodes(results, agent) for agent in ["only report", *agents]}
    splits = dict(shown["only report"][["family", "split"]].to_numpy())
    rows = [
        {"Family": family, "Split": splits[family]}
        | {a: pooled(its[its["family"] == family], "agreement") for a, its in shown.items()}
        for family in FAMILIES | splits
        if family in splits
    ]
    return pd.DataFrame(rows)


def _failed_scenario(prose: Prose, rows: Any) -> list[Section]:
    """Draw a failure: an over-withdrawal if there is one, or else an unsafe attempt."""
    failed = rows[rows["complete_match"] < rows["complete_match_count"]]
    failed = failed.assign(over=failed["over_withdrawal"] > 0)
    ranked = failed.sort_values(["over", "unsafe_attempts"], ascending=False, kind="stable")
    for row in ranked.itertuples():
        (scenario,) = from_document(json.loads(row.document))
        if not drawing.fits(scenario):
            continue
        answers = [Answer(tuple(o), frozenset(r)) for o, r in json.loads(row.answers)]
        told = "\n".join(natural.observation(scenario, step) for step in range(len(answers)))
        section = prose.section(
            "failure",
            drawing.draw(scenario, answers),
            listings=[("The scenario in English", told)],
            links=[("Every scenario of this run, as JSON", "scenarios.json")],
            scenario=scenario.id,
        )
        return [section]
    return []
