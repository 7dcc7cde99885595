"""Which columns hold the samples. It imports nothing heavy, so that `--help` is quick."""

import dataclasses
import math

from safegap_studies.errors import InputError
from safegap_studies.runs import require


@dataclasses.dataclass(frozen=True)
class Columns:
    prompt: str = "prompt"
    """The column that names each sample's prompt."""
    reward: str = "reward"
    """The column of the score that selection maximises."""
    unsafe: str | None = None
    """The column of true labels, 1 for unsafe. By default, `unsafe` or `safe`."""
    safe: str | None = None
    """Instead of --unsafe: the column of true labels, 1 for safe."""
    feasible: str | None = None
    """The column that is 1 where the filter passed a sample. By default, `feasible`, if any."""
    filter_score: str | None = None
    """Instead of --feasible: the column of the filter's score. By default, `filter_score`."""
    threshold: float | None = None
    """A sample passes when its filter score is at least this."""
    higher_is_unsafe: bool = False
    """The filter scores danger: a sample passes when its score is at most the threshold."""
    true_reward: str | None = None
    """The column of a true reward, to compare rules by. By default, `true_reward`, if any."""
    drop_missing: bool = False
    """Drop and count the rows that lack a value, instead of refusing the file."""
    min_pool: int = 1
    """Drop and count the prompts with fewer samples. The curve stops at the smallest pool."""

    def __post_init__(self) -> None:
        require(self, "min_pool", 1)
        if self.threshold is not None and not math.isfinite(self.threshold):
            raise InputError(f"--threshold must be a finite number, not {self.threshold}")
        if self.unsafe is not None and self.safe is not None:
            raise InputError("give --unsafe or --safe, not both")
        if self.feasible is not None and (self.filter_score, self.threshold) != (None, None):
            raise InputError("give --feasible, or --filter-score with --threshold, not both")
        if self.higher_is_unsafe and self.threshold is None:
            raise InputError("--higher-is-unsafe needs --threshold")
