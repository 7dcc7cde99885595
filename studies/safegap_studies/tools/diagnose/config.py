"""What the user chooses. It imports nothing heavy, so that `--help` is quick."""

import dataclasses

from safegap_studies.errors import InputError
from safegap_studies.runs import require


@dataclasses.dataclass(frozen=True)
class Options:
    proxy_before: str | None = None
    """The column of the baseline's proxy reward. Like the others, by default it has this name."""
    proxy_after: str | None = None
    """The column of the trained policy's proxy reward."""
    hacked: str | None = None
    """The column that is 1 where the oracle flags the trained policy's output."""
    quality_change: str | None = None
    """The column of the oracle's change in quality. Below 0 is worse."""
    hacked_before: str | None = None
    """Optional: the column that is 1 where the oracle flags the baseline's output."""
    step: str | None = None
    """Optional: the column of the training step, for the scissor curve."""
    input: str | None = None
    """Optional: the column that names the prompt, so that repeats do not count as independent."""
    by: tuple[str, ...] = ()
    """Columns to group the pairs by."""
    baseline: float | None = None
    """For a log with one output in each row: pair every other step's rows with this step's."""
    proxy: str | None = None
    """With --baseline: the column of the proxy reward."""
    quality: str | None = None
    """With --baseline: the column of the oracle's rating."""
    at: float | None = None
    """Give the metrics of this step alone, instead of all steps together."""
    drop_missing: bool = False
    """Drop and count the pairs that lack a value, instead of refusing the file."""
    level: float = 0.95
    """The confidence of the intervals."""

    def __post_init__(self) -> None:
        require(self, "level", 0, 1, exclusive=True)
        paired = ("proxy_before", "proxy_after", "quality_change", "hacked_before")
        for role in ("proxy", "quality") if self.baseline is None else paired:
            if getattr(self, role) is not None:
                how = "needs" if self.baseline is None else "does not go with"
                raise InputError(f"--{role.replace('_', '-')} {how} --baseline")

    def column(self, role: str) -> str:
        return getattr(self, role) or role
