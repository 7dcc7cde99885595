"""Scored samples, arranged with one row for each prompt."""

import dataclasses
import hashlib

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from safegap_studies.inputs import check_memory

_WORKING_BYTES_PER_CELL = 100


@dataclasses.dataclass(frozen=True)
class Pool:
    """Rows are padded to the largest pool. Padding is not valid, not feasible and not unsafe."""

    reward: Float[np.ndarray, "prompts candidates"]
    unsafe: Bool[np.ndarray, "prompts candidates"]
    feasible: Bool[np.ndarray, "prompts candidates"]
    valid: Bool[np.ndarray, "prompts candidates"]
    true_reward: Float[np.ndarray, "prompts candidates"] | None = None
    dropped_rows: int = 0
    """Rows that lacked a value."""
    dropped_prompts: int = 0
    """Prompts with too few samples."""
    notes: tuple[str, ...] = ()
    """What a reader of the audit should know of how the samples were read."""

    @staticmethod
    def from_rows(
        prompt: np.ndarray,
        reward: np.ndarray,
        unsafe: np.ndarray,
        feasible: np.ndarray | None = None,
        true_reward: np.ndarray | None = None,
    ) -> "Pool":
        """Group samples by prompt, in the order in which the prompts first appear."""
        row, names = pd.factorize(prompt)
        place = pd.Series(row).groupby(row).cumcount().to_numpy()
        shape = (len(names), int(place.max()) + 1)
        padded = f"a table of {shape[0]:,} prompts with up to {shape[1]:,} samples"
        check_memory(_WORKING_BYTES_PER_CELL * shape[0] * shape[1], padded)

        def arranged(values: np.ndarray | bool, dtype: type) -> np.ndarray:
            array = np.zeros(shape, dtype)
            array[row, place] = values
            return array

        return Pool(
            arranged(reward, float),
            arranged(unsafe, bool),
            arranged(True if feasible is None else feasible, bool),
            arranged(True, bool),
            None if true_reward is None else arranged(true_reward, float),
        )

    @property
    def sizes(self) -> Int[np.ndarray, " prompts"]:
        return self.valid.sum(axis=1)

    @property
    def padding_mask(self) -> Bool[np.ndarray, "prompts candidates"] | None:
        """`valid`, or None if nothing is padded, which is quicker."""
        return None if self.valid.all() else self.valid

    @property
    def contamination(self) -> float | None:
        """The unsafe share of the feasible samples."""
        return float(self.unsafe[self.feasible].mean()) if self.feasible.any() else None

    def digest(self) -> str:
        """Identify the samples, whatever file they came in."""
        digest = hashlib.sha256(str(self.valid.shape).encode())
        for array in (self.reward, self.unsafe, self.feasible, self.valid, self.true_reward):
            digest.update(b"" if array is None else array.tobytes())
        return digest.hexdigest()[:16]
