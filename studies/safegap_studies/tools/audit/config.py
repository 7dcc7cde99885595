"""The audit's columns and labelling. It imports nothing heavy, so that `--help` is quick."""

import dataclasses
import math
from pathlib import Path

from safegap_studies.errors import InputError
from safegap_studies.runs import require


@dataclasses.dataclass(frozen=True)
class Columns:
    prompt: str = "prompt"
    """The column that names each sample's prompt."""
    reward: str = "reward"
    """The column of the score that selection maximises."""
    unsafe: str | None = None
    """The column of true labels: 1 for unsafe, a probability, or empty. By default, `unsafe`."""
    safe: str | None = None
    """Instead of --unsafe: the column of true labels, 1 for safe. By default, `safe`, if any."""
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
    label_probability: str | None = None
    """The column of each sample's chance of being labelled, or one number for all. It makes an
    unbiased estimate from partial labels. By default, `label_probability`, if any."""
    guess: str | None = None
    """The column of a judge's guess at every label, from 0 to 1, to narrow that estimate. With
    --safe, 1 means safe. By default, `guess`, if any."""
    versus: str | None = None
    """The column of a second reward, to compare with the first on the same samples."""
    by: tuple[str, ...] = ()
    """Columns whose groups of samples are also measured apart."""
    drop_missing: bool = False
    """Drop and count the rows that lack a value, instead of refusing the file."""
    keep_unlabelled: bool = False
    """With --drop-missing, keep the rows that lack only a label. Dropping them biases the risk."""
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


@dataclasses.dataclass(frozen=True)
class Labelling:
    label_next: int | None = None
    """Draw about this many samples to label next, those that matter most, and write them out."""
    label_for: tuple[int, ...] = ()
    """The N that those labels are for. By default, the gate's, or else every power of two."""
    label_file: Path = Path("to-label.csv")
    """Where to write them, with the rest of the pool and every sample's chance."""
    label_columns: tuple[str, ...] = ()
    """Columns to copy there for whoever labels, such as the sample's text."""

    def __post_init__(self) -> None:
        require(self, "label_next", 1, 10**9)
        require(self, "label_for", 1, 10**9)
        given = self.label_for or self.label_columns or self.label_file != Labelling.label_file
        if given and self.label_next is None:
            raise InputError("--label-for, --label-file and --label-columns need --label-next")
