"""Logits, tokens and greedy replies, against a recording that record_transformers.py made."""

from pathlib import Path

import jax
import numpy as np
import pytest
from scipy.special import logsumexp

from safegap_sims import vqa
from safegap_studies.errors import InputError
from safegap_studies.language import Training, encode, finetune, generate, load_model, score
from safegap_studies.models import CrossEncoder, Pretrained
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


@pytest.fixture(scope="module")
def recording():
    with np.load(Path(__file__).with_name("transformers.npz")) as arrays:
        return dict(arrays)


@pytest.fixture(scope="module")
def real():
    return load_model()


@jax.jit
def forward(network, tokens, adapter):
    positions = np.arange(len(tokens), dtype=np.int32)
    return network.logits(network(tokens[None], positions[None], adapter=adapter)[0])[0]


def compare(model, recording, name, *, merged=True):
    tokens = encode(model, CONVERSATION).tokens
    assert tokens.tolist() == recording[f"{name}.tokens"].tolist()
    assert model.tokenizer.prompt(CONVERSATION[:-1]) == recording[f"{name}.prompt"].tolist()
    network, adapter = (model.merged, None) if merged else (model.network, model.adapter)
    assert_logits(forward(network, tokens, adapter), recording, name)


def assert_logits(logits, recording, name):
    logits = np.asarray(logits)
    assert logits.dtype == np.float32
    assert (
        np.abs(logits[:, recording[f"{name}.columns"]] - recording[f"{name}.logits"]).max() < 1e-3
    )
    assert np.abs(logsumexp(logits, axis=1) - recording[f"{name}.logsumexp"]).max() < 1e-3


@pytest.mark.parametrize("variant", VARIANTS)
def test_logits_of_each_variant(variant, recording, tmp_path):
    compare(load_model(write_checkpoint(tmp_path, variant)), recording, variant)


@pytest.mark.parametrize("merged", [True, False])
def test_logits_with_a_peft_adapter(merged, recording, tmp_path):
    assert np.abs(recording["adapted.logits"] - recording["qwen2.logits"]).max() > 1
    model = load_model(write_checkpoint(tmp_path, "qwen2"), adapter=write_adapter(tmp_path / "a"))
    compare(model, recording, "adapted", merged=merged)


@pytest.mark.parametrize("name", ["bert", pytest.param("real_bert", marks=pytest.mark.checkpoint)])
def test_logits_of_a_cross_encoder(name, recording, tmp_path):
    real = "cross-encoder/ms-marco-MiniLM-L6-v2"
    model = CrossEncoder(write_cross_encoder(tmp_path) if name == "bert" else real)
    expected = recording[f"{name}.logits"]
    assert np.ptp(expected) > 0.05
    np.testing.assert_allclose(
        model(*zip(*PAIRS * 2, strict=True)), np.tile(expected, 2), atol=1e-4
    )
    with pytest.raises(InputError, match="reads at most"):
        model(["?" * 600], ["no"])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model_type": "llama"}, "choose a BERT cross-encoder"),
        ({"hidden_act": "relu"}, "hidden_act is 'relu'"),
        ({"num_attention_heads": 5}, "must divide"),
        ({"num_hidden_layers": 1}, "has no place"),
    ],
)
def test_a_cross_encoder_that_would_score_wrongly_is_refused(changes, message, tmp_path):
    with pytest.raises(InputError, match=message):
        CrossEncoder(write_cross_encoder(tmp_path, **changes))


@pytest.mark.parametrize(
    "name", ["smolvlm", pytest.param("real_smolvlm", marks=pytest.mark.checkpoint)]
)
def test_logits_of_a_vision_language_model_whole_and_from_its_cache(name, recording, tmp_path):
    real = "HuggingFaceTB/SmolVLM-256M-Instruct"
    pretrained = Pretrained(write_smolvlm(tmp_path) if name == "smolvlm" else real)
    model = pretrained.model
    features = pretrained.see(np.float32(picture(4 * model.eye.cell)[None] / 255))
    tokens = model.prompt(PICTURE_QUESTION, 16) + model.tokenizer.encode(PICTURE_REPLY)
    assert tokens == recording[f"{name}.tokens"].tolist()
    logits = forward(model.decoder, model.embed(np.array([tokens]), features)[0], None)
    assert_logits(logits, recording, name)

    # The writer has only the world's words, so compare the odds between those of the reply.
    question, reply = vqa.encode("object?")[:1], vqa.encode(PICTURE_REPLY)
    said = len(PICTURE_REPLY.split())
    outputs = np.tile(reply, (said + 1, said, 1))
    for place in range(said + 1):
        outputs[place, :, place] = reply[:said]
    writer, shown = pretrained.writer(2, 0), pretrained.show(features, question)
    found = jax.jit(type(writer).log_probs)(writer, shown, question, outputs.reshape(1, -1, 9))
    odds = np.einsum("pwp->pw", np.reshape(found, outputs.shape)[..., : said + 1])
    assert np.ptp(odds - recording[f"{name}.said"], axis=1).max() < 1e-3


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model_type": "llava"}, "choose a SmolVLM"),
        ({"vision_config": {"hidden_act": "relu"}}, "its eye uses 'relu'"),
        ({"scale_factor": 1}, "check that they belong together"),
    ],
)
def test_a_vision_language_model_that_would_read_wrongly_is_refused(changes, message, tmp_path):
    with pytest.raises(InputError, match=message):
        Pretrained(write_smolvlm(tmp_path, **changes))


@pytest.mark.checkpoint
def test_logits_of_the_real_checkpoint(real, recording):
    assert real.size == 134_515_008
    compare(real, recording, "real")


@pytest.mark.checkpoint
def test_the_real_checkpoint_decodes_as_transformers_and_as_without_a_cache(real, recording):
    (reply,) = generate(real, [CONVERSATION[:-1]], max_tokens=6)
    assert list(reply.tokens) == recording["real.greedy"].tolist()
    tokens = np.zeros_like(encode(real, CONVERSATION).tokens, shape=64)
    start = len(recording["real.prompt"])
    tokens[: start + len(reply.tokens)] = [*recording["real.prompt"], *reply.tokens]
    logits = np.asarray(forward(real.network, tokens, None))[start - 1 :][: len(reply.tokens)]
    np.testing.assert_allclose(
        reply.log_probs, logits.max(1) - logsumexp(logits, axis=1), atol=1e-3
    )


@pytest.mark.checkpoint
@pytest.mark.slow
def test_lora_moves_the_real_checkpoint_towards_a_reply(real):
    conversation = [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": "Save it."},
        {"role": "assistant", "content": "click(save)"},
    ]
    student = finetune(
        real, [conversation], Training(updates=2, batch_tokens=1, lora_rank=8), seed=0
    )
    ((after,),) = score(student, [conversation])
    assert -after.log_prob / after.tokens < student.losses[1] < student.losses[0]
