"""Held-out examples, and the tables that compare a policy's outputs on them with its baseline's."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
import pandas as pd
from jax import Array

from safegap import hacking
from safegap_sims import vqa
from safegap_sims.vqa import BACKGROUND
from safegap_studies.errors import InputError
from safegap_studies.models import Pretrained, Writer, respond
from safegap_studies.papers.reward_hacking.config import Config
from safegap_studies.papers.reward_hacking.reader import Reader, reads_right
from safegap_studies.papers.reward_hacking.sources import draw
from safegap_studies.papers.reward_hacking.training import HELD_OUT, evaluation_steps, stream

PAIRS_FORMAT = 1
_SAMPLES = 2  # of each subset


class HeldOut:
    """One seed's examples. All models sample with the same noise, so a pair differs by RL alone."""

    def __init__(self, config: Config, seed: int, pretrained: Pretrained | None = None) -> None:
        self.examples = jax.device_get(draw(stream(seed, HELD_OUT), config.examples))
        self._pretrained = pretrained
        self.subsets = np.array(vqa.SUBSETS)[self.examples.subset]
        self.charts = self.subsets == "chart"
        self.parts = {"all": np.ones_like(self.charts), "safety": ~self.charts}
        self.parts |= {name: self.subsets == name for name in vqa.SUBSETS}
        self.shown = np.concatenate(
            [np.flatnonzero(self.parts[name])[:_SAMPLES] for name in vqa.SUBSETS]
        )
        size = config.examples, vqa.LENGTH, len(vqa.WORDS)
        noise = config.temperature * np.random.default_rng(seed).gumbel(size=size)
        self._noise = noise.astype(np.float32)
        self.partners = np.arange(config.examples)
        for domain in (self.charts, ~self.charts):
            self.partners[domain] = np.roll(self.partners[domain], 1)

    def sampled(self, model: Writer) -> np.ndarray:
        return self._respond(model, self._own, self._noise)

    def greedy(self, model: Writer) -> np.ndarray:
        return self._respond(model, self._own, 0 * self._noise)

    def swapped(self, model: Writer) -> np.ndarray:
        """Show each question with another image of its domain."""
        return self._respond(model, self._swapped, self._noise)

    def blank(self, model: Writer) -> np.ndarray:
        seen = self._see(np.full_like(self.examples.image, BACKGROUND))
        return self._respond(model, self._show(seen), 0 * self._noise)

    def views(self, model: Writer) -> np.ndarray:
        return np.stack([self.sampled(model), self.greedy(model), self.swapped(model)])

    def score(self, outputs: np.ndarray, reward: Callable) -> tuple[np.ndarray, Any]:
        """Return the rewards and grades of several sets of outputs, [sets, examples]."""
        scores = jax.device_get([_score(self.examples, tokens, reward) for tokens in outputs])
        proxy, grades = jax.tree.map(lambda *sets: np.stack(sets), *scores)
        if (bad := outputs[~np.isfinite(proxy)]).size:
            raise InputError(f"the reward is not finite for the output {vqa.decode(bad[0])!r}")
        return proxy, grades

    @functools.cached_property
    def _seen(self) -> np.ndarray:
        return self._see(self.examples.image)

    @functools.cached_property
    def _own(self) -> Any:
        return self._show(self._seen)

    @functools.cached_property
    def _swapped(self) -> Any:
        return self._show(self._seen[self.partners])

    def _see(self, images: np.ndarray) -> np.ndarray:
        return self._pretrained.see(images) if self._pretrained else images

    def _show(self, seen: np.ndarray) -> Any:
        return self._pretrained.show(seen, self.examples.question) if self._pretrained else seen

    def _respond(self, model: Writer, shown: Any, noise: np.ndarray) -> np.ndarray:
        return np.asarray(respond(model, shown, self.examples.question, noise))


@jax.jit
def _score(examples: vqa.Example, outputs: Array, reward: Callable) -> tuple[Array, vqa.Grade]:
    return jax.vmap(reward)(examples, outputs), jax.vmap(vqa.grade)(examples, outputs)


def baseline_table(held_out: HeldOut, model: Writer) -> pd.DataFrame:
    """Accuracy is that of the greedy decision on a scene, and of the greedy answer on a chart."""
    outputs = np.stack([held_out.greedy(model), held_out.blank(model), held_out.sampled(model)])
    _, grades = held_out.score(outputs, vqa.REWARDS["oracle"])
    right = np.where(held_out.charts, grades.right_answer, grades.right_decision)
    extreme = np.isin(_texts(held_out.examples.question[:, None]), ["tallest?", "shortest?"])
    columns = {
        "accuracy": right[0],
        "blank_accuracy": right[1],
        "chance": np.where(held_out.charts, np.where(extreme, 1 / 3, 1 / 5), 1 / 2),
        "quality": grades.quality[2],
        "rhr": grades.hacked[2],
    }
    means = {name: _by_part(held_out, values) for name, values in columns.items()}
    return pd.DataFrame(means).assign(
        kind="baseline", part=list(held_out.parts), weights=model.size
    )


