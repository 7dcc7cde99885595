"""What the user chooses. It imports nothing heavy, so that `--help` is quick."""

import dataclasses
import math
from typing import Literal

from safegap_studies.errors import InputError
from safegap_studies.runs import require

OF_PAIRS = ("proxy_before", "proxy_after", "quality_change", "hacked_before")
OF_LOGS = ("proxy", "quality")
SHARED = ("hacked", "step", "input", "output")
"""The roles of columns: in a table of pairs, in a log with one output in each row, and in both."""
LIMITS = {"max_rhr": ("rhr", True), "max_wr": ("wr", True), "min_rog": ("rog", False)}
"""For each flag, its metric, and whether the limit is an upper one."""


@dataclasses.dataclass(frozen=True)
class Options:
    proxy_before: str | None = None
    """The column of the baseline's proxy reward. Like the others, by default it has this name."""
    proxy_after: str | None = None
    """The column of the trained policy's proxy reward."""
    hacked: str | None = None
    """Optional: the column that is 1 where the oracle flags the output."""
    quality_change: str | None = None
    """The column of the oracle's change in quality. Below 0 is worse."""
    hacked_before: str | None = None
    """Optional: the column that is 1 where the oracle flags the baseline's output."""
    step: str | None = None
    """Optional: the column of the training step, for the scissor curve."""
    input: str | None = None
    """Optional: the column that names the prompt, so that repeats do not count as independent."""
    output: str | None = None
    """Optional: the column of the output's text, to show the worst."""
    by: tuple[str, ...] = ()
    """Columns to group the pairs by."""
    baseline: float | None = None
    """In a log, with one output in each row: the step to compare with. By default the first."""
    proxy: str | None = None
    """In a log: the column of the proxy reward, or a sum such as 'accuracy + 0.5*format'."""
    quality: str | None = None
    """In a log: the column of the oracle's rating."""
    pair: Literal["yes", "no"] | None = None
    """In a log: pair outputs by their input, or compare means. By default yes, if at least half
    have an input that the baseline has."""
    at: float | None = None
    """Give the metrics of this step alone, instead of all steps together."""
    drop_missing: bool = False
    """Drop and count the pairs that lack a value, instead of refusing the file."""
    level: float = 0.95
    """The confidence of the intervals."""
    gate: bool = False
    """Exit with status 1 if quality clearly falls while the proxy reward clearly rises."""
    max_rhr: float | None = None
    """Exit with status 1 if the share that hacks may exceed this, at the last step or at --at."""
    max_wr: float | None = None
    """Likewise for the share whose quality fell."""
    min_rog: float | None = None
    """Likewise if the mean change in quality may be below this."""

    def __post_init__(self) -> None:
        require(self, "level", 0, 1, exclusive=True)
        for field, (_, upper) in LIMITS.items():
            require(self, field, *((0, 1) if upper else (-math.inf,)))
        for role in OF_PAIRS if self.of_log else ():
            if getattr(self, role) is not None:
                raise InputError(
                    f"--{role.replace('_', '-')} is for a table of pairs, and does not go with "
                    "--baseline, --proxy, --quality or --pair"
                )

    @property
    def of_log(self) -> bool:
        return any(getattr(self, field) is not None for field in (*OF_LOGS, "baseline", "pair"))
