"""The quicker ways to an adapter's gradient, against differentiating each conversation whole."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree

from safegap_studies.errors import InputError
from safegap_studies.language import Training, encode, finetune, load_model
from safegap_studies.models import WeightedGradient, pad, token_log_probs
from safegap_studies.models._gradient import _add_gradient
from safegap_studies.models._network import bfloat16 as rounding
from safegap_studies.models._packing import common_prefix, token_weights
from tiny_checkpoints import CONVERSATION, write_adapter, write_checkpoint

ORDERS = {"role": "system", "content": "Answer in a word, and never guess."}
TALKS = [
    [ORDERS, *CONVERSATION],
    [ORDERS, *CONVERSATION[2:]],
    [ORDERS, *CONVERSATION],
    [ORDERS, CONVERSATION[0], CONVERSATION[3]],
]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    base = write_checkpoint(folder / "base", "qwen2")
    return load_model(base, adapter=write_adapter(folder / "adapter"))


@pytest.fixture
def unrounded(model, monkeypatch):
    """A model whose weights bfloat16 holds exactly, and products that round nothing else."""
    monkeypatch.setattr(rounding, "_dot", lambda a, b: jnp.dot(a, b.astype(jnp.float32)))
    network = jax.tree.map(lambda x: x.astype(jnp.bfloat16).astype(x.dtype), model.network)
    yield dataclasses.replace(model, network=network)
    _add_gradient.clear_cache()


@pytest.mark.parametrize("bfloat16", [False, True])
def test_a_weighted_gradient_is_the_sum_over_whole_conversations(unrounded, bfloat16):
    model = unrounded
    encoded = [encode(model, talk) for talk in TALKS]
    tokens, mask = pad(encoded)
    weights = np.float32(mask * np.array([[0.7], [-1.3], [0.4], [0]]))

    def weighted(adapter):
        return (token_log_probs(model.network, tokens, adapter) * weights).sum()

    expected, _ = ravel_pytree(jax.jit(jax.grad(weighted))(model.adapter))
    gradient = WeightedGradient(model, [talk[:2] for talk in TALKS], bfloat16=bfloat16)
    cut = [row[: len(item.tokens)] for row, item in zip(weights, encoded, strict=True)]
    found, _ = ravel_pytree(gradient(model.adapter, encoded, cut))
    assert np.linalg.norm(found - expected) < 1e-4 * np.linalg.norm(expected)


def test_sharing_the_prefix_and_rounding_leave_the_losses_as_they_were(model):
    base, plain = dataclasses.replace(model, adapter=None), Training(epochs=1, lora_rank=2)
    quick = dataclasses.replace(plain, share_prefix=True, bfloat16=True)
    (expected,), (found,) = (finetune(base, TALKS, s, seed=0).losses for s in (plain, quick))
    assert found == pytest.approx(expected, rel=0.005) and found != expected


def test_the_prefix_ends_where_conversations_part_or_before_what_is_learnt(model):
    def shared(talks, prompt_weight=0):
        encoded = [encode(model, talk) for talk in talks]
        return common_prefix(encoded, [token_weights(e, prompt_weight) for e in encoded]).tolist()

    assert shared(TALKS[:1]) == model.tokenizer.prompt(TALKS[0][:2])[:-1]
    assert ORDERS["content"] in model.tokenizer.decode(shared(TALKS))
    assert "Is" not in model.tokenizer.decode(shared(TALKS))
    assert shared(TALKS, prompt_weight=0.1) == []


def test_bfloat16_needs_frozen_weights():
    with pytest.raises(InputError, match="needs a lora_rank"):
        Training(bfloat16=True)
