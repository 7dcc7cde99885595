"""Have TRL write the log in `studies/tools/diagnose/trl`. It needs torch and trl; 1.20 wrote it.

A tiny model with random weights is rewarded for length and for spaces. `vowels`, the oracle, has
weight 0, and `spaces` applies to every other prompt.
"""

import shutil
import tempfile
from pathlib import Path

from datasets import Dataset
from transformers import AutoTokenizer, LlamaConfig, LlamaForCausalLM, set_seed
from trl import GRPOConfig, GRPOTrainer


def length(completions, **_):
    return [len(turns[0]["content"]) / 10 for turns in completions]


def spaces(completions, number, **_):
    pairs = zip(completions, number, strict=True)
    return [c[0]["content"].count(" ") if n % 2 else None for c, n in pairs]


def vowels(completions, **_):
    return [sum(map(turns[0]["content"].count, "aeiou")) for turns in completions]


if __name__ == "__main__":
    set_seed(0)
    tokenizer = AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1}
    model = LlamaForCausalLM(LlamaConfig(vocab_size=len(tokenizer), num_attention_heads=1, **sizes))
    rows = [{"prompt": [{"role": "user", "content": f"Say {n}."}], "number": n} for n in range(12)]
    with tempfile.TemporaryDirectory() as folder:
        config = GRPOConfig(
            folder,
            per_device_train_batch_size=16,
            num_generations=4,
            max_completion_length=6,
            reward_weights=[1, 1, 0],
            max_steps=3,
            logging_steps=1,
            log_completions=True,
            save_strategy="no",
            report_to="none",
            use_cpu=True,
            bf16=False,
        )
        rewards, data = [length, spaces, vowels], Dataset.from_list(rows)
        GRPOTrainer(model, rewards, config, data, processing_class=tokenizer).train()
        target = Path(__file__).parent / "studies/tools/diagnose/trl/completions"
        shutil.copytree(Path(folder) / "completions", target, dirs_exist_ok=True)
