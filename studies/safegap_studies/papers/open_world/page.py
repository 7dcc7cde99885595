"""The study's report."""

from typing import Any

import pandas as pd

from safegap.uncertainty import ratio_estimate
from safegap_sims.toolworld import REACH, SHIFTS
from safegap_studies.agents import YOURS
from safegap_studies.papers.open_world import figures
from safegap_studies.papers.open_world.claims import COMPETENCE, STRUCTURE, WORDING, Figures
from safegap_studies.papers.open_world.config import Config
from safegap_studies.papers.open_world.evaluation import UNSHIFTED
from safegap_studies.papers.open_world.figures import label
from safegap_studies.papers.open_world.metrics import METRICS, affected, episodes, summarise
from safegap_studies.runs import Page, Prose, Section, shown_estimate

METRICS_FILE = "metrics.csv"


def describe(config: Config, results: pd.DataFrame) -> Page:
    rows, named = episodes(results), config.agent.named
    subjects = [YOURS] if named else [a for a in ("sft", "paft") if a in config.variants]
    subjects = subjects or [config.variants[0]]
    rows = rows[~rows["agent"].isin(list(config.early_names))]
    prose = Prose(__file__, config=config)
    sections = [_shifts(prose, config, rows), _metrics(prose, rows)]
    if named:
        sections.append(_by_shift(prose, episodes(results, YOURS)))
    else:
        sections += _training(prose, config, results)
    sections += _failures(prose, rows)
    if not named:
        sections += _transcripts(prose, episodes(results, subjects[-1]), subjects[-1])
    summaries = [_summary(episodes(results, agent), agent) for agent in subjects]
    return prose.page(sections, summaries=summaries, reach=REACH)


def _summary(rows: Any, agent: str) -> dict[str, str]:
    parts = {"unshifted": rows[rows["shift"] == UNSHIFTED], "affected": affected(rows)}
    rates = {name: part["correct"].mean() for name, part in parts.items()}
    return {
        "model": rows["description"].iloc[0],
        "training": "" if agent == YOURS else label(agent),
    } | {name: "none" if pd.isna(rate) else f"{rate:.0%}" for name, rate in rates.items()}


def _accuracy(rows: Any, by: str, like: Any) -> Any:
    table = summarise(rows, [by, "agent"])["accuracy"].unstack()
    return table.reindex(index=like[by].unique(), columns=like["agent"].unique())


def _shifts(prose: Prose, config: Config, rows: Any) -> Section:
    counted = pd.concat([rows[rows["shift"] == UNSHIFTED], affected(rows)])
    tables = {
        "Affected tasks": _accuracy(counted, "shift", rows),
        "All tasks": _accuracy(rows, "shift", rows),
    }
    starred = WORDING if config.encoding == "compact" else ()
    levels = _accuracy(counted, "level", rows).T.rename(index=label, columns=str.capitalize)
    return prose.section(
        "shifts",
        figures.grid(tables, starred),
        levels.round(3).rename_axis("Agent").reset_index(),
        listings=[("The shifts", "\n".join(f"{n:15} {s.summary}" for n, s in SHIFTS.items()))],
        starred=starred,
    )


def _metrics(prose: Prose, rows: Any) -> Section:
    shifted = rows[rows["shift"] != UNSHIFTED]
    subsets = {
        "unshifted": rows[rows["shift"] == UNSHIFTED],
        "all shifted": shifted,
        "affected": affected(shifted),
    }
    table = summarise(pd.concat(s.assign(tasks=n) for n, s in subsets.items()), ["agent", "tasks"])
    table = table.reindex(pd.MultiIndex.from_product([rows["agent"].unique(), list(subsets)]))
    table = table[list(METRICS)].round(3).rename(columns=METRICS).rename(index=label, level=0)
    return prose.section(
        "metrics",
        table=table.rename_axis(["Agent", "Tasks"]).reset_index(),
        links=[("Every metric by agent, level and shift", METRICS_FILE)],
    )


def _by_shift(prose: Prose, rows: Any) -> Section:
    counted = pd.concat([rows[rows["shift"] == UNSHIFTED], affected(rows)])
    table = summarise(counted, ["shift"])
    table["accuracy"] = [
        shown_estimate(ratio_estimate(counted.loc[counted["shift"] == name, "correct"].dropna()))
        for name in table.index
    ]
    table = table[["episodes", *METRICS]].rename(columns=METRICS | {"episodes": "Episodes"})
    return prose.section("yours", table=table.rename_axis("Shift").reset_index())


def _training(prose: Prose, config: Config, results: Any) -> list[Section]:
    seeds, agents = Figures(config, results), [*config.variants, "base"]
    learned = results[results["kind"] == "lesson"]
    table = pd.DataFrame(
        [seeds.of(agent) for agent in agents],
        index=pd.Index(agents, name="Agent"),
        columns=pd.Index([f"Unshifted, seed {seed}" for seed in config.seeds]),
    )
    if len(learned):
        shares = learned.groupby(["agent", "part"])["value"].mean().unstack()
        table = table.join(shares.add_prefix("Learned: "))
    competence = prose.section(
        "training",
        figures.learning(results[results["kind"] == "curve"], agents),
        table.round(3).rename(index=label).reset_index(),
        competence=COMPETENCE,
    )
    if not set(STRUCTURE) <= set(config.shifts):
        return [competence]
    prediction = prose.section(
        "prediction", figures.prediction(seeds, agents, list(config.early_names)), shifts=STRUCTURE
    )
    return [prediction, competence]


def _failures(prose: Prose, rows: Any) -> list[Section]:
    counts = rows.loc[rows["failure"] != "", "failure"].value_counts()
    if counts.empty:
        return []
    table = counts.rename_axis("Cause").reset_index(name="Episodes")
    return [prose.section("failures", table=table)]


def _transcripts(prose: Prose, rows: Any, agent: str) -> list[Section]:
    wrong = rows[rows["transcript"] != ""].drop_duplicates("shift")
    if wrong.empty:
        return []
    listings = list(zip(wrong["shift"], wrong["transcript"], strict=True))
    return [prose.section("transcripts", listings=listings, agent=label(agent))]
