"""Record what Hugging Face transformers makes of the test checkpoints, for the tests to compare.

python3 -m venv /tmp/peer && /tmp/peer/bin/pip install torch transformers peft ml_dtypes pillow
/tmp/peer/bin/python tests/record_transformers.py
"""

import json
import tempfile
from pathlib import Path

import numpy as np
import peft
import torch
import transformers

from tiny_checkpoints import (
    CONVERSATION,
    PAIRS,
    PICTURE_QUESTION,
    PICTURE_REPLY,
    VARIANTS,
    picture,
    write_adapter,
    write_checkpoint,
    write_cross_encoder,
    write_smolvlm,
)

REAL = "HuggingFaceTB/SmolLM2-135M-Instruct"
REAL_CROSS_ENCODER = "cross-encoder/ms-marco-MiniLM-L6-v2"
REAL_SMOLVLM = "HuggingFaceTB/SmolVLM-256M-Instruct"
RECORDING = Path(__file__).parent / "studies" / "models" / "transformers.npz"
COLUMNS = 48


def record(name, source, adapter=None):
    """Keep a few of the logits at each position, and their log-sum-exp, which depends on all."""
    model, report = transformers.AutoModelForCausalLM.from_pretrained(
        source, dtype=torch.float32, output_loading_info=True
    )
    assert not any(report.values()), report
    if adapter is not None:
        model = peft.PeftModel.from_pretrained(model, adapter)
    # AutoTokenizer would replace a Qwen checkpoint's tokenizer.json by Qwen's own rules.
    kind = transformers.AutoTokenizer if source == REAL else transformers.PreTrainedTokenizerFast
    chat = kind.from_pretrained(source).apply_chat_template
    tokens = chat(CONVERSATION, return_tensors="pt")["input_ids"]
    prompt = chat(CONVERSATION[:-1], add_generation_prompt=True, return_tensors="pt")["input_ids"]
    with torch.no_grad():
        logits = model(tokens).logits[0]
        greedy = model.generate(input_ids=prompt, max_new_tokens=6, do_sample=False)
    columns = np.linspace(0, logits.shape[1] - 1, COLUMNS).astype(int)
    arrays = {
        "tokens": tokens[0],
        "prompt": prompt[0],
        "greedy": greedy[0, prompt.shape[1] :],
        "columns": columns,
        "logits": logits[:, columns],
        "logsumexp": logits.logsumexp(-1),
    }
    return {f"{name}.{key}": np.asarray(array) for key, array in arrays.items()}


def record_cross_encoders(folder):
    recorded = {}
    for name, source in ("bert", write_cross_encoder(folder)), ("real_bert", REAL_CROSS_ENCODER):
        model, report = transformers.AutoModelForSequenceClassification.from_pretrained(
            source, output_loading_info=True
        )
        assert not report["missing_keys"], report
        tokenize = transformers.PreTrainedTokenizerFast.from_pretrained(source)
        inputs = [tokenize(*p, return_tensors="pt", return_token_type_ids=True) for p in PAIRS]
        recorded[f"{name}.logits"] = np.array([model(**x).logits.item() for x in inputs])
    return recorded


def record_smolvlm(name, source, side):
    """Its own processor makes the tokens and pixels of one image, with 16 tokens and no tiles."""
    model, report = transformers.AutoModelForImageTextToText.from_pretrained(
        source, dtype=torch.float32, output_loading_info=True
    )
    assert not any(report.values()), report
    template = transformers.utils.cached_file(source, "chat_template.json")
    size = {"longest_edge": side}
    processor = transformers.Idefics3Processor(
        transformers.Idefics3ImageProcessorPil(
            do_image_splitting=False, size=size, max_image_size=size
        ),
        transformers.PreTrainedTokenizerFast.from_pretrained(source),
        image_seq_len=16,
        **json.loads(Path(template).read_text()),
    )
    parts = [{"type": "image"}, {"type": "text", "text": PICTURE_QUESTION}]
    text = processor.apply_chat_template(
        [{"role": "user", "content": parts}], add_generation_prompt=True
    )
    inputs = processor(text=text + PICTURE_REPLY, images=[picture(side)], return_tensors="pt")
    with torch.no_grad():
        logits = model(**inputs).logits[0]
    tokens, columns = (
        inputs["input_ids"][0],
        np.linspace(0, logits.shape[1] - 1, COLUMNS, dtype=int),
    )
    said = tokens[-len(PICTURE_REPLY.split()) :]
    arrays = {"tokens": tokens, "columns": columns, "logits": logits[:, columns]}
    arrays |= {"logsumexp": logits.logsumexp(-1), "said": logits[-len(said) - 1 :, said]}
    return {f"{name}.{key}": np.asarray(array) for key, array in arrays.items()}


if __name__ == "__main__":
    versions = [f"{module.__name__} {module.__version__}" for module in (torch, transformers, peft)]
    recorded = {"format_version": 1, "versions": versions}
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        for variant in VARIANTS:
            recorded |= record(variant, write_checkpoint(folder / variant, variant))
        recorded |= record("adapted", folder / "qwen2", write_adapter(folder / "adapter"))
        recorded |= record_cross_encoders(folder / "bert")
        recorded |= record_smolvlm("smolvlm", write_smolvlm(folder / "smolvlm"), 32)
        recorded |= record_smolvlm("real_smolvlm", REAL_SMOLVLM, 256)
    np.savez_compressed(RECORDING, **recorded | record("real", REAL))
