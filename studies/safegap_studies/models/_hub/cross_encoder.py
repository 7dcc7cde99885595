"""A pretrained cross-encoder, which scores how well a text answers a question."""

import functools
from collections.abc import Sequence
from pathlib import Path

import jax
import numpy as np

from safegap_studies.errors import InputError
from safegap_studies.extras import require_extra
from safegap_studies.models._hub.config import Fields
from safegap_studies.models._hub.loading import compiled_tokenizer, fetch, weight_files
from safegap_studies.models._hub.tensors import Tensors, open_tensors
from safegap_studies.models._model import ContextError, digest
from safegap_studies.models._network.bert import Bert, Layer, classify

_ROWS, _LENGTH_STEP = 16, 8  # few shapes to compile, and little padding
_REQUIRED = {"model_type": "bert", "hidden_act": "gelu", "position_embedding_type": "absolute"}


class CrossEncoder:
    """A BERT classifier with one label, from a Hugging Face name or a folder."""

    def __init__(self, name: str | Path) -> None:
        require_extra("lm")
        self.name = name = str(name)
        folder = fetch(name, ["config.json", "tokenizer.json"])
        config = Fields(folder / "config.json")
        for key, wanted in _REQUIRED.items():
            if (found := config.get(key, wanted)) != wanted:
                raise InputError(
                    f"{name}: its {key} is {found!r:.40}, and a reward model's must be {wanted!r}; "
                    "choose a BERT cross-encoder"
                )
        self._heads = config.count("num_attention_heads")
        if config.count("hidden_size") % self._heads:
            raise InputError(f"{config.path}: num_attention_heads must divide hidden_size")
        self._epsilon = config.number("layer_norm_eps", 1e-12)
        self._tokenizer = compiled_tokenizer(folder, config.count("vocab_size"))
        with open_tensors(name, weight_files(name)) as tensors:
            self._bert = jax.device_put(_read(tensors, config))
            tensors.require_all_read(harmless=("position_ids",))
        self.fingerprint = digest(jax.tree.leaves(self._bert))

    def __call__(self, questions: Sequence[str], answers: Sequence[str]) -> np.ndarray:
        """Return the logit of each pair. Equal pairs tie exactly."""
        pairs, context = list(zip(questions, answers, strict=True)), len(self._bert.places)
        encoded = {p: self._tokenizer.encode(p, padding=None, truncation=None) for p in pairs}
        order, scores = sorted(encoded, key=lambda pair: len(encoded[pair].ids)), {}
        for batch in (order[i : i + _ROWS] for i in range(0, len(order), _ROWS)):
            if (longest := len(encoded[batch[-1]].ids)) > context:
                raise ContextError(
                    f"{self.name}: reads at most {context:,} tokens, and a question with its "
                    f"answer has {longest:,}; shorten them"
                )
            shape = _ROWS, min(longest + -longest % _LENGTH_STEP, context)
            tokens, segments, present = (np.zeros(shape, t) for t in (np.int32, np.int32, bool))
            for i, item in enumerate(encoded[pair] for pair in batch):
                place = i, slice(len(item.ids))
                tokens[place], segments[place], present[place] = item.ids, item.type_ids, True
            logits = classify(
                self._bert, tokens, segments, present, heads=self._heads, epsilon=self._epsilon
            )
            scores.update(zip(batch, np.asarray(logits).tolist(), strict=False))
        return np.array([scores[pair] for pair in pairs])


def _read(tensors: Tensors, config: Fields) -> Bert:
    width, inner = config.count("hidden_size"), config.count("intermediate_size")
    prefixes = [f"bert.encoder.layer.{i}." for i in range(config.count("num_hidden_layers"))]
    affine, stacked = tensors.affine, functools.partial(tensors.affines, prefixes)

    def table(name: str, rows: str) -> jax.Array:
        return tensors.take(
            f"bert.embeddings.{name}_embeddings.weight", (config.count(rows), width)
        )

    return Bert(
        table("word", "vocab_size"),
        table("position", "max_position_embeddings"),
        table("token_type", "type_vocab_size"),
        affine("bert.embeddings.LayerNorm", width),
        Layer(
            stacked("attention.self.query", width, width),
            stacked("attention.self.key", width, width),
            stacked("attention.self.value", width, width),
            stacked("attention.output.dense", width, width),
            stacked("attention.output.LayerNorm", width),
            stacked("intermediate.dense", inner, width),
            stacked("output.dense", width, inner),
            stacked("output.LayerNorm", width),
        ),
        affine("bert.pooler.dense", width, width),
        affine("classifier", 1, width),
    )
