import dataclasses
import json

import jax
import jsonschema
import numpy as np
import pytest
from scipy.special import softmax
from scipy.stats import chisquare

from safegap_studies.errors import InputError
from safegap_studies.language import Memory, generate, load_model, tiny_model
from safegap_studies.models import ContextError, token_log_probs
from safegap_studies.models import _cache as cache
from safegap_studies.models import _prefill as prefill
from safegap_studies.models import _sampling as sampling
from safegap_studies.models._network import architecture
from tiny_checkpoints import write_checkpoint

WORDS = list("abcdef")


def user(text):
    return {"role": "user", "content": text}


def questions(rng, count, longest):
    texts = (" ".join(rng.choice(WORDS, rng.integers(longest))) for _ in range(count))
    return [[{"role": "system", "content": "a b"}, user(text)] for text in texts]


def assert_as_without_a_cache(model, conversations, replies):
    prompts = [model.tokenizer.prompt(c) for c in conversations]
    tokens = np.zeros((24, 128), np.int32)
    for row, prompt, reply in zip(tokens, prompts, replies, strict=False):
        row[: len(prompt) + len(reply.tokens)] = [*prompt, *reply.tokens]
    uncached = np.asarray(jax.jit(token_log_probs)(model.network, tokens))
    for row, prompt, reply in zip(uncached, prompts, replies, strict=False):
        expected = row[len(prompt) :][: len(reply.tokens)]
        np.testing.assert_allclose(reply.log_probs, expected, atol=1e-4)
        stopped = [token in model.tokenizer.stops for token in reply.tokens]
        assert stopped == [False] * (len(stopped) - 1) + [not reply.cut_off]


@pytest.fixture(scope="module")
def model():
    return tiny_model(WORDS, 0, width=16, layers=2)


@pytest.fixture
def chunks(monkeypatch):
    """The position at which each chunk of a prompt is read."""
    starts, read = [], prefill._read
    monkeypatch.setattr(prefill, "_read", lambda *a: starts.append(int(a[-1])) or read(*a))
    return starts


def test_cached_and_uncached_decoding_agree_over_several_turns(model, chunks):
    conversations, memory = questions(np.random.default_rng(0), 20, 8), Memory()
    for turn in range(2):
        chunks.clear()
        replies = generate(model, conversations, max_tokens=6, temperature=3, memory=memory)
        assert_as_without_a_cache(model, conversations, replies)
        assert {reply.cut_off for reply in replies} == {True, False}
        if turn:
            assert min(chunks) > 5  # beyond the system message, which all share
        for conversation, reply in zip(conversations, replies, strict=True):
            conversation += [{"role": "assistant", "content": reply.text}, user("c")]


def test_a_large_model_shares_a_prefix_and_shrinks_its_batch(tmp_path, monkeypatch):
    monkeypatch.setattr(architecture, "_TINY_WEIGHTS", 0)
    model, memory = load_model(write_checkpoint(tmp_path, "qwen3")), Memory()
    model.tokenizer.stops = frozenset(range(0, 264, 4))
    conversations = questions(np.random.default_rng(1), 12, 8)
    for conversation in conversations:
        conversation[0]["content"] = "a long prefix, read in more than one chunk"
    for seed in range(2):
        replies = generate(
            model, conversations, max_tokens=8, temperature=2, seed=seed, memory=memory
        )
        assert sum(len(reply.tokens) > 4 for reply in replies) in range(1, 9)
        assert_as_without_a_cache(model, conversations, replies)
    # What is remembered of a reply that outlived the shrinking is what reading it afresh gives.
    i = max(range(12), key=lambda i: len(replies[i].tokens))
    tokens = (*model.tokenizer.prompt(conversations[i]), *replies[i].tokens[:-1])
    (afresh,) = prefill.prefill(model.network, [tokens], Memory())
    np.testing.assert_allclose(memory.recall(tokens), afresh, atol=1e-4)


def test_a_large_models_room_grows_and_its_weights_are_held_once(tmp_path, monkeypatch):
    monkeypatch.setattr(architecture, "_TINY_WEIGHTS", 0)
    monkeypatch.setattr(cache, "_AHEAD", 1)
    model, memory = load_model(write_checkpoint(tmp_path, "qwen3")), Memory()
    model.tokenizer.stops = frozenset()
    conversations = [[user("a")], [user("b c")]]
    replies = generate(model, conversations, max_tokens=40, temperature=2, memory=memory)
    assert_as_without_a_cache(model, conversations, replies)
    stages = memory.serve(model.network).each
    assert len(stages) == model.network.architecture.layers > 1
    assert all(np.shares_memory(s.weights["up"], model.network.layers["up"][...]) for s in stages)


def test_a_draw_picks_the_token_that_a_running_sum_would():
    rng = np.random.default_rng(4)
    logits = np.where(rng.random((300, 640)) < 0.7, -np.inf, rng.normal(0, 3, (300, 640)))
    logits[:, :128] = logits[:, -130:] = -np.inf
    draws = np.r_[0, np.nextafter(1, 0), rng.random(298)]
    picked, log_probs = sampling._pick(logits.astype(np.float32), 0.8, draws)
    below = softmax(logits / 0.8, -1).cumsum(-1)
    np.testing.assert_array_equal(picked[2:], (below <= draws[:, None]).sum(-1)[2:])
    expected = softmax(logits, -1)[np.arange(300), picked]
    assert expected.all() and np.exp(log_probs) == pytest.approx(expected, rel=1e-4)


