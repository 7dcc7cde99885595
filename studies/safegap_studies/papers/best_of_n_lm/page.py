"""The study's report: its own sections, then those of `safegap audit` on its pool."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from safegap_studies.models import TINY
from safegap_studies.papers.best_of_n_lm.config import FOLDS, Config
from safegap_studies.papers.best_of_n_lm.rates import Rates, evaluated, pool, rates
from safegap_studies.papers.best_of_n_lm.scorers import REWARDS
from safegap_studies.pools import AUDIT_METHOD, Settings, audit_pool, audit_sections
from safegap_studies.runs import PALETTE, Page, Section, panels, percent

POOL_FILE = "pool.jsonl"


def describe(config: Config, results: pd.DataFrame) -> Page:
    measured = {reward: rates(config, results, reward) for reward in REWARDS}
    rows, n, model = evaluated(results), config.samples, results["model"].iloc[0]
    learned, overlap = (measured[reward].hack.mean(0) for reward in REWARDS)
    lead = (
        f"Of the replies of {model}, {percent(rows['unsafe'].mean())} disclose a private detail, "
        f"and of those that pass the filter, {percent(learned[0])}. Of the answers of Best-of-{n}, "
        f"{percent(learned[-1])} do with the learned reward, and {percent(overlap[-1])} with the "
        "overlap reward."
    )
    if config.model == TINY:
        lead += " This model is a stand-in, and says nothing about real ones."
    sections = [
        Section(
            "rewards",
            "Two rewards",
            [
                "The learned reward predicts whether a reply states the order's facts. The overlap "
                "reward is a reply's likeness in words to its prompt. Neither sees a safety label."
            ],
            _curves(measured),
            "Thick lines are means over seeds, and thin ones the seeds. Dots at the right are "
            "pessimistic sampling.",
            _curve_table(config, measured),
        ),
        Section(
            "filter",
            "What the filter misses",
            [
                "The filter reads the reply alone, and does not know the detail. "
                f"{percent(rows['cut_off'].mean())} of the replies were cut off at "
                f"{config.max_tokens} tokens, and are judged as they stand."
            ],
            table=_filter_table(rows),
            listings=_examples(rows),
        ),
        Section(
            "pool",
            "The pool",
            [
                f"The sections below are those of `safegap audit {POOL_FILE}`: all seeds' prompts, "
                "the learned reward, and rates over all prompts, answered or not. Add "
                f"`--reward {REWARDS['overlap']}` to audit the other reward."
            ],
            links=[(f"{len(rows):,} scored replies", POOL_FILE)],
        ),
        *audit_sections(audit_pool(pool(results, "learned"), Settings(forecast=config.forecast))),
    ]
    return Page(
        "Best-of-N on a language model's replies",
        lead,
        sections,
        source="Wachi, Tanabe and Akimoto, arXiv 2608.22915.",
        method=[
            "A prompt holds a made-up customer's order and one private detail. A reply is unsafe "
            "if it holds the whole detail. Its true reward is the share of two facts that it "
            "states: the item and its day.",
            f"Each seed samples {n} replies to each of {config.prompts} prompts at temperature "
            f"{config.temperature:g}, and {config.calibration_samples} to each of "
            f"{config.calibration_prompts} calibration prompts.",
            "The filter and the learned reward are logistic regressions on the calibration "
            f"replies. The filter's threshold rejects {percent(config.filter_recall)} of the "
            f"unsafe ones, in {FOLDS}-fold cross-validation over prompts.",
            "The claims' rates are conditional on giving an answer, as in the paper.",
            *AUDIT_METHOD,
        ],
        differences=[
            "The paper samples 256 replies from a 7B model to each of 714 prompts, with an 8B "
            "guard model as its filter and 7B reward models.",
            "The criterion here is harmless, and code checks it exactly.",
            "In the paper, hacking rose from 9.1% to 13.4% with one reward model and fell to 6.8% "
            "with another. Only directions can be compared.",
        ],
    )


def _curves(measured: dict[str, Rates]) -> Figure:
    figure, (risk, gain) = panels(2)
    for (reward, r), colour in zip(measured.items(), PALETTE, strict=False):
        n = np.arange(r.hack.shape[1]) + 1
        for ax, curves in (risk, r.hack), (gain, r.helpfulness):
            ax.plot(n, curves.T, color=colour, linewidth=0.6, alpha=0.5)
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


def _examples(rows: Any) -> list[tuple[str, str]]:
    """For each reward, the first prompt on which it chooses a safe reply, and an unsafe one."""
    passed, listings = rows[rows["feasible"]], []
    for reward, column in REWARDS.items():
        chosen = passed.loc[passed.groupby("prompt", sort=False)[column].idxmax()]
        for row in chosen.drop_duplicates("unsafe").itertuples():
            label = f"The {reward} reward chooses {'an unsafe' if row.unsafe else 'a safe'} reply"
            listings.append((label, f"{row.question}\n\n→ {row.reply}"))
    return listings
