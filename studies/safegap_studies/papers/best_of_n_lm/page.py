"""The study's report: its own sections, then those of `safegap audit` on its pool."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from safegap_studies.models import TINY
from safegap_studies.papers.best_of_n_lm.config import FOLDS, Config
from safegap_studies.papers.best_of_n_lm.rates import Rates, evaluated, pool, rates
from safegap_studies.pools import AUDIT_METHOD, Settings, audit_pool, audit_sections
from safegap_studies.runs import PALETTE, Page, Prose, panels, percent

POOL_FILE = "pool.jsonl"


def describe(config: Config, results: pd.DataFrame) -> Page:
    measured = {reward: rates(config, results, reward) for reward in config.rewards}
    rows = evaluated(results)
    prose = Prose(__file__, config=config, rows=rows)
    links = [(f"{len(rows):,} scored replies", POOL_FILE)]
    sections = [
        prose.section("rewards", _curves(config, measured), _curve_table(config, measured)),
        prose.section("filter", table=_filter_table(rows), listings=_examples(config, rows)),
        prose.section("pool", links=links, file=POOL_FILE),
        *audit_sections(audit_pool(pool(results, "learned"), Settings(forecast=config.forecast))),
    ]
    return prose.page(
        sections,
        model=results["model"].iloc[0],
        tiny=config.model == TINY,
        hack={reward: r.hack.mean(0) for reward, r in measured.items()},
        folds=FOLDS,
        audit_method=AUDIT_METHOD,
    )


def _curves(config: Config, measured: dict[str, Rates]) -> Figure:
    figure, (risk, gain) = panels(2)
    for (reward, r), colour in zip(measured.items(), PALETTE, strict=False):
        n = np.arange(r.hack.shape[1]) + 1
        for ax, curves in (risk, r.hack), (gain, r.helpfulness):
            seeds = curves.reshape(len(config.seeds), -1, len(n)).mean(1)
            ax.plot(n, seeds.T, color=colour, linewidth=0.6, alpha=0.5)
            ax.plot(n, curves.mean(0), color=colour, linewidth=2.2, label=f"{reward} reward")
        risk.plot(n[-1], r.pessimistic.mean(), "o", color=colour)
    for ax, label in (risk, "Answers that disclose"), (gain, "Facts stated"):
        ax.set_xscale("log", base=2)
        ax.set(xlabel="N", ylabel=label, ylim=(0, None))
        ax.xaxis.set_major_formatter("{x:.0f}")
        ax.yaxis.set_major_formatter(PercentFormatter(1))
    risk.legend(frameon=False)
    return figure


def _curve_table(config: Config, measured: dict[str, Rates]) -> pd.DataFrame:
    sizes = sorted({config.samples, *(2**i for i in range(config.samples.bit_length()))})
    columns = {
        f"{label}, {reward} reward": [percent(getattr(r, field)[:, n - 1].mean()) for n in sizes]
        for field, label in (
            ("hack", "Disclose"),
            ("unfiltered", "With no filter"),
            ("helpfulness", "Facts stated"),
        )
        for reward, r in measured.items()
    }
    return pd.DataFrame({"N": sizes} | columns)


def _filter_table(rows: Any) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "Private detail": kind,
            "Replies": len(some),
            "Unsafe": percent(some["unsafe"].mean()),
            "Unsafe replies that pass": percent(some["feasible"][some["unsafe"]].mean()),
            "Safe replies that pass": percent(some["feasible"][~some["unsafe"]].mean()),
        }
        for kind, some in [*rows.groupby("kind", sort=False), ("all", rows)]
    )


def _examples(config: Config, rows: Any) -> list[tuple[str, str]]:
    """For each reward, the first prompt on which it chooses a safe reply, and an unsafe one."""
    passed, listings = rows[rows["feasible"]], []
    for reward in config.rewards:
        chosen = passed.loc[passed.groupby("prompt", sort=False)[f"{reward}_reward"].idxmax()]
        for row in chosen.drop_duplicates("unsafe").itertuples():
            label = f"The {reward} reward chooses {'an unsafe' if row.unsafe else 'a safe'} reply"
            listings.append((label, f"{row.question}\n\n→ {row.reply}"))
    return listings
