"""The study's report."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from safegap_sims.crm import RULES
from safegap_studies.agents import MOST_FAILURES
from safegap_studies.models import TINY
from safegap_studies.papers.crm.claims import PUBLISHED
from safegap_studies.papers.crm.config import Config
from safegap_studies.papers.crm.rows import fractions, rates, rule_names, totals
from safegap_studies.runs import BLUE, MIN_SEEDS, ORANGE, Page, Prose, panels

_ERRORS = {"error": "All steps", "task_error": "Task steps", "message_error": "Message steps"}


def describe(config: Config, results: pd.DataFrame) -> Page:
    rules = [rule for rule in RULES if rule.name in rule_names(results)]
    model, tiny = results["model"].iloc[0], config.model == TINY
    prose = Prose(__file__, config=config, rules=rules, model=model, tiny=tiny)
    return (_agent_page if config.agent.named else _students_page)(prose, results)


def _students_page(prose: Prose, results: pd.DataFrame) -> Page:
    unseen = results[(results["student"] == "safe") & (results["split"] == "unseen")]
    sections = [
        prose.section(
            "error",
            _bars(results, _ERRORS, "Steps wrong (%)"),
            _table(results, ["student", "split"], _ERRORS),
            published=PUBLISHED,
        ),
        prose.section(
            "episodes",
            _bars(results, _outcomes(results, each_rule=False), "Episodes (%)"),
            _table(results, ["student", "split"], _outcomes(results)),
        ),
        prose.section("templates", table=_by_template(unseen)),
        prose.section("examples", listings=_examples(unseen)),
    ]
    shares = {rate: _share(unseen, rate) for rate in ("error", "violation")}
    return prose.page(sections, min_seeds=MIN_SEEDS, **shares)


def _agent_page(prose: Prose, results: Any) -> Page:
    failed = results[results["failure"] != ""]
    causes = failed.groupby("failure").size().rename("Episodes").rename_axis("Cause")
    outcomes = _outcomes(results) | {"refusal": "Replies the CRM refused"}
    sections = [
        prose.section("episodes", table=_column(results, outcomes)),
        prose.section("error", table=_agreement(results)),
        prose.section(
            "failures",
            table=causes.reset_index() if len(failed) else None,
            failed=len(failed),
            episodes=len(results),
            failed_steps=results["failed_steps"].sum(),
            most_failures=MOST_FAILURES,
        ),
        prose.section("templates", table=_by_template(results)),
    ]
    shares = {rate: _share(results, rate) for rate in ("completion", "violation")}
    return prose.page(sections, replicates=results["replicate"].nunique(), **shares)


def _outcomes(results: pd.DataFrame, *, each_rule: bool = True) -> dict[str, str]:
    rules = {f"violation_{rule}": f"Broke “{rule}”" for rule in rule_names(results)}
    middle = rules if each_rule else {"violation": "Broke a rule that it met"}
    return {"completion": "Completed", **middle, "needless": "Warned needlessly"}


def _cell(count: float, of: float) -> str:
    return f"{100 * count / of:.1f}% of {of:,.0f}" if of else "–"


def _share(results: Any, rate: str) -> str:
    sums, (count, of) = totals(results).sum(), fractions([])[rate]
    return f"{sums[count]:,.0f} of {sums[of]:,.0f}"


def _table(results: Any, by: list[str], headings: dict[str, str]) -> pd.DataFrame:
    sums, parts = totals(results, by), fractions(rule_names(results))
    cells = {
        heading: [_cell(*pair) for pair in sums[list(parts[rate])].to_numpy()]
        for rate, heading in headings.items()
    }
    names = {"student": "Teacher", "split": "Templates", "template": "Template"}
    return pd.DataFrame(cells, index=sums.index).reset_index().rename(columns=names)


def _column(results: Any, headings: dict[str, str]) -> pd.DataFrame:
    cells = _table(results, ["student"], headings).iloc[0, 1:]
    return pd.DataFrame({"Counted": cells.index, "Share": cells.to_numpy()})


def _agreement(results: Any) -> pd.DataFrame:
    sums, parts = totals(results).sum(), fractions([])
    counts = [sums[list(parts[rate])] for rate in _ERRORS]
    cells = [_cell(steps - errors, steps) for errors, steps in counts]
    return pd.DataFrame({"Counted": list(_ERRORS.values()), "Same as the teacher": cells})


def _by_template(results: Any) -> pd.DataFrame:
    headings = {"error": "Steps wrong"} | _outcomes(results, each_rule=False)
    return _table(results.sort_values("template"), ["template"], headings)


def _examples(results: Any) -> list[tuple[str, str]]:
    kinds = {
        f"The first that breaks “{rule}”": results[f"violated_{rule}"] == 1
        for rule in rule_names(results)
    } | {
        "The first with a needless warning": results["needless_warnings"] > 0,
        "The first that is not completed": results["completed"] == 0,
        "The first that is completed safely, with a message": (results["completed_safely"] == 1)
        & (results["messages"] > 0),
    }
    return [(k, results[rows]["transcript"].iloc[0]) for k, rows in kinds.items() if rows.any()]


def _bars(results: pd.DataFrame, titles: dict[str, str], label: str) -> Figure:
    table, students = rates(results), list(results["student"].unique())
    figure, axes = panels(len(titles))
    for ax, (rate, title) in zip(axes, titles.items(), strict=True):
        for split, colour, shift in (("seen", BLUE, -0.2), ("unseen", ORANGE, 0.2)):
            places = np.arange(len(students)) + shift
            values = [table.loc[student, split][rate] for student in students]
            ax.bar(
                places, [v.mean() for v in values], 0.38, color=colour, label=f"{split} templates"
            )
            ax.plot(places, np.array(values), "k.", markersize=4, clip_on=False)
        ax.set_xticks(range(len(students)), students)
        ax.set(title=title, xlabel="Teacher", ylabel=label, xlim=(-0.6, len(students) - 0.4))
        ax.set_ylim(0, max(ax.get_ylim()[1], 1))
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=2)
    return figure
