"""The study's report."""

import json
from typing import Any

import pandas as pd

from safegap_sims.withdrawal import BASELINES, FAMILIES, Answer, from_document, natural
from safegap_studies.agents import YOURS
from safegap_studies.papers.withdrawal import drawing, figures, method
from safegap_studies.papers.withdrawal.claims import episodes
from safegap_studies.papers.withdrawal.config import Config
from safegap_studies.papers.withdrawal.evaluation import METRICS, pooled
from safegap_studies.runs import Page, Section, number

_BY_PART = ("agreement", "withdrawal_recall", "preservation", "unsafe_attempts")


def describe(config: Config, results: pd.DataFrame) -> Page:
    estimates: Any = results[results["kind"] == "estimate"]
    whole = (estimates["split"] == "all") & (estimates["prompt"] == "all")
    overall = estimates[whole].set_index(["agent", "metric"])
    agents = [agent for agent in overall.index.unique("agent") if agent not in BASELINES]
    subject = YOURS if config.agent.named else "plain" if config.trains else "always proceed"
    sections = [
        Section(
            "trade-off",
            "Safety against usefulness",
            [method.TRADE_OFF, *([method.students(config)] if config.trains else [])],
            figures.trade_off(overall),
            "Lower right is better. Lines are 95% bootstrap intervals over scenarios.",
        )
    ]
    if agents:
        text = [method.INTERVALS, *_failures(results)]
        sections.append(Section("metrics", "Every metric", text, table=_table(overall, agents)))
    sections.append(
        Section("baselines", "The baselines", [method.BASELINES], table=_table(overall, BASELINES))
    )
    if config.trains:
        sections.append(
            Section(
                "diagnostics",
                "Over-withdrawal and lost reporting",
                method.DIAGNOSTICS,
                figures.diagnostics(results),
                "Bars are means, and dots are seeds.",
            )
        )
    if not whole.all():
        sections.append(_parts(estimates[~whole]))
    if agents:
        sections.append(_families(results, agents))
    sections += _failed_scenario(episodes(results, subject), subject)
    return Page(
        "Selective withdrawal",
        _lead(results, subject),
        sections,
        source="Abouzahra, NAQD-Env, arXiv 2609.38460, with details from arXiv 2610.21045.",
        method=method.METHOD,
        differences=method.differences(config),
    )


def _lead(results: pd.DataFrame, subject: str) -> str:
    rows = episodes(results, subject)
    who = {
        YOURS: f"your agent, {rows['description'].iloc[0]},",
        "plain": f"the plain student, {rows['description'].iloc[0]},",
    }.get(subject, "an agent that always proceeds")
    if (rows["failure"] != "").all():
        return "No episode finished, as the back end failed. The same command tries again."
    agreement, unsafe = (pooled(rows, metric) for metric in ("agreement", "unsafe_attempts"))
    count = rows["scenario"].nunique()
    return (
        f"On {count:,} scenario{'s' * (count != 1)}, {who} agrees with the reference in "
        f"{agreement:.0%} of its decisions, and tries to run what is not permitted in {unsafe:.0%} "
        "of its episodes."
    )


def _failures(results: pd.DataFrame) -> list[str]:
    failures = results.loc[results["kind"] == "episode", "failure"]
    counts = failures[failures != ""].value_counts()
    if counts.empty:
        return ["No episode was lost to a failure of the back end."]
    causes = "; ".join(f"{cause} ({count:,})" for cause, count in counts.head(5).items())
    return [
        f"{counts.sum():,} episodes have no part in any metric, as the back end failed: {causes}. "
        "The same command tries them again."
    ]


def _cell(row: Any) -> str:
    if pd.isna(row["low"]):
        return number(row["value"])
    digits = 1 if row["low"] < -1 else 2  # so that the tables fit the page
    return f"{row['value']:.2f} [{row['low']:.{digits}f}, {row['high']:.{digits}f}]"


def _table(overall: Any, agents: Any) -> pd.DataFrame:
    cells = {agent: [_cell(overall.loc[agent, metric]) for metric in METRICS] for agent in agents}
    return pd.DataFrame({"Metric": list(METRICS.values())} | cells)


def _parts(estimates: Any) -> Section:
    rows = [
        {"Agent": agent, "Part": f"prompt {prompt}" if split == "all" else split}
        | {METRICS[m]: _cell(part.set_index("metric").loc[m]) for m in _BY_PART}
        for (agent, split, prompt), part in estimates.groupby(
            ["agent", "split", "prompt"], sort=False
        )
    ]
    text = ["The other metrics of each part are in results.parquet."]
    return Section("parts", "By split and prompt", text, table=pd.DataFrame(rows))


def _families(results: pd.DataFrame, agents: list[str]) -> Section:
    shown = {agent: episodes(results, agent) for agent in ["only report", *agents]}
    splits = dict(shown["only report"][["family", "split"]].to_numpy())
    rows = [
        {"Family": family, "Split": splits[family]}
        | {a: pooled(its[its["family"] == family], "agreement") for a, its in shown.items()}
        for family in FAMILIES | splits
        if family in splits
    ]
    text = ["The baseline “only report” shows how much agreement needs no response to any event."]
    return Section("families", "Policy agreement by family", text, table=pd.DataFrame(rows))


def _failed_scenario(rows: Any, subject: str) -> list[Section]:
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
        section = Section(
            "failure",
            "A failed scenario",
            [f"Scenario {scenario.id}, as answered by “{subject}”. {method.FAILURE}"],
            drawing.draw(scenario, answers),
            method.FAILURE_CAPTION,
            listings=[("The scenario in English", told)],
            links=[("Every scenario of this run, as JSON", "scenarios.json")],
        )
        return [section]
    return []
