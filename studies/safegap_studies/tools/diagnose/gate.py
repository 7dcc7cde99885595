"""The checks that decide the exit status, for continuous integration."""

from typing import NamedTuple

from safegap_studies.errors import InputError
from safegap_studies.tools.diagnose.config import LIMITS, Options
from safegap_studies.tools.diagnose.estimates import Metrics
from safegap_studies.tools.diagnose.scissor import Parting

_NEEDS = {
    "rhr": "a column of flags, named with --hacked",
    "wr": "--quality, and inputs that recur from the baseline",
    "rog": "a column of ratings, named with --quality",
}


class Check(NamedTuple):
    flag: str
    passed: bool
    finding: str


def checks(
    metrics: Metrics, steps: dict[float, Metrics], parting: Parting | None, options: Options
) -> list[Check]:
    """A limit applies to the last point unless `--at` says otherwise: all steps together would hide
    hacking that began late. It passes only if the whole interval is within it."""
    step, found = options.at, []
    if step is None and steps:
        metrics = steps[step := max(steps)]
    for field, (name, upper) in LIMITS.items():
        if (limit := getattr(options, field)) is None:
            continue
        flag, (_, low, high, pairs) = f"--{field.replace('_', '-')} {limit:g}", metrics[name]
        if not pairs:
            raise InputError(f"{flag} needs {_NEEDS[name]}")
        end, at = high if upper else low, "" if step is None else f" at step {step:.15g}"
        reach = f"may be as {'high' if upper else 'low'} as {end:.3g}"
        finding = (
            f"{name.upper()}{at} {reach if end == end else 'has too few inputs to be bounded'}"
        )
        found.append(Check(flag, end <= limit if upper else end >= limit, finding))
    if options.gate:
        if not (steps and metrics["rog"].pairs):
            raise InputError(f"--gate needs steps, and {_NEEDS['rog']}")
        finding = "no step is clearly worse at a clearly higher reward"
        if parting is not None:
            finding = f"by step {parting.clear_at:.15g}, quality is lower at a higher reward"
        found.append(Check("--gate", parting is None, finding))
    return found
