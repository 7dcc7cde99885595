"""The sizes and variants of a Llama-family network."""

import dataclasses
import math

import numpy as np

# Below this many weights, compiling a shape costs more than padding to another one.
_TINY_WEIGHTS = 5_000_000


@dataclasses.dataclass(frozen=True)
class Llama3Rope:
    """Llama 3 slows the rotations that are long against the context it was first trained on."""

    factor: float
    low_freq_factor: float
    high_freq_factor: float
    original_max_position_embeddings: float

    def __call__(self, frequencies: np.ndarray) -> np.ndarray:
        turns = self.original_max_position_embeddings * frequencies / (2 * np.pi)
        kept = np.interp(turns, [self.low_freq_factor, self.high_freq_factor], [0, 1])
        return frequencies * (kept + (1 - kept) / self.factor)


@dataclasses.dataclass(frozen=True)
class Architecture:
    vocabulary: int
    width: int
    layers: int
    heads: int
    kv_heads: int
    head_width: int
    mlp_width: int
    context: int
    rope_base: float = 10_000.0
    rope_scaling: Llama3Rope | None = None
    epsilon: float = 1e-6
    tied: bool = True
    biased: tuple[str, ...] = ()
    qk_norm: bool = False

    def frequencies(self) -> np.ndarray:
        """Radians a position, for each pair (i, i + head_width / 2) of a head's coordinates."""
        plain = self.rope_base ** -(np.arange(0, self.head_width, 2) / self.head_width)
        return self.rope_scaling(plain) if self.rope_scaling else plain

    def projections(self) -> dict[str, tuple[int, int]]:
        """The outputs and inputs of each of a layer's matrices."""
        queries, keys = self.heads * self.head_width, self.kv_heads * self.head_width
        return {
            "q": (queries, self.width),
            "k": (keys, self.width),
            "v": (keys, self.width),
            "o": (self.width, queries),
            "gate": (self.mlp_width, self.width),
            "up": (self.mlp_width, self.width),
            "down": (self.width, self.mlp_width),
        }

    def layer_shapes(self) -> dict[str, tuple[int, ...]]:
        shapes: dict[str, tuple[int, ...]] = dict(self.projections())
        shapes |= {f"{name}_bias": shapes[name][:1] for name in self.biased}
        shapes |= dict.fromkeys(("attention_norm", "mlp_norm"), (self.width,))
        if self.qk_norm:
            shapes |= dict.fromkeys(("q_norm", "k_norm"), (self.head_width,))
        return shapes

    @property
    def size(self) -> int:
        """The number of weights."""
        layer = sum(math.prod(shape) for shape in self.layer_shapes().values())
        return self.layers * layer + self.width * (1 + self.vocabulary * (1 if self.tied else 2))

    @property
    def tiny(self) -> bool:
        return self.size < _TINY_WEIGHTS
