"""An audit as sections of a report."""

import numpy as np

from safegap_studies.pools import findings, tables
from safegap_studies.pools._forecast import JOINED_WITHIN, MAX_FORECAST_PROMPTS
from safegap_studies.pools._measure import Audit
from safegap_studies.pools._report import contrasts, figures
from safegap_studies.runs import Page, Prose, Section

AUDIT_METHOD = tuple(Prose(__file__, complete=True, joined=JOINED_WITHIN).paragraphs("method"))


def audit_page(audit: Audit, name: str) -> Page:
    return _prose(audit).page(audit_sections(audit), name=name, joined=JOINED_WITHIN)


def audit_sections(audit: Audit) -> list[Section]:
    """Return the audit's sections, which a study can put in a page of its own."""
    prose, pool, curve = _prose(audit), audit.pool, audit.curve
    drawn = len(curve) > 1
    sections = [
        prose.section(
            "risk",
            figures.risk(audit),
            tables.beyond(audit) if pool.binary else tables.curve(audit),
        )
    ]
    if pool.binary:
        causes = figures.causes(audit) if drawn else None
        sections.append(prose.section("causes", causes, tables.curve(audit)))
    if audit.groups:
        sections.append(prose.section("groups", contrasts.groups(audit), tables.groups(audit)))
    if audit.versus is not None:
        sections.append(prose.section("versus", contrasts.versus(audit), tables.versus(audit)))
    rules = contrasts.rules(audit) if pool.feasible.any() else None
    sections.append(prose.section("rules", rules, tables.rules(audit)))
    if audit.thresholds is not None:
        figure = contrasts.thresholds(audit)
        sections.append(prose.section("thresholds", figure, tables.thresholds(audit)))
    return sections + _tails(audit, prose)


def _prose(audit: Audit) -> Prose:
    return Prose(__file__, audit=audit, findings=findings, complete=audit.pool.complete)


def _tails(audit: Audit, prose: Prose) -> list[Section]:
    forecast, pool = audit.forecast, audit.pool
    if forecast is None or audit.stability is None:
        return []
    fitted = pool.feasible.sum() * min(1, MAX_FORECAST_PROMPTS / len(pool.reward))
    used = (forecast.safe_excesses + forecast.unsafe_excesses) / fitted
    return [
        prose.section(
            "tails",
            figures.stability(audit.stability, used, audit.settings.level),
            forecast=forecast,
            safe=np.median(forecast.safe_shape),
            unsafe=np.median(forecast.unsafe_shape),
            unfitted=audit.stability["shape"].isna().any(),
        )
    ]
