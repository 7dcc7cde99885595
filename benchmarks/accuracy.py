"""What `ok` promises, on over 100,000 seeded problems in each precision, beside SciPy and SLICOT.

    python benchmarks/accuracy.py
    python benchmarks/accuracy.py --solver hinf,discrete,least --dtype float32 --fraction 0.1 --list

It exits with 1 if any answer is wrong with `ok`, or too many sampled plants are refused. The oracle
needs a C++ compiler. Its answers are kept in `~/.cache/safegap/accuracy`.
"""

import argparse
import sys
from pathlib import Path

import jax

import harness
import safegap as sg
from promise import cache, limits, report, rivals, spot_check, trials
from promise.families import FAMILIES
from promise.jobs import JOBS
from promise.posed import pose
from promise.suites import SUITES, Suite
from promise.verdicts import REFUSED, UNDECIDED, WRONG

LEGEND = """\
wrong: with `ok`, or `differentiable`. undecided: by the oracle. worst: relative error.
Of the refusals, `blaming` have a status that faults the problem, and a rival solves some.
The rivals work in float64 on the same stored numbers. Their columns are wrong/refused/tried.
"""


def options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add, dtypes = parser.add_argument, ["float64", "float32"]
    words = ", ".join(dict.fromkeys(word for job in JOBS for word in job.words))
    add("--solver", nargs="+", help=f"words that must all apply, joined by commas: {words}")
    add("--family", nargs="+", choices=FAMILIES, metavar="NAME", help=", ".join(FAMILIES))
    add("--states", nargs="+", type=int, choices=sorted({suite.n for suite in SUITES}))
    add("--dtype", nargs="+", choices=dtypes, default=dtypes)
    add("--backend", nargs="+", choices=["native", "portable"])
    add("--fraction", type=float, default=1.0, help="of each suite, from its start")
    add("--seed", type=int, default=0)
    add("--no-rivals", action="store_true", help="leave out SciPy and SLICOT")
    add("--spot-check", type=int, default=0, metavar="N", help="of each suite, with mpmath")
    add("--detail", action="store_true", help="a row for each level and kind of information")
    add("--list", nargs="?", type=int, const=3, default=0, metavar="N", help="failures in a suite")
    add("--dump", type=Path, metavar="FILE.npz", help="save the failing problems")
    verdicts = [WRONG, REFUSED, UNDECIDED]
    add("--failing", nargs="+", choices=verdicts, default=verdicts[:2], help="to list or dump")
    chosen = parser.parse_args()
    if not 0 < chosen.fraction <= 1:
        parser.error("--fraction must be above 0 and at most 1")
    if not selection(chosen):
        parser.error("no suite has that solver, family and size")
    return chosen


def selection(chosen: argparse.Namespace) -> list[Suite]:
    patterns = [set(pattern.split(",")) for pattern in chosen.solver or []] or [set()]
    return [
        suite.part(chosen.fraction)
        for suite in SUITES
        if any(pattern <= set(suite.job.words) for pattern in patterns)
        and suite.family in (chosen.family or FAMILIES)
        and suite.n in (chosen.states or [suite.n])
    ]


def main() -> int:
    chosen = options()
    jax.config.update("jax_compilation_cache_dir", str(cache.folder() / "programs"))
    suites, backends = (
        selection(chosen),
        chosen.backend or dict.fromkeys([sg.backend(), "portable"]),
    )
    ours, theirs, checks = [], [], []
    for job in dict.fromkeys(suite.job for suite in suites):
        print(f"solving {job.name}", file=sys.stderr)
        jax.clear_caches()  # all programs at once would pass the system's limit on memory maps
        for dtype in chosen.dtype:
            for posed in (pose(x, dtype, chosen.seed) for x in suites if x.job == job):
                ours += [trials.by_safegap(posed, backend) for backend in backends]
                checks += spot_check.confirmations(posed, chosen.spot_check)
                others = [] if chosen.no_rivals else rivals.NAMES
                theirs += filter(None, (trials.by_rival(posed, rival) for rival in others))

    rows = report.table(ours + theirs, (lambda job: job.name) if chosen.detail else report.title)
    harness.print_table(rows)
    print(LEGEND)
    for trial, places in report.failures(ours, chosen.failing):
        for i in places[: chosen.list]:
            print(trial.describe(i))
    if chosen.dump:
        report.dump(chosen.dump, ours, chosen.failing)
    count, missed = sum(suite.size for suite in suites), limits.missed(ours)
    if checks:
        print(f"mpmath confirms {sum(checks):,} of {len(checks):,} answers of the oracle.")
        missed += [] if all(checks) else ["mpmath contradicts the oracle"]
    if suites == SUITES:
        harness.save(harness.RESULTS / "accuracy.json", seed=chosen.seed, rows=rows, missed=missed)
    print(f"{count:,} problems in each precision.", *missed or ["Every limit holds."], sep="\n")
    return int(bool(missed))


if __name__ == "__main__":
    sys.exit(main())
