"""The transformers side of language_model.py, which runs it in an environment of its own."""

import importlib
import json
import sys
from pathlib import Path

import numpy as np

from language_work import Work

torch, transformers, peft = map(importlib.import_module, ("torch", "transformers", "peft"))


def main(name: str, work: Work, folder: Path) -> None:
    torch.set_num_threads(1)
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    tokens = torch.tensor(work.tokens(model.config.vocab_size))

    def decode() -> None:
        cache = transformers.DynamicCache([(layer.keys, layer.values) for layer in prompt.layers])
        cache.batch_repeat_interleave(work.batch)
        extend(cache, work.batch, work.steps)

    def extend(cache: object, batch: int, steps: int) -> None:
        last = tokens[:1, work.prompt - 1 : work.prompt].repeat(batch, 1)
        for _ in range(steps):
            below = model(last, past_key_values=cache).logits[:, 0].softmax(-1).cumsum(-1)
            last = torch.searchsorted(below, torch.rand(batch, 1) * below[:, -1:])

    with torch.inference_mode():
        np.save(folder / "logits.npy", model(tokens[:1]).logits.numpy())
        prompt = model.model(tokens[:1, : work.prompt - 1]).past_key_values
        results = work.rates(prefill=lambda: model.model(tokens), decoding=decode)
        _, heads, _, width = prompt.layers[0].keys.shape
        shape = work.long_batch, heads, work.long_prompt - 1, width
        long = transformers.DynamicCache(
            [torch.full((2, *shape), 0.01).unbind() for _ in prompt.layers]
        )
        results |= work.rates(long_decoding=lambda: extend(long, work.long_batch, work.long_steps))

    targets = [f"{name}_proj" for name in "qkvo"]
    adapted = peft.get_peft_model(model, peft.LoraConfig(r=work.rank, target_modules=targets))
    optimiser = torch.optim.AdamW(p for p in adapted.parameters() if p.requires_grad)

    def train() -> None:
        for _ in range(work.updates):
            logits = adapted(tokens, logits_to_keep=work.trained + 1, use_cache=False).logits
            wanted = tokens[:, -work.trained :].flatten()
            torch.nn.functional.cross_entropy(logits[:, :-1].flatten(0, 1), wanted).backward()
            optimiser.step()
            optimiser.zero_grad()

    results |= work.rates(training=train)
    versions = {module.__name__: module.__version__ for module in (torch, transformers, peft)}
    (folder / "results.json").write_text(json.dumps(results | {"versions": versions}))


if __name__ == "__main__":
    main(sys.argv[1], Work(repeats=int(sys.argv[2])), Path(sys.argv[3]))