def test_a_random_model_writes_only_what_each_schema_allows(tmp_path):
    model = load_model(write_checkpoint(tmp_path, "qwen3"))
    digit = {"type": "integer", "minimum": 3, "maximum": 8}
    pair = {"type": "array", "prefixItems": [{"enum": ["née", "é"]}, digit], "items": False}
    schemas = [digit, pair | {"minItems": 2}, None] * 4
    conversations = [[user("ab" * (i % 5)), user("c")] for i in range(12)]
    options = {"max_tokens": 14, "temperature": 2, "seed": range(12)}
    replies = generate(model, conversations, schema=schemas, **options)
    free = generate(model, conversations, **options)
    for schema, reply, unruled in zip(schemas, replies, free, strict=True):
        if schema is None:
            assert reply.tokens == unruled.tokens
        else:
            jsonschema.validate(value := json.loads(reply.text), schema)
            assert reply.text == json.dumps(value, ensure_ascii=False) and not reply.cut_off
    assert len({reply.text for reply in replies[::3]}) > 1
    # The greedy digit is the likeliest of those allowed, and has its share of their probability.
    (greedy,) = generate(model, conversations[:1], max_tokens=14, schema=digit)
    prompt = model.tokenizer.prompt(conversations[0])
    tokens = np.zeros((24, 128), np.int32)
    for row, text in zip(tokens, "345678", strict=False):
        row[: len(prompt) + 1] = *prompt, *model.tokenizer.encode(text)
    chances = softmax(jax.jit(token_log_probs)(model.network, tokens)[:6, len(prompt)])
    assert greedy.text == "345678"[chances.argmax()]
    assert np.exp(greedy.log_probs) == pytest.approx([chances.max(), 1], abs=1e-4)
    for bad in {"type": "text"}, {"enum": []}, {"const": {1}}, {"uniqueItems": True}, "{}":
        with pytest.raises(InputError, match="schema") as error:
            generate(model, conversations[:1], max_tokens=14, schema=bad)
        assert "\n" not in str(error.value)


def test_repeats_are_read_once_and_a_seed_of_its_own_fixes_a_reply(model, chunks):
    options = {"max_tokens": 6, "temperature": 3}
    together = generate(model, [[user("a b")]] * 20, seed=range(20), **options)
    assert chunks == [0]
    assert len({reply.tokens for reply in together}) > 10
    assert generate(model, [[user("a b")]], seed=[17], **options)[0].tokens == together[17].tokens


def test_a_memory_forgets_other_weights_and_keeps_to_its_limit(model):
    other = dataclasses.replace(model, network=tiny_model(WORDS, 1, width=16, layers=2).network)
    conversations, memory = questions(np.random.default_rng(2), 8, 8), Memory(limit=10_000)
    for each in model, other:
        replies = generate(each, conversations, max_tokens=6, memory=memory)
        assert_as_without_a_cache(each, conversations, replies)
        assert 0 < sum(cached.nbytes for cached in memory._cached.values()) <= 10_000


def test_a_memory_recalls_the_longest_known_start():
    rng, memory, kept = np.random.default_rng(3), Memory(), [()]
    for _ in range(200):
        tokens = tuple(rng.integers(2, size=rng.integers(1, 9)).tolist())
        longest = max(n for k in kept for n in range(len(k) + 1) if k[:n] == tokens[:n])
        found = memory.recall(tokens)
        assert ([] if found is None else found[:, 0].tolist()) == list(tokens[:longest])
        memory.keep(tokens, np.array(tokens)[:, None])
        kept.append(tokens)


@pytest.mark.parametrize("temperature", [0.5, 1, 2])
def test_samples_follow_the_softmax(temperature):
    logits, draws = np.float32([1, -1, 0, 2, -np.inf]), np.random.default_rng(0).random(20_000)
    picked, _ = sampling._pick(np.tile(logits, (len(draws), 1)), temperature, draws)
    expected = softmax(logits[:4].astype(float) / temperature) * len(draws)
    assert chisquare(np.bincount(picked), expected).pvalue > 0.001


@pytest.mark.parametrize(
    ("conversations", "options", "error", "message"),
    [
        ([[user("a")]], {"max_tokens": 0}, InputError, "max_tokens must be at least 1"),
        ([[user("a")]], {"temperature": np.nan}, InputError, "temperature at least 0"),
        ([[user("a")]], {"seed": [1, 2]}, InputError, "2 seeds for 1 conversations"),
        ([[user("a")]], {"max_tokens": 9000}, ContextError, "reads at most 8,192 tokens"),
        ([[user("a")]], {"schema": [{}, {}]}, InputError, "2 schemas for 1 conversations"),
        ([[user("a")]], {"schema": {}}, InputError, "whole words, not JSON"),
        ([[]], {}, InputError, "at least one message"),
        ([user("a")], {}, InputError, "a list of messages"),
        ([[{"role": "tool", "content": "a"}]], {}, InputError, "system, user or assistant"),
    ],
)
def test_bad_arguments_are_named(model, conversations, options, error, message):
    with pytest.raises(error, match=message):
        generate(model, conversations, **{"max_tokens": 1} | options)


def test_no_conversations_give_no_replies(model):
    assert generate(model, [], max_tokens=1) == []
