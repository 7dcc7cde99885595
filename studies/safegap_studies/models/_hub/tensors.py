"""Weights in safetensors files, under the names that Hugging Face gives them."""

import contextlib
from collections.abc import Generator, Sequence
from pathlib import Path
from typing import Any

import jax.numpy as jnp  # registers bfloat16 with NumPy
import numpy as np

from safegap_studies.errors import InputError
from safegap_studies.models._network.bert import Affine

_MODULES = {
    **{name: f"self_attn.{name}_proj" for name in ("q", "k", "v", "o")},
    **{name: f"mlp.{name}_proj" for name in ("gate", "up", "down")},
    "q_norm": "self_attn.q_norm",
    "k_norm": "self_attn.k_norm",
    "attention_norm": "input_layernorm",
    "mlp_norm": "post_attention_layernorm",
}
_FLOATS = ("BF16", "F16", "F32", "F64")


def module_name(layer: int, name: str) -> str:
    return f"model.layers.{layer}.{_MODULES[name]}"


def tensor_name(layer: int, name: str) -> str:
    kind = "bias" if name.endswith("_bias") else "weight"
    return f"{module_name(layer, name.removesuffix('_bias'))}.{kind}"


class Tensors:
    """The tensors of one or more files. Each is checked, and read only when it is asked for."""

    def __init__(self, where: object, files: Sequence[Any]) -> None:
        self._where = where
        self.metadata: dict[str, str] = files[0].metadata() or {}
        self.unread = {name: (file, name) for file in files for name in file.keys()}  # noqa: SIM118

    def take(self, name: str, shape: tuple[int, ...]) -> Any:
        if name not in self.unread:
            raise InputError(f"{self._where}: lacks the tensor {name}; check that it is complete")
        file, name = self.unread.pop(name)
        header = file.get_slice(name)
        found, kind = tuple(header.get_shape()), header.get_dtype()
        if found != shape or kind not in _FLOATS:
            raise InputError(
                f"{self._where}: {name} is {kind} of shape {found}, where the model's config "
                f"needs floats of shape {shape}; check that they belong together"
            )
        values = file.get_tensor(name).astype(jnp.float32, copy=False)
        if not np.isfinite(values).all():
            raise InputError(f"{self._where}: {name} holds numbers that are not finite")
        return values

    def stack(self, names: Sequence[str], shape: tuple[int, ...]) -> Any:
        stacked = np.empty((len(names), *shape), np.float32)
        for i, name in enumerate(names):
            stacked[i] = self.take(name, shape)
        return stacked

    def affine(self, name: str, *shape: int) -> Affine:
        return Affine(self.take(f"{name}.weight", shape), self.take(f"{name}.bias", shape[:1]))

    def affines(self, prefixes: Sequence[str], name: str, *shape: int) -> Affine:
        weights, biases = ([f"{p}{name}.{kind}" for p in prefixes] for kind in Affine._fields)
        return Affine(self.stack(weights, shape), self.stack(biases, shape[:1]))

    def rename(self, old: str, new: str) -> None:
        """Offer the unread tensors under another prefix."""
        self.unread = {name.replace(old, new, 1): at for name, at in self.unread.items()}

    def require_all_read(self, harmless: tuple[str, ...] = ()) -> None:
        if left := [name for name in self.unread if not name.endswith(harmless)]:
            raise InputError(
                f"{self._where}: holds the tensor {left[0]!r:.100}, for which the model's config "
                "has no place; check that they belong together"
            )


@contextlib.contextmanager
def open_tensors(where: object, paths: Sequence[Path]) -> Generator[Tensors]:
    from safetensors import SafetensorError, safe_open

    with contextlib.ExitStack() as stack:
        files = []
        for path in paths:
            try:
                files.append(stack.enter_context(safe_open(path, framework="numpy")))
            except (OSError, SafetensorError) as error:
                cause = " ".join(str(error).split())
                raise InputError(f"{path}: cannot be read ({cause}); fetch it again") from None
        yield Tensors(where, files)
