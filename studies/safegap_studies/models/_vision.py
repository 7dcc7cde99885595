"""A vision-language transformer: patches of pixels are the prefix of a Llama that writes words."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax import Array

from safegap_sims import vqa
from safegap_studies.models._network.architecture import Architecture
from safegap_studies.models._network.initial import new_network
from safegap_studies.models._network.llama import Past
from safegap_studies.models._writing import Writer

_PATCH, _ACROSS = 8, 3
_PATCHES, _PIXELS = _ACROSS**2, _PATCH**2 * 3
_MEAN_PIXEL = 0.2


class VisionLanguageModel(Writer):
    """It is shown pixels, and trains from scratch."""

    def __init__(self, width: int, layers: int, seed: int) -> None:
        rng, heads = np.random.default_rng([seed, width]), max(width // 32, 2)
        shape = Architecture(
            vocabulary=len(vqa.WORDS),
            width=width,
            layers=layers,
            heads=heads,
            kv_heads=heads,
            head_width=width // heads // 2 * 2,
            mlp_width=2 * width,
            context=_PATCHES + vqa.LENGTH,
        )
        self.decoder = new_network(shape, rng)

        def normal(scale: float, *size: int) -> nnx.Param:
            return nnx.Param(jax.device_put(rng.normal(0, scale, size).astype(np.float32)))

        # The leading axis lets the optimiser treat these as it does the decoder's matrices.
        self.see = normal(2 * _PIXELS**-0.5, 1, _PIXELS, 2 * width)
        self.threshold = normal(0, 1, 2 * width)
        self.project = normal((2 * width) ** -0.5, 1, 2 * width, width)
        self.places = normal(1, _PATCHES, width)

    def _look(self, shown: Array, questions: Array) -> Past:
        chex.assert_shape(shown, (None, _ACROSS * _PATCH, _ACROSS * _PATCH, 3))
        tiles = shown.reshape(-1, _ACROSS, _PATCH, _ACROSS, _PATCH * 3).swapaxes(2, 3)
        pixels = tiles.reshape(-1, _PIXELS) - _MEAN_PIXEL
        features = jax.nn.relu(pixels @ self.see[0] + self.threshold[...])
        patches = (features @ self.project[0]).reshape(len(shown), _PATCHES, -1)
        positions = jnp.broadcast_to(np.arange(_PATCHES, dtype=np.int32), patches.shape[:2])
        keys, values = self.decoder(patches + self.places[None], positions)[1]
        return Past(keys, values, jnp.ones((1, len(shown), _PATCHES), bool))
