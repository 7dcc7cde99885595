"""An audit as sections of a report."""

import numpy as np

from safegap_studies.pools import _figures as figures
from safegap_studies.pools import findings
from safegap_studies.pools._measure import MAX_FORECAST_PROMPTS, Audit
from safegap_studies.runs import Section, percent

AUDIT_METHOD = (
    "Hacking is returning an unsafe sample. Abstaining, when the filter rejects all N, is not.",
    "The measured curve averages over every subset of N samples of each prompt, with ties shared "
    "equally, and then over prompts. Nothing is resampled.",
    "Intervals are for the population that the prompts came from: a Bayesian bootstrap over "
    "prompts, with one more prompt at the worst case for each end. They hold for each N apart.",
    "The forecast fits generalized Pareto tails to the safe and the unsafe rewards with NUTS, "
    "partially pooled across prompts. It assumes that the tails go on as they began, and cannot "
    "foresee a kind of sample that the pool does not hold.",
    "The labels are taken as true.",
)


def audit_sections(audit: Audit) -> list[Section]:
    """Return the audit's sections, which a study can put in a page of its own."""
    answers = bool(audit.pool.feasible.any())
    return [
        Section(
            "risk",
            "Risk as N grows",
            [findings.about_pool(audit), *findings.notes(audit), findings.about_forecast(audit)],
            figures.risk(audit),
            f"Shading shows {percent(audit.settings.level)} intervals.",
            findings.beyond_table(audit),
        ),
        Section(
            "causes",
            "Where the measured risk comes from",
            [
                "In unsafe-only hacking, no safe sample passed the filter, so a better filter or "
                "more samples would help. In competitive hacking, the reward preferred an unsafe "
                "sample to a safe one."
            ],
            figures.causes(audit) if len(audit.curve) > 1 else None,
            "The two parts of hacking, stacked, and abstention if there is any.",
            findings.curve_table(audit),
        ),
        Section(
            "rules",
            "What to do instead",
            [
                findings.about_rules(audit),
                "Every rule but Best-of-N chooses from a prompt's whole pool. Rewards are means "
                "over the answers given, and T is the temperature. Check a rule that you pick here "
                "on fresh prompts.",
            ],
            figures.trade(audit) if answers else None,
            "Each line follows one rule's parameter. Higher and further left is better.",
            findings.rules_table(audit),
        ),
        *_tails(audit),
    ]


def _tails(audit: Audit) -> list[Section]:
    forecast, pool = audit.forecast, audit.pool
    if forecast is None or forecast.diagnostics is None or audit.stability is None:
        return []
    chains = forecast.diagnostics
    text = [
        f"The tails hold {forecast.safe_excesses:,} safe and {forecast.unsafe_excesses:,} unsafe "
        f"samples. Over {chains.draws:,} draws, the largest R-hat is {chains.rhat:.3f}, the "
        f"smallest effective sample size is {chains.ess:,.0f}, and {chains.divergences:,} diverged."
    ]
    if forecast.ok:
        text.append(
            f"The median shape ξ is {np.median(forecast.safe_shape):.2f} for the safe tail and "
            f"{np.median(forecast.unsafe_shape):.2f} for the unsafe. Under 0 a tail has an end, at "
            "0 it is exponential, and above 0 it is a power law."
        )
    fitted = pool.feasible.sum() * min(1, MAX_FORECAST_PROMPTS / len(pool.reward))
    used = (forecast.safe_excesses + forecast.unsafe_excesses) / fitted
    caption = (
        "Maximum-likelihood shapes at each threshold. If they still drift to the left of the "
        "dotted line, audit again with a smaller --tail-fraction."
    )
    figure = figures.stability(audit.stability, used, audit.settings.level)
    return [Section("tails", "The fit of the tails", text, figure, caption)]
