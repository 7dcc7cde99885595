"""The benchmark's report."""

from safegap_studies.runs import Page, Section
from safegap_studies.tools.bench.kernels.check import SAMPLE
from safegap_studies.tools.bench.report import figures, findings
from safegap_studies.tools.bench.results import Bench
from safegap_studies.tools.bench.series import DISTINCT

METHOD = (
    "A rate is from the median of at least three calls after the first, each awaited, with the "
    "inputs already on the device. Compilation is timed apart, with JAX's cache off.",
    "Each task of a solver has its own plant and cost, with n states and half as many inputs. A "
    f"batch repeats {DISTINCT} seeded tasks, which are the same on every machine. For `pairwise`, "
    "n is the length of y and the batch counts samples. For `bon_curve` n counts a pool's "
    "candidates, and for `quadcopter` a flight's steps.",
    f"The answers of the last timed call are checked. All must be finite, and {SAMPLE} of them, "
    "with the first and the last, must agree with NumPy and SciPy in float64. `pairwise` is "
    "checked over all its pairs. A task that `hinf_gradient` declines in float32 is neither "
    "checked nor counted.",
    "The peak of arithmetic is the fastest product of square matrices at full precision, and that "
    "of memory the fastest update of a large array in place. They are what JAX reaches here, which "
    "may be less than the maker states.",
)
_COUNTS = (
    "Bytes are a task's inputs and results, once each: the least that a call can move. A batch "
    "that fits in a cache can pass the sloping part of the roof.",
    "Operations are useful work, by the cheapest method that any back end uses. `dare` counts "
    "19n³/3 for each step of cyclic reduction that its closed loop needs, and `dlyap` 5n³ for each "
    "squaring; the last step counts 7n³/3 and 3n³. `dare_gradient` counts both. Gains and "
    "certificates count nothing. `pairwise` counts 2(n + 4) for a pair, in float32.",
    "The other kernels have no honest count. The work of `hinf` and `hinf_norm` depends on a "
    "search, and that of `care` on a shift. `bon_curve` mostly sorts, the quadcopter's arithmetic "
    "is Brax's, and `pairwise` in float64 mixes both precisions.",
)


def page(bench: Bench) -> Page:
    lead = f"{findings.about_device(bench)} {findings.about_checks(bench)}"
    sections = [
        Section(
            "failures",
            "Rows that failed",
            ["Do not trust these kernels on this device until the cause is known."],
            table=findings.failures_table(bench),
        ),
        Section(
            "best",
            "Best rates",
            [
                *findings.notes(bench),
                "Each line is the fastest batch that passed its check. The shares are of the "
                "roofline below, and of its memory bandwidth alone.",
            ],
            table=findings.best_table(bench),
        ),
        Section(
            "batch",
            "Against batch size",
            ["A line levels off once the device is filled. Before that, a call's own cost shows."],
            figures.against_batch(bench),
            "A batch grows until its call is long enough, or memory would run short.",
        ),
        Section(
            "states",
            "Against the number of states",
            [],
            figures.against_states(bench),
            "Each solver's best rate.",
        ),
        Section(
            "roofline",
            "Roofline",
            _COUNTS,
            figures.roofline(bench),
            "The black roof is from this run's peaks. Points are best rates, and numbers are n.",
        ),
    ]
    shown = [s for s in sections if s.figure is not None or s.table is not None]
    return Page(f"Benchmark of {bench.device}", lead, shown, method=METHOD)
