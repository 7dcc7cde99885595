"""An adapter's gradient for any weights on any number of conversations."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from safegap_sims.dialogue import Conversation
from safegap_studies.models._encoding import Encoded, encode, round_up
from safegap_studies.models._hub.chat import shared_length
from safegap_studies.models._model import LanguageModel
from safegap_studies.models._network.llama import Adapter, Llama
from safegap_studies.models._packing import Batch, fill, pack
from safegap_studies.models._scoring import chosen_log_probs

_BATCH_TOKENS = 1024


class WeightedGradient:
    """For conversations that go on from `openings`, whose common start a batch reads once."""

    def __init__(
        self, model: LanguageModel, openings: Sequence[Conversation], *, bfloat16: bool = False
    ) -> None:
        starts = [tuple(encode(model, opening).tokens.tolist()) for opening in openings]
        length = shared_length(min(starts), max(starts))
        self._prefix = np.array(starts[0][:length][:-1], np.int32)
        self._network = model.network.rounded() if bfloat16 else model.network

    def __call__(
        self, adapter: Adapter, encoded: Sequence[Encoded], weights: Sequence[np.ndarray]
    ) -> Adapter:
        """Differentiate the sum of each token's log-probability times its weight.

        Equal conversations are read once, and those with no weight not at all.
        """
        alike: dict[bytes, tuple[Encoded, np.ndarray]] = {}
        for item, weight in zip(encoded, weights, strict=True):
            _, before = alike.get(item.tokens.tobytes(), (item, 0))
            alike[item.tokens.tobytes()] = item, before + weight[len(self._prefix) :]
        items, summed = zip(*alike.values(), strict=True)
        summed = [np.trim_zeros(weight, "b") for weight in summed]
        lengths = [len(weight) for weight in summed]
        length = round_up(max(_BATCH_TOKENS // 2, *lengths), 1)
        rows = pack(lengths, np.flatnonzero(lengths).tolist(), length)
        total, height = jax.tree.map(jnp.zeros_like, adapter), max(1, _BATCH_TOKENS // length)
        for i in range(0, len(rows), height):
            shape = len(rows[i : i + height]), length
            batch = fill(
                rows[i : i + height], items, summed, shape, shape[0] * length, self._prefix
            )
            total = _add_gradient(total, self._network, adapter, batch)
        return total


@jax.jit
def _add_gradient(total: Adapter, network: Llama, adapter: Adapter, batch: Batch) -> Adapter:
    def weighted(adapter: Adapter) -> Array:
        return jnp.sum(chosen_log_probs(network, adapter, batch)[0] * batch.weights)

    return jax.tree.map(jnp.add, total, jax.grad(weighted)(adapter))
