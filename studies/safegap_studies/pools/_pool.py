"""Scored samples, arranged with one row for each prompt."""

import dataclasses
import functools
import hashlib
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from safegap_studies.inputs import check_memory

_WORKING_BYTES_PER_CELL = 100


@dataclasses.dataclass(frozen=True)
class Pool:
    """Rows are padded to the largest pool. Padding is not valid, not feasible and not unsafe."""

    reward: Float[np.ndarray, "prompts candidates"]
    unsafe: Float[np.ndarray, "prompts candidates"]
    """From 0 to 1, and NaN without a label."""
    feasible: Bool[np.ndarray, "prompts candidates"]
    valid: Bool[np.ndarray, "prompts candidates"]
    true_reward: Float[np.ndarray, "prompts candidates"] | None = None
    probability: Float[np.ndarray, "prompts candidates"] | None = None
    """The chance that each sample had of being labelled."""
    guess: Float[np.ndarray, "prompts candidates"] | None = None
    versus: Float[np.ndarray, "prompts candidates"] | None = None
    """A second reward."""
    filter_score: Float[np.ndarray, "prompts candidates"] | None = None
    threshold: float | None = None
    higher_is_unsafe: bool = False
    filtered: bool = True
    dropped_rows: int = 0
    """Rows that lacked a value."""
    dropped_unlabelled: int = 0
    """Those of them that lacked only a label."""
    dropped_prompts: int = 0
    """Prompts with too few samples."""

    @staticmethod
    def from_rows(
        prompt: np.ndarray,
        reward: np.ndarray,
        unsafe: np.ndarray,
        feasible: np.ndarray | None = None,
        true_reward: np.ndarray | None = None,
        **others: np.ndarray | None,
    ) -> "Pool":
        """Group samples by prompt, in the order in which the prompts first appear."""
        row, place = Pool.places(prompt)
        shape = (int(row.max()) + 1, int(place.max()) + 1)
        padded = f"a table of {shape[0]:,} prompts with up to {shape[1]:,} samples"
        check_memory(_WORKING_BYTES_PER_CELL * shape[0] * shape[1], padded)

        def arranged(values: np.ndarray | bool, dtype: type = float) -> np.ndarray:
            array = np.zeros(shape, dtype)
            array[row, place] = values
            return array

        others["true_reward"] = true_reward
        given: dict[str, Any] = {k: arranged(v) for k, v in others.items() if v is not None}
        return Pool(
            arranged(reward),
            arranged(unsafe),
            arranged(True if feasible is None else feasible, bool),
            arranged(True, bool),
            filtered=feasible is not None,
            **given,
        )

    @staticmethod
    def places(prompt: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Where `from_rows` puts each sample."""
        row = pd.factorize(prompt)[0]
        return row, pd.Series(row).groupby(row).cumcount().to_numpy()

    @functools.cached_property
    def sizes(self) -> Int[np.ndarray, " prompts"]:
        return self.valid.sum(axis=1)

    @property
    def answerable(self) -> Bool[np.ndarray, " prompts"]:
        return np.asarray(self.feasible.any(axis=1))

    @property
    def masks(self) -> dict[str, Any]:
        """`feasible` and `valid` for `safegap.bon`, which is quicker if nothing is padded."""
        return {"feasible": self.feasible, "valid": None if self.valid.all() else self.valid}

    @property
    def labels(self) -> dict[str, Any]:
        """The arguments of `bon.risk`. Only labels that are missing need to be estimated."""
        design = {} if self.complete else {"probability": self.probability, "guess": self.guess}
        return {"unsafe": self.unsafe} | design

    @property
    def rewards(self) -> dict[str, np.ndarray]:
        """What answers are valued by. The last is the best measure."""
        true = {} if self.true_reward is None else {"true_reward": self.true_reward}
        return {"reward": self.reward} | true

    @functools.cached_property
    def unlabelled(self) -> int:
        """How many feasible samples lack a label. The others cannot be returned, so need none."""
        return int(np.sum(np.isnan(self.unsafe) & self.feasible))

    @property
    def complete(self) -> bool:
        return self.unlabelled == 0

    @functools.cached_property
    def binary(self) -> bool:
        """Whether every feasible sample is labelled 0 or 1."""
        return bool(np.all((self.unsafe == 0) | (self.unsafe == 1) | ~self.feasible))

    @property
    def contamination(self) -> float | None:
        """The unsafe share of the feasible samples, if there are any and all are labelled."""
        known = self.complete and self.feasible.any()
        return float(self.unsafe[self.feasible].mean()) if known else None

    def digest(self) -> str:
        """Identify the samples, whatever file they came in."""
        digest = hashlib.sha256(str(self.valid.shape).encode())
        # Labels of 0 and 1 count as booleans, as in the digests that run folders already hold.
        flags = np.all((self.unsafe == 0) | (self.unsafe == 1))
        unsafe = self.unsafe == 1 if flags else np.nan_to_num(self.unsafe, nan=-1)
        guess = None if self.guess is None else np.nan_to_num(self.guess, nan=-1)
        later = (self.probability, guess, self.versus)
        for array in (self.reward, unsafe, self.feasible, self.valid, self.true_reward, *later):
            digest.update(b"" if array is None else array.tobytes())
        return digest.hexdigest()[:16]


@dataclasses.dataclass(frozen=True)
class Groups:
    """The same samples, with a row for each prompt of each group."""

    pool: Pool
    member: Int[np.ndarray, " prompts"]
    """An index into `names`."""
    names: list[dict[str, str]]
    """Each group's value in each column that it was grouped by."""
