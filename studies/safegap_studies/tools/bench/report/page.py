"""The benchmark's report."""

from safegap_studies.runs import Page, Prose
from safegap_studies.tools.bench.kernels.check import SAMPLE
from safegap_studies.tools.bench.report import figures, findings
from safegap_studies.tools.bench.results import Bench
from safegap_studies.tools.bench.series import DISTINCT


def page(bench: Bench) -> Page:
    prose = Prose(__file__)
    sections = [
        prose.section("failures", table=findings.failures_table(bench)),
        prose.section("best", table=findings.best_table(bench), notes=findings.notes(bench)),
        prose.section("batch", figures.against_batch(bench)),
        prose.section("states", figures.against_states(bench)),
        prose.section("roofline", figures.roofline(bench)),
    ]
    return prose.page(
        [s for s in sections if s.figure is not None or s.table is not None],
        device=bench.device,
        about_device=findings.about_device(bench),
        about_checks=findings.about_checks(bench),
        distinct=DISTINCT,
        sample=SAMPLE,
    )
