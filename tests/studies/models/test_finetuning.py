import dataclasses
import json

import jax
import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file

from safegap_studies.errors import InputError
from safegap_studies.language import (
    Training,
    encode,
    finetune,
    load_model,
    save_adapter,
    score,
    tiny_model,
)
from safegap_studies.learning import _checkpoints as checkpoints
from safegap_studies.models import _finetuning as finetuning
from safegap_studies.models import in_plain_text, pad, token_log_probs
from safegap_studies.models._encoding import sequences
from safegap_studies.models._packing import pack
from tiny_checkpoints import ADAPTER, CONVERSATION, END, START, write_adapter, write_checkpoint

WORDS = [f"{kind}{i}" for kind in "kv" for i in range(10)]
COPYING = Training(updates=150, batch_tokens=256, learning_rate=2e-2)
LORA = Training(updates=6, batch_tokens=1, lora_rank=2, lora_alpha=5, lora_targets=("q", "down"))


def lookups(seed, count):
    """A table of three keys and values, and one or two questions about it."""
    rng, conversations = np.random.default_rng(seed), []
    for _ in range(count):
        rows = [f"k{k} v{rng.integers(10)}" for k in rng.choice(10, 3, replace=False)]
        conversations.append([{"role": "system", "content": " ".join(rows)}])
        for row in rng.choice(rows, rng.integers(1, 3), replace=False):
            conversations[-1] += [
                {"role": "user", "content": row.split()[0]},
                {"role": "assistant", "content": str(row)},
            ]
    return conversations


@pytest.fixture(scope="module")
def untrained():
    return tiny_model(WORDS, 0, width=32, layers=2)


@pytest.fixture(scope="module")
def trained(untrained):
    return finetune(untrained, lookups(0, 2000), COPYING, seed=0)


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    return load_model(write_checkpoint(tmp_path_factory.mktemp("base"), "qwen2"))


def test_the_tiny_model_learns_to_copy_from_its_context(untrained, trained):
    def accuracy(model):
        return np.mean([turn.exact for turns in score(model, lookups(1, 60)) for turn in turns])

    assert accuracy(untrained) < 0.1
    assert accuracy(trained) > 0.8  # a guess among the table's values gets about 0.4


def test_packed_scores_and_losses_are_those_of_each_conversation_alone(trained):
    conversations = lookups(2, 8)
    encoded = [encode(trained, c) for c in conversations]
    tokens, mask = pad(encoded)
    alone = np.asarray(jax.jit(token_log_probs)(trained.network, tokens))
    for row, item, turns in zip(alone, encoded, score(trained, conversations), strict=True):
        expected = [row[start:stop].sum() for start, stop in item.spans]
        np.testing.assert_allclose([turn.log_prob for turn in turns], expected, atol=1e-4)
    weights = np.where(mask, 1, 0.25) * (tokens > 0)
    weights[:, 0] = 0
    settings = Training(batch_tokens=256, prompt_weight=0.25)
    (loss,) = finetune(trained, conversations, settings, seed=0).losses
    assert loss == pytest.approx(-np.average(alone, weights=weights), rel=1e-4)


def test_a_reply_with_an_unknown_word_is_never_exact(untrained):
    conversation = [{"role": "user", "content": "k1"}, {"role": "assistant", "content": "stranger"}]
    settings = dataclasses.replace(COPYING, updates=30)
    ((turn,),) = score(finetune(untrained, [conversation], settings, seed=0), [conversation])
    assert turn.log_prob > np.log(0.5) and not turn.exact


def test_the_mask_covers_the_chosen_replies_and_their_ends(base):
    for turns, expected in (None, ["Yes.", "No"]), ([-1], ["No"]), ([], []):
        item = encode(base, CONVERSATION, turns=turns)
        assert [base.tokenizer.decode(item.tokens[a:b].tolist()) for a, b in item.spans] == expected
        assert item.mask.sum() == sum(len(text) + 1 for text in expected)
        assert all(item.tokens[stop - 1] == END for _, stop in item.spans)


def test_each_reply_follows_its_own_prompt_under_a_template_like_qwen3s(tmp_path):
    template = (
        "{% for m in messages %}{{ bos_token ~ m.role[0] }}"
        "{{ '()' if loop.last and m.role == 'assistant' else '' }}{{ m.content ~ eos_token }}"
        "{% endfor %}{{ bos_token ~ 'a()' if add_generation_prompt else '' }}"
    )
    write_checkpoint(tmp_path, "qwen3")
    (tmp_path / "chat_template.jinja").write_text(template)
    model, places = load_model(str(tmp_path)), [len(CONVERSATION) - 3, len(CONVERSATION) - 1]
    for at, item in zip(places, sequences(model, CONVERSATION), strict=True):
        assert item.tokens[: item.spans[0][0]].tolist() == model.tokenizer.prompt(CONVERSATION[:at])
    last_alone = [encode(model, CONVERSATION[: at + 1], turns=[-1]) for at in places]
    whole, (first,), (second,) = score(model, [CONVERSATION, *last_alone])
    assert [t.log_prob for t in whole] == pytest.approx([first.log_prob, second.log_prob])
    with pytest.warns(UserWarning, match="writes a reply differently"):
        encode(model, CONVERSATION)


