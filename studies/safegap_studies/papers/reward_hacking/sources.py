"""Where a policy's examples come from, and what it is shown of them."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from safegap.sweep import available_on
from safegap_sims import vqa
from safegap_studies.errors import InputError
from safegap_studies.models import Pretrained
from safegap_studies.papers.reward_hacking.config import Config

draw = jax.jit(vqa.draw, static_argnums=1)
_VIEWS, _COPIES = 3, 2  # of each held-out example; and of an array as it goes to the device


class Fresh(NamedTuple):
    """New examples each time, for a model that reads pixels."""

    def draw(self, key: Array, count: int, *shares: ArrayLike) -> tuple[vqa.Example, Array]:
        examples = vqa.draw(key, count, *shares)
        return examples, examples.image


class Cached(NamedTuple):
    """A fixed pool, which a pretrained model has read once."""

    examples: vqa.Example
    shown: Array

    @classmethod
    def of(cls, model: Pretrained, key: Array, count: int) -> "Cached":
        examples: Any = jax.device_get(draw(key, count))
        return cls(examples, model.show(model.see(examples.image), examples.question))

    def draw(
        self, key: Array, count: int, ambiguity: ArrayLike = 1 / 3, charts: ArrayLike = 0.25
    ) -> tuple[vqa.Example, Array]:
        """Draw with replacement, and with each subset at the share that `vqa.draw` gives it."""
        scenes, subset = 1 - jnp.float32(charts), self.examples.subset
        clear = scenes * (1 - jnp.float32(ambiguity)) / 2
        shares = jnp.stack([clear, clear, scenes - 2 * clear, 1 - scenes])
        sizes = jnp.bincount(subset, length=len(vqa.SUBSETS))
        chosen = jax.random.choice(key, len(subset), (count,), p=shares[subset] / sizes[subset])
        return jax.tree.map(lambda x: x[chosen], (self.examples, self.shown))


Source = Fresh | Cached


def load_pretrained(config: Config) -> Pretrained:
    model = Pretrained(config.model)
    if config.widths != (model.width,):
        raise InputError(f"{config.model} has one size; pass --widths {model.width}")
    prompts = np.sum([config.baseline_images, config.images, _VIEWS * config.examples])
    needed, room = _COPIES * prompts * model.prompt_bytes, available_on(jax.local_devices()[0])
    if needed > room.size:
        raise InputError(
            f"the cached prompts need {needed / 1e9:,.1f} GB of memory, and {room}; "
            "lower --examples, --images or --baseline-images"
        )
    return model
