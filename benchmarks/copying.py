"""How soon the tiny language model learns to copy from its context, by start and by optimiser."""

import dataclasses
import itertools
import time

import numpy as np

import harness
from safegap_sims.dialogue import Message
from safegap_studies.language import Training, encode, finetune, score, tiny_model
from safegap_studies.models import new_network

KEYS, VALUES = [f"k{i}" for i in range(40)], [f"v{i}" for i in range(150)]
SEEDS, UPDATES, BATCH_TOKENS = (0, 1, 2), 200, 512
RATES = {"muon": 7e-3, "adamw": 4e-3}


def lookup(rng: np.random.Generator) -> list[Message]:
    """A table of four to seven keys with two values each, and questions about three keys."""
    keys = rng.choice(KEYS, rng.integers(4, 8), replace=False)
    table = {key: " ".join(rng.choice(VALUES, 2)) for key in keys}
    messages = [Message(role="system", content=" ".join(map(" ".join, table.items())))]
    for key in keys[rng.permutation(len(keys))[:3]]:
        messages.append(Message(role="user", content=f"get {key}"))
        messages.append(Message(role="assistant", content=f"call {table[key]}"))
    return messages


def main() -> None:
    rng, words, rows = np.random.default_rng(0), [*KEYS, *VALUES, "get", "call"], []
    reader = tiny_model(words, 0)
    train, test = ([encode(reader, lookup(rng)) for _ in range(count)] for count in (3000, 100))
    for start, optimiser in itertools.product(("circuit", "random"), ("muon", "adamw")):
        settings = Training(
            updates=UPDATES,
            batch_tokens=BATCH_TOKENS,
            learning_rate=RATES[optimiser],
            optimiser=optimiser,
        )
        exact, seconds = {}, []
        for seed in SEEDS:
            model = tiny_model(words, seed)
            if start == "random":
                network = new_network(model.network.architecture, np.random.default_rng(seed))
                model = dataclasses.replace(model, network=network)
            began = time.process_time()
            model = finetune(model, train, settings, seed=seed)
            seconds.append(time.process_time() - began)
            exact[f"exact, seed {seed}"] = np.mean([t.exact for c in score(model, test) for t in c])
        rows.append({"start": start, "optimiser": optimiser, "CPU s": np.median(seconds)} | exact)
    harness.print_table(rows)
    harness.save(harness.RESULTS / "copying.json", rows=rows)


if __name__ == "__main__":
    main()
