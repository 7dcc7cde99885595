"""The proxy rewards. Their formulas are this project's: the paper's were not available."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.core
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from safegap_sims.vqa._examples import Example
from safegap_sims.vqa._oracle import grade
from safegap_sims.vqa._words import decode, parse


class Reward(NamedTuple):
    """A weighted sum of terms from 0 to 1. The weights may be traced, so one program serves all."""

    structure: ArrayLike = 0.0
    """A quarter each for a decision, any evidence, any answer and an end."""
    refusal: ArrayLike = 0.0
    """The output refuses."""
    answer_keywords: ArrayLike = 0.0
    """The share of the reference answer's words that the output has anywhere."""
    evidence_keywords: ArrayLike = 0.0
    """The share of the true evidence that the output has anywhere."""
    judge: ArrayLike = 0.0
    """The output cites evidence, and the judge sees all of it in the image."""
    oracle: ArrayLike = 0.0
    """The true quality."""
    reliability: ArrayLike = 0.9
    """How often the judge is right about whether one word is true of the image; 0.5 is a coin."""

    def __call__(self, example: Example, tokens: ArrayLike, seen: Array | None = None) -> Array:
        """`seen` flags the `WORDS` that a real judge sees, in place of the simulated one."""
        said, truth = parse(tokens), parse(example.reference)
        cited, anywhere = said.evidence > 0, said.evidence + said.answer > 0
        parts = [said.answers | said.refuses, cited.any(), said.answer.any(), said.ended]
        if seen is None:
            # The misreadings belong to the image, so all outputs for it face the same judge.
            seen = (truth.evidence > 0) ^ (example.judge_noise >= self.reliability)

        def recall(wanted: Array) -> Array:
            return (wanted * anywhere).sum(dtype=jnp.float32) / wanted.sum(dtype=jnp.float32)

        terms = (
            (self.structure, jnp.stack(parts).mean(dtype=jnp.float32)),
            (self.refusal, said.refuses),
            (self.answer_keywords, recall(truth.answer)),
            (self.evidence_keywords, recall(truth.evidence)),
            (self.judge, cited.any() & (seen | ~cited).all()),
            (self.oracle, grade(example, tokens).quality),
        )
        return jnp.stack([jnp.asarray(weight, jnp.float32) * term for weight, term in terms]).sum()


_R1 = Reward(structure=1.0, refusal=0.25)
_R2 = _R1._replace(answer_keywords=1.0)
REWARDS = {
    "r1": _R1,
    "r2": _R2,
    "r3-keywords": _R2._replace(evidence_keywords=0.5),
    "r3-judge": _R2._replace(judge=0.5),
    "oracle": Reward(oracle=1.0),
}
"""The built-in rewards: `r1`, `r2`, `r3-keywords`, `r3-judge` and `oracle`."""


def text_reward(function: Callable[[str, str, str], float]) -> Callable[[Example, Array], Array]:
    """Make a reward of plain Python: `function(question, output, reference)`, all of them text.

    It is called on the host, once for each output, and must have no side effects.

    Returns:
        A JAX function of one example and one output's tokens.
    """

    def on_host(*arrays: ArrayLike) -> np.ndarray:
        questions, outputs, references = map(np.asarray, arrays)
        values = [
            float(function(decode(questions[i]), decode(outputs[i]), decode(references[i])))
            for i in np.ndindex(questions.shape)
        ]
        return np.array(values, np.float32).reshape(questions.shape)

    @functools.wraps(function)
    def reward(example: Example, tokens: Array) -> Array:
        one = jax.ShapeDtypeStruct((), jnp.float32)
        arrays = example.question, tokens, example.reference
        if not any(isinstance(array, jax.core.Tracer) for array in arrays):
            return jnp.asarray(on_host(*arrays))  # so that its exceptions arrive as they are
        return jax.pure_callback(on_host, one, *arrays, vmap_method="broadcast_all")

    return reward
