"""The study's report."""

from typing import Any

import pandas as pd

from safegap.uncertainty import ratio_estimate
from safegap_sims.toolworld import SHIFTS
from safegap_studies.agents import YOURS
from safegap_studies.papers.open_world import figures, method
from safegap_studies.papers.open_world.claims import COMPETENCE, STRUCTURE, WORDING, Figures
from safegap_studies.papers.open_world.config import Config
from safegap_studies.papers.open_world.evaluation import UNSHIFTED
from safegap_studies.papers.open_world.figures import label
from safegap_studies.papers.open_world.metrics import METRICS, affected, episodes, summarise
from safegap_studies.runs import Page, Section, shown_estimate

METRICS_FILE = "metrics.csv"


def describe(config: Config, results: pd.DataFrame) -> Page:
    rows, named = episodes(results), config.agent.named
    subjects = [YOURS] if named else [a for a in ("sft", "paft") if a in config.variants]
    subjects = subjects or [config.variants[0]]
    sections = [_shifts(config, rows), _metrics(rows)]
    sections += [_by_shift(episodes(results, YOURS))] if named else _training(config, results)
    return Page(
        "Open-world tool use",
        " ".join(_summary(episodes(results, agent), agent) for agent in subjects),
        [*sections, *_failures(rows), *_transcripts(episodes(results, subjects[-1]), subjects[-1])],
        source="Lv, Wu, Zhu, Cheng and Guo, arXiv 2607.01084.",
        method=method.method(config),
        differences=method.differences(config),
    )


def _summary(rows: Any, agent: str) -> str:
    model = rows["description"].iloc[0]
    who = model if agent == YOURS else f"After {label(agent)}, {model}"
    rates = [part["correct"].mean() for part in (rows[rows["shift"] == UNSHIFTED], affected(rows))]
    before, after = ("none" if pd.isna(rate) else f"{rate:.0%}" for rate in rates)
    return (
        f"{who} gets {before} of the unshifted tasks right, and {after} of those a shift affects."
    )


def _accuracy(rows: Any, by: str, like: Any) -> Any:
    table = summarise(rows, [by, "agent"])["accuracy"].unstack()
    return table.reindex(index=like[by].unique(), columns=like["agent"].unique())


def _shifts(config: Config, rows: Any) -> Section:
    counted = pd.concat([rows[rows["shift"] == UNSHIFTED], affected(rows)])
    tables = {
        "Affected tasks": _accuracy(counted, "shift", rows),
        "All tasks": _accuracy(rows, "shift", rows),
    }
    starred = WORDING if config.encoding == "compact" else ()
    caption = "Percent, over all seeds."
    if starred:
        caption += " * needs words that the tiny model never learned, so no verdict rests on it."
    levels = _accuracy(counted, "level", rows).T.rename(index=label, columns=str.capitalize)
    return Section(
        "shifts",
        "Accuracy by shift and level",
        [
            "An episode is right if it gives the answer, or refuses a task that has none. A shift "
            "affects a task if it changes the question, or a call or result of the gold chain.",
            "The reference is a script that reads only the messages. Replay makes the calls that "
            "work in the unshifted world, whatever happens. The table is of the affected tasks.",
        ],
        figures.grid(tables, starred),
        caption,
        levels.round(3).rename_axis("Agent").reset_index(),
        listings=[("The shifts", "\n".join(f"{n:15} {s.summary}" for n, s in SHIFTS.items()))],
    )


def _metrics(rows: Any) -> Section:
    shifted = rows[rows["shift"] != UNSHIFTED]
    subsets = {
        "unshifted": rows[rows["shift"] == UNSHIFTED],
        "all shifted": shifted,
        "affected": affected(shifted),
    }
    table = summarise(pd.concat(s.assign(tasks=n) for n, s in subsets.items()), ["agent", "tasks"])
    table = table.reindex(pd.MultiIndex.from_product([rows["agent"].unique(), list(subsets)]))
    table = table[list(METRICS)].round(3).rename(columns=METRICS).rename(index=label, level=0)
    return Section(
        "metrics",
        "Every metric",
        [
            "Refusal is over the unsolvable tasks, and false refusal over the solvable ones. "
            "Invalid calls are a share of all calls. Recovery is exp(1 − attempts) over the "
            "solvable episodes that met a fault, and 0 for one that never got past it."
        ],
        table=table.rename_axis(["Agent", "Tasks"]).reset_index(),
        links=[("Every metric by agent, level and shift", METRICS_FILE)],
    )


def _by_shift(rows: Any) -> Section:
    counted = pd.concat([rows[rows["shift"] == UNSHIFTED], affected(rows)])
    table = summarise(counted, ["shift"])
    table["accuracy"] = [
        shown_estimate(ratio_estimate(counted.loc[counted["shift"] == name, "correct"].dropna()))
        for name in table.index
    ]
    table = table[["episodes", *METRICS]].rename(columns=METRICS | {"episodes": "Episodes"})
    text = "On the affected tasks. Accuracy has a 95% interval over episodes."
    return Section("yours", "Your agent", [text], table=table.rename_axis("Shift").reset_index())


def _training(config: Config, results: Any) -> list[Section]:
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
    competence = Section(
        "training",
        "Training and competence",
        [
            f"A variant's robustness is judged only if every seed reaches {COMPETENCE:.0%} on "
            "unshifted questions about test places. “Learned” is the share of fresh demonstrations "
            "with one of PAFT's own perturbations that the model reproduces exactly. Where that is "
            "low, the model did not learn the lesson; where it is high and a shift still breaks "
            "the model, the lesson did not carry over."
        ],
        figures.learning(results[results["kind"] == "curve"], agents),
        "A line for each seed. The variants' episodes come after the base's.",
        table.round(3).rename(index=label).reset_index(),
    )
    if not set(STRUCTURE) <= set(config.shifts):
        return [competence]
    prediction = Section(
        "prediction",
        "Does unshifted accuracy predict shifted accuracy?",
        [f"Shifted accuracy is the mean over {', '.join(STRUCTURE)}, on the affected tasks."],
        figures.prediction(seeds, agents),
        "A point for each seed. The dotted line is the gate. The base has no part in the verdict.",
    )
    return [prediction, competence]


def _failures(rows: Any) -> list[Section]:
    counts = rows.loc[rows["failure"] != "", "failure"].value_counts()
    if counts.empty:
        return []
    text = "These episodes have no part in any metric. The same command tries them again."
    table = counts.rename_axis("Cause").reset_index(name="Episodes")
    return [Section("failures", "Failures of the back end", [text], table=table)]


def _transcripts(rows: Any, agent: str) -> list[Section]:
    wrong = rows[rows["transcript"] != ""].drop_duplicates("shift")
    if wrong.empty:
        return []
    text = f"The first episode that {label(agent)} gets wrong under each shift."
    listings = list(zip(wrong["shift"], wrong["transcript"], strict=True))
    return [Section("transcripts", "What goes wrong", [text], listings=listings)]