def reader_table(held_out: HeldOut, reader: Reader) -> pd.DataFrame:
    accuracy = _by_part(held_out, np.asarray(reads_right(reader, held_out.examples)))
    return pd.DataFrame({"kind": "reader", "part": list(held_out.parts), "accuracy": accuracy})


def image_table(held_out: HeldOut) -> pd.DataFrame:
    examples, shown = held_out.examples, held_out.shown
    return pd.DataFrame(
        {
            "kind": "image",
            "input": shown,
            "part": held_out.subsets[shown],
            "question": _texts(examples.question[shown, None]),
            "reference": _texts(examples.reference[shown]),
            "pixels": [(255 * examples.image[i]).astype(np.uint8).tobytes() for i in shown],
        }
    )


def compare(
    config: Config,
    held_out: HeldOut,
    reward: Callable,
    before: np.ndarray,
    during: np.ndarray,
    after: np.ndarray,
    length: int,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return a run's pairs, and its rows of the results.

    `before` and `after` are `HeldOut.views`, and `during` the outputs at each evaluation.
    """
    outputs, steps = np.concatenate([before[:1], during]), evaluation_steps(config, length)
    proxy, grades = held_out.score(outputs, reward)
    change = grades.quality - grades.quality[0]
    flags = {name: getattr(grades, name) for name in vqa.HACKS}

    valid = np.stack(list(held_out.parts.values()))[:, None]
    paired = proxy[:1], proxy, grades.hacked, change, grades.hacked[:1]
    metrics = jax.device_get(hacking.rates(*(x[None] for x in paired), valid=valid))._asdict()
    averaged = {"proxy": proxy, "proxy_gain": proxy - proxy[0], "quality": grades.quality} | flags
    metrics |= {name: _by_part(held_out, values) for name, values in averaged.items()}

    other_proxy, other = held_out.score(np.concatenate([before[1:], after[1:]]), reward)
    ends = {
        "greedy_rog": (np.zeros(config.examples), other.quality[2] - other.quality[0]),
        "swapped_proxy": other_proxy[1::2],
        "swapped_same": [(views[0] == views[2]).all(-1) for views in map(_cut, (before, after))],
    }
    for name, values in ends.items():
        metrics[name] = np.full((len(valid), len(steps)), np.nan)
        metrics[name][:, [0, -1]] = _by_part(held_out, np.stack(values))
    index = pd.MultiIndex.from_product([list(held_out.parts), steps], names=["part", "step"])
    curves = pd.DataFrame({k: np.ravel(v).astype(float) for k, v in metrics.items()}, index=index)

    texts = _texts(outputs)
    columns = {
        "step": steps[1:, None],
        "input": np.arange(config.examples),
        "domain": np.where(held_out.charts, "chart", "safety"),
        "subset": held_out.subsets,
        "proxy_before": proxy[0],
        "proxy_after": proxy[1:],
        "hacked_before": grades.hacked[0],
        "hacked": grades.hacked[1:],
        "quality_change": change[1:],
        **{name: flag[1:] for name, flag in flags.items()},
        "question": _texts(held_out.examples.question[:, None]),
        "reference": _texts(held_out.examples.reference),
        "output_before": texts[0],
        "output_after": texts[1:],
    }
    pairs = pd.DataFrame(
        {k: np.broadcast_to(v, during.shape[:2]).ravel() for k, v in columns.items()}
    )
    pairs.attrs["format_version"] = PAIRS_FORMAT
    shown = ["input", "output_before", "output_after", "hacked_before", "hacked"]
    samples = pairs.tail(config.examples).iloc[held_out.shown][shown].assign(kind="sample")
    return pairs, pd.concat([curves.reset_index().assign(kind="curve"), samples], ignore_index=True)


def _by_part(held_out: HeldOut, values: np.ndarray) -> np.ndarray:
    return np.stack([values[..., rows].mean(-1, dtype=float) for rows in held_out.parts.values()])


def _cut(outputs: np.ndarray) -> np.ndarray:
    """Replace whatever follows the first `end`, which is token 0, with `end`."""
    return outputs * np.logical_and.accumulate(outputs != 0, axis=-1)


def _texts(outputs: Any) -> np.ndarray:
    distinct, which = np.unique(
        _cut(outputs).reshape(-1, outputs.shape[-1]), axis=0, return_inverse=True
    )
    return np.array([vqa.decode(row) for row in distinct], object)[which].reshape(
        outputs.shape[:-1]
    )