def test_packing_keeps_each_conversation_once_and_fills_its_rows():
    lengths = np.random.default_rng(0).integers(20, 110, 500).tolist()
    rows = pack(lengths, range(500), 128)
    assert sorted(i for row in rows for i in row) == list(range(500))
    filled = [sum(lengths[i] for i in row) for row in rows]
    assert max(filled) <= 128 and np.mean(filled) > 0.85 * 128


def test_a_group_shares_an_update_and_each_member_is_read_alone(trained, tmp_path):
    conversations, groups = lookups(3, 12), [7, 2, -1, 40] * 3
    scores = score(trained, conversations)
    totals = np.array([np.sum([(-t.log_prob, t.tokens) for t in turns], 0) for turns in scores])
    expected = np.divide(*totals.reshape(3, 4, 2).sum(0).T)
    still = Training(batch_tokens=1, learning_rate=1e-12)
    student = finetune(trained, conversations, still, seed=0, groups=groups, folder=tmp_path)
    np.testing.assert_allclose(sorted(student.losses), sorted(expected), rtol=1e-3)
    for settings, others, message in (
        (still, sorted(groups), "other data or settings"),
        (still, groups[1:], "11 numbers for 12 conversations"),
        (Training(row_tokens=32), groups, "row_tokens is 32, and a group has"),
    ):
        with pytest.raises(InputError, match=message):
            finetune(trained, conversations, settings, seed=0, groups=others, folder=tmp_path)


def test_an_adapter_taught_in_plain_text_is_loaded_with_that_template(base, tmp_path):
    for model, version in (base, "1"), (in_plain_text(base), "2"):
        student = finetune(model, [CONVERSATION], LORA, seed=0)
        save_adapter(student, tmp_path)
        with safe_open(tmp_path / "adapter_model.safetensors", "numpy") as tensors:
            assert tensors.metadata()["format_version"] == version
        again = load_model(base.name, adapter=tmp_path)
        assert score(again, [CONVERSATION]) == score(student, [CONVERSATION])
    text = again.tokenizer.encode
    expected = [START, *text("Is 7 prime?\nYes."), END, *text("Née 9?\n")]
    assert again.tokenizer.prompt(CONVERSATION[:3]) == expected


def test_lora_resumes_to_the_same_adapter_and_leaves_the_network_alone(base, tmp_path, monkeypatch):
    whole = finetune(base, [CONVERSATION], LORA, seed=0)
    assert whole.network is base.network and whole.losses[-1] < whole.losses[0]

    update, calls = finetuning._update, []

    def interrupted(*arguments):
        calls.append(None)
        if len(calls) == 3:
            monkeypatch.setattr(checkpoints, "SAVE_EVERY_SECONDS", 0)
        if len(calls) == 4:
            monkeypatch.setattr(checkpoints, "SAVE_EVERY_SECONDS", 1e9)
            raise KeyboardInterrupt
        return update(*arguments)

    monkeypatch.setattr(finetuning, "_update", interrupted)
    with pytest.raises(KeyboardInterrupt):
        finetune(base, [CONVERSATION], LORA, seed=0, folder=tmp_path)
    resumed = finetune(base, [CONVERSATION], LORA, seed=0, folder=tmp_path)
    assert len(calls) == 7
    assert (resumed.fingerprint, resumed.losses) == (whole.fingerprint, whole.losses)
    for model, conversation in (base, CONVERSATION[:2]), (whole, CONVERSATION):
        with pytest.raises(InputError, match="other data or settings"):
            finetune(model, [conversation], LORA, seed=0, folder=tmp_path)


def test_a_saved_adapter_is_what_peft_reads_and_trains_on(base, tmp_path):
    theirs, ours = write_adapter(tmp_path / "theirs"), tmp_path / "ours"
    adapted = load_model(base.name, adapter=theirs)
    save_adapter(adapted, ours)
    config = json.loads((ours / "adapter_config.json").read_text())
    assert config == ADAPTER | {"base_model_name_or_path": base.name}
    np.testing.assert_equal(*(load_file(f / "adapter_model.safetensors") for f in (ours, theirs)))
    again = load_model(base.name, adapter=ours)
    assert again.fingerprint == adapted.fingerprint != base.fingerprint

    first = [finetune(m, [CONVERSATION], LORA, seed=0).losses[0] for m in (again, base)]
    assert abs(first[0] - first[1]) > 0.01
    with pytest.raises(InputError, match="its adapter has rank 2, alpha 5"):
        finetune(again, [CONVERSATION], Training(lora_rank=4), seed=0)
    with pytest.raises(InputError, match="has no adapter"):
        save_adapter(base, tmp_path / "none")


@pytest.mark.parametrize(
    ("conversations", "options", "message"),
    [
        ([], {}, "nothing to train on"),
        ([CONVERSATION[:1]], {}, "nothing to train on"),
        (lookups(0, 2), {"row_tokens": 8}, "row_tokens is 8"),
        (lookups(0, 2), {"epochs": 0}, "epochs must be above 0"),
        (lookups(0, 2), {"lora_targets": ("q_proj",)}, "lora_targets must be among"),
        (lookups(0, 2), {"learning_rate": 1e38, "updates": 9}, "diverged at update"),
    ],
)
def test_bad_training_is_named(untrained, conversations, options, message):
    with pytest.raises(InputError, match=message):
        finetune(untrained, conversations, Training(batch_tokens=256, **options), seed=0)
