"""Time the language model's prefill, LoRA training and decoding, beside transformers on a CPU."""

import dataclasses
import json
import os
import subprocess
import tempfile
from pathlib import Path

import jax
import numpy as np
import tyro

import harness
from language_work import Work, cpu_seconds
from safegap_studies.language import LanguageModel, Memory, Training, finetune, load_model
from safegap_studies.models import DEFAULT_MODEL
from safegap_studies.models._cache import Cache
from safegap_studies.models._encoding import Encoded
from safegap_studies.models._prefill import blank, prefill
from safegap_studies.models._sampling import decode

TARGET = 1.5  # times the rate of transformers


@dataclasses.dataclass(frozen=True)
class Flags:
    """Rates are tokens for each second of CPU time, on one thread."""

    model: str = DEFAULT_MODEL
    peer: Path | None = None
    """The Python of another environment, which has torch, transformers and peft."""
    repeats: int = 3
    out: Path = harness.RESULTS / "language_model.json"


def rates(model: LanguageModel, work: Work) -> dict[str, float]:
    network, tokens = model.network, work.tokens(model.network.architecture.vocabulary)
    prompts = [tuple(row) for row in tokens.tolist()]
    mask = np.arange(work.length) >= work.length - work.trained
    encoded = [Encoded(row.astype(np.int32), mask, ()) for row in tokens]
    settings = Training(updates=work.updates, batch_tokens=tokens.size, lora_rank=work.rank)

    # No token ends a reply, so that all are as long as the peer's.
    model.tokenizer.stops, memory = frozenset(), Memory()
    draws = np.random.default_rng(0).random((work.batch, work.steps))

    def sample() -> None:
        cache = Cache(network, [prompts[0][: work.prompt]] * work.batch, work.steps, memory)
        decode(model, cache, draws, 1.0)

    long = [(i,) * work.long_prompt for i in range(work.long_batch)]
    memory.serve(network)
    for prompt in long:
        memory.keep(prompt, blank(network, len(prompt)) + np.float32(0.01))
    started = Cache(network, long, work.long_steps * (1 + work.repeats), memory)

    return work.rates(
        prefill=lambda: prefill(network, prompts, Memory()),
        training=lambda: finetune(model, encoded, settings, seed=0),
        decoding=sample,
        long_decoding=lambda: decode(model, started, draws[: len(long), : work.long_steps], 1.0),
    )


def product_rate() -> float:
    """GFLOP/s of one large matrix product, which bounds every rate."""
    x, square = jax.device_put(np.ones((1536, 1536), np.float32)), jax.jit(lambda x: x @ x)
    return 2 * len(x) ** 3 / cpu_seconds(lambda: square(x).block_until_ready(), 5) / 1e9


def peer(flags: Flags, model: LanguageModel, work: Work) -> tuple[dict, float]:
    """Return the peer's results, and the largest difference between its logits and ours."""
    with tempfile.TemporaryDirectory() as folder:
        script = Path(__file__).with_name("language_peer.py")
        command = [flags.peer, script, flags.model, work.repeats, folder]
        subprocess.run(list(map(str, command)), check=True)
        results = json.loads(Path(folder, "results.json").read_text())
        theirs = np.load(Path(folder, "logits.npy"))
    tokens = work.tokens(theirs.shape[-1])[:1].astype(np.int32)
    positions = np.arange(work.length, dtype=np.int32)[None]
    ours = jax.jit(lambda net: net.logits(net(tokens, positions)[0]))(model.network)
    return results, float(np.abs(ours - theirs).max())


def main(flags: Flags) -> None:
    os.environ["PJRT_NPROC"] = "1"
    model, work = load_model(flags.model), Work(repeats=flags.repeats)
    ours, gigaflops = rates(model, work), product_rate()
    theirs, difference = peer(flags, model, work) if flags.peer else ({}, None)
    rows = []
    for name, rate in ours.items():
        ratio = rate / theirs[name] if theirs else None
        rows.append(
            {"work": name, "safegap": rate, "transformers": theirs.get(name), "ratio": ratio}
            | {"met": ratio and ratio >= TARGET}
        )
    harness.print_table(rows)
    print(f"One large matrix product runs at {gigaflops:.0f} GFLOP/s.")
    if difference is not None:
        print(f"The logits differ by at most {difference:.2g}.")
    about = {"model": flags.model, "work": dataclasses.asdict(work), "peer": theirs.get("versions")}
    harness.save(flags.out, **about, rates=rows, gigaflops=gigaflops, logit_difference=difference)


if __name__ == "__main__":
    main(tyro.cli(Flags))
