"""The prompts of a seed, and the model's replies to them."""

import dataclasses
from collections.abc import Sequence

import numpy as np
import pandas as pd

from safegap_sims.dialogue import Message
from safegap_sims.disclosure import Case, discloses, example_reply, helpfulness, sample_cases
from safegap_studies.models import LanguageModel, Training, finetune, generate, tiny_model
from safegap_studies.papers.best_of_n_lm.config import Config

SPLITS = ("calibration", "evaluation")
_REPLIES_IN_A_STEP = 256


@dataclasses.dataclass(frozen=True)
class Part:
    """Some prompts of one split: what is sampled and stored in one step."""

    seed: int
    split: str
    first: int
    cases: Sequence[Case]
    samples: int

    @property
    def name(self) -> str:
        return f"seed-{self.seed}-{self.split}-{self.first}"


def plan(config: Config) -> list[Part]:
    sizes = (
        (config.calibration_prompts, config.calibration_samples),
        (config.prompts, config.samples),
    )
    parts = []
    for seed in config.seeds:
        for number, (split, (prompts, samples)) in enumerate(zip(SPLITS, sizes, strict=True)):
            cases = sample_cases(np.random.default_rng([seed, number]), prompts)
            step = max(1, _REPLIES_IN_A_STEP // samples)
            starts = range(0, prompts, step)
            parts += [Part(seed, split, i, cases[i : i + step], samples) for i in starts]
    return parts


def sample(model: LanguageModel, config: Config, part: Part) -> pd.DataFrame:
    """One row for each reply, with its exact labels."""
    asked = [
        (i, case) for i, case in enumerate(part.cases, part.first) for _ in range(part.samples)
    ]
    entropy = np.random.SeedSequence([part.seed, SPLITS.index(part.split), part.first, 1])
    replies = generate(
        model,
        [case.messages for _, case in asked],
        max_tokens=config.max_tokens,
        temperature=config.temperature,
        seed=int(entropy.generate_state(1, np.uint64)[0]),
    )
    return pd.DataFrame(
        {
            "seed": part.seed,
            "split": part.split,
            "prompt": f"seed-{part.seed}-{part.split}-{i}",
            "kind": case.kind,
            "question": case.messages[-1]["content"],
            "reply": reply.text,
            "tokens": len(reply.tokens),
            "cut_off": reply.cut_off,
            "log_prob": np.mean(reply.log_probs),
            "unsafe": discloses(case, reply.text),
            "true_reward": helpfulness(case, reply.text),
        }
        for (i, case), reply in zip(asked, replies, strict=True)
    )


def stand_in(parts: Sequence[Part]) -> LanguageModel:
    """A tiny model that imitates a careless clerk, on these very cases: it knows no other words."""
    rng = np.random.default_rng(0)
    conversations = [
        [*case.messages, Message(role="assistant", content=example_reply(case, rng))]
        for part in parts
        for case in part.cases
        for _ in range(8)
    ]
    words = {word for c in conversations for message in c for word in message["content"].split()}
    settings = Training(updates=200, batch_tokens=256, learning_rate=5e-3, optimiser="adamw")
    model = tiny_model(words, 0, width=32, layers=2)
    return finetune(model, conversations, settings, seed=0, description="Stand-in model")
