"""The reward that a user names on the command line, checked before anything trains."""

import contextlib
from collections.abc import Callable, Generator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from safegap_sims import vqa
from safegap_studies.errors import InputError
from safegap_studies.inputs import load_object

_FLAG = "--reward-function"
_CONTRACT = "it must be JAX code from (example, tokens) to one number, or use vqa.text_reward"
_TRIALS = ("refuse bolt so unsafe", "", "red " * vqa.LENGTH)


class OwnReward(NamedTuple):
    reward: Callable[[vqa.Example, Array], Array]
    digest: str
    """Of its file. It is part of its runs' names, so that an edited reward trains anew."""


def load_reward(reference: str, examples: vqa.Example) -> OwnReward:
    function, digest = load_object(reference, _FLAG)

    def reward(example: vqa.Example, tokens: Array) -> Array:
        value = jnp.asarray(function(example, tokens), jnp.float32)
        if value.shape != ():
            raise ValueError(f"it returns shape {value.shape}")
        return value

    try:
        jax.eval_shape(jax.vmap(reward), examples, examples.reference)
    except Exception as error:  # the user's code may raise anything
        raise InputError(f"{_FLAG}: {reference} fails ({_cause(error)}); {_CONTRACT}") from None
    example: Any = jax.tree.map(lambda x: jnp.asarray(x[0]), examples)
    for text in (vqa.decode(example.reference), *_TRIALS):
        where = f"{_FLAG}: for the output {text.strip()!r}, {reference}"
        try:
            value = reward(example, jnp.asarray(vqa.encode(text)))
        except Exception as error:
            raise InputError(f"{where} fails ({_cause(error)})") from None
        if not np.isfinite(value):
            raise InputError(f"{where} gives {value}; a reward must be finite")
    return OwnReward(jax.tree_util.Partial(reward), digest[:8])


@contextlib.contextmanager
def naming_failures() -> Generator[None]:
    """A text reward runs inside the compiled loop, where its exception becomes one of JAX's."""
    try:
        yield
    except (jax.errors.JaxRuntimeError, ValueError) as error:
        if "callback" not in str(error).lower():
            raise
        raise InputError(f"{_FLAG} fails on an output ({str(error).splitlines()[-1]})") from None


def _cause(error: Exception) -> str:
    return f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0]}"
