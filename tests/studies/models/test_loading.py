import json
from types import SimpleNamespace

import huggingface_hub
import jax
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from safegap_studies.errors import InputError
from safegap_studies.language import encode, load_model
from safegap_studies.models._network.llama import Past
from tiny_checkpoints import CONVERSATION, write_adapter, write_checkpoint


@pytest.fixture
def folder(tmp_path):
    return write_checkpoint(tmp_path / "model", "qwen2")


@pytest.fixture(autouse=True)
def downloads(monkeypatch, folder):
    """A hub that has one model. It notes the patterns that are asked for."""
    asked = []

    def download(name, allow_patterns, **_):
        asked.extend(allow_patterns)
        if name != "someone/model":
            raise ConnectionError("no route to the hub\nand a long explanation")
        return str(folder)

    monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
    return asked


def edit(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def refusal(*arguments, **options):
    with pytest.raises(InputError) as caught:
        load_model(*arguments, **options)
    assert "\n" not in str(caught.value)
    return str(caught.value)


def test_a_name_is_downloaded_and_a_folder_is_not(folder, downloads):
    local = load_model(folder)
    assert "not a folder" in refusal(folder / "missing") and not downloads
    assert load_model("someone/model").fingerprint == local.fingerprint


def test_a_failed_download_names_the_model_the_cause_and_a_remedy():
    message = refusal("someone/other")
    assert all(part in message for part in ("someone/other", "no route to the hub", "a folder"))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model_type": "gpt2"}, "has the architecture 'gpt2', and safegap runs llama"),
        ({"architectures": ["Qwen2ForSequenceClassification"]}, "not a model that writes text"),
        ({"quantization_config": {"bits": 4}}, "is quantised"),
        ({"use_sliding_window": True}, "sliding-window"),
        ({"hidden_act": "gelu"}, "activation 'gelu'"),
        ({"rope_scaling": {"type": "yarn", "factor": 4}}, "positions by 'yarn'"),
        ({"partial_rotary_factor": 0.5}, "only a part of each head"),
        ({"hidden_size": "24"}, "hidden_size must be a whole number"),
        ({"num_key_value_heads": 3}, "must divide"),
        ({"vocab_size": 100}, "more tokens than the model's 100"),
        ({"vocab_size": 2**30, "hidden_size": 2**20}, "GB of memory"),
    ],
)
def test_an_unsupported_model_is_refused_before_its_weights_are_fetched(
    folder, downloads, changes, message
):
    edit(folder / "config.json", **changes)
    assert message in refusal("someone/model")
    assert not any("safetensors" in pattern for pattern in downloads)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"num_hidden_layers": 3}, "lacks the tensor model.layers.2"),
        ({"num_hidden_layers": 1}, "has no place"),
        ({"model_type": "llama"}, "has no place"),
        ({"intermediate_size": 41}, "needs floats of shape (41, 24)"),
        ({"tie_word_embeddings": False}, "lacks the tensor lm_head.weight"),
    ],
)
def test_weights_that_do_not_fit_the_config_are_refused(folder, changes, message):
    edit(folder / "config.json", **changes)
    assert message in refusal(folder)


@pytest.mark.parametrize(
    "name", ["config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"]
)
def test_a_cut_or_missing_file_is_named(folder, name):
    content = (folder / name).read_bytes()
    (folder / name).write_bytes(content[: len(content) // 2])
    assert name in refusal(folder)
    (folder / name).unlink()
    assert name in refusal(folder)


def test_a_tied_head_may_be_stored_but_may_not_differ(folder):
    before, tensors = load_model(folder), load_file(folder / "model.safetensors")
    head = tensors["lm_head.weight"] = tensors["model.embed_tokens.weight"].copy()
    save_file(tensors, folder / "model.safetensors")
    assert load_model(folder).fingerprint == before.fingerprint
    head[0, 0] += 1
    save_file(tensors, folder / "model.safetensors")
    assert "a head of its own" in refusal(folder)


def test_weights_must_be_finite_and_shards_beside_their_index(folder):
    tensors = load_file(folder / "model.safetensors")
    tensors["model.norm.weight"][3] = np.nan
    save_file(tensors, folder / "model.safetensors")
    assert "model.norm.weight holds numbers that are not finite" in refusal(folder)
    (folder / "model.safetensors").rename(folder.parent / "model.safetensors")
    index = {"weight_map": dict.fromkeys(tensors, "../model.safetensors")}
    (folder / "model.safetensors.index.json").write_text(json.dumps(index))
    assert "in the same folder" in refusal(folder)


@pytest.mark.parametrize(
    ("template", "message"),
    [
        (None, "has no chat template"),
        ("{% if %}", "not valid Jinja"),
        ("{{ messages.__class__.__name__ }}", "unsafe"),
        ("{{ messages.clear() }}", "unsafe"),
        ("{{ raise_exception('no such role') }}", "no such role"),
        ("{% for m in messages %}{{ m.content | upper }}</s>{% endfor %}", "cannot be found"),
    ],
)
def test_a_faulty_template_is_named_and_kept_in_its_sandbox(folder, template, message):
    edit(folder / "tokenizer_config.json", chat_template=template)
    with pytest.raises(InputError, match=message):
        encode(load_model(folder), CONVERSATION)


def test_other_forms_of_tokenizer_settings_are_read(folder):
    path, before = folder / "tokenizer_config.json", encode(load_model(folder), CONVERSATION)
    template = json.loads(path.read_text())["chat_template"]
    named = [
        {"name": "tool_use", "template": "other"},
        {"name": "default", "template": "{% generation %}" + template + "{%- endgeneration %}"},
    ]
    edit(path, chat_template=named, bos_token={"content": "<s>"})
    assert encode(load_model(folder), CONVERSATION).tokens.tolist() == before.tokens.tolist()


def test_an_adapter_that_does_not_fit_is_refused(folder, tmp_path):
    for changes, message in (
        ({"peft_type": "IA3"}, "reads only LORA"),
        ({"use_rslora": True}, "sets use_rslora"),
        ({"init_lora_weights": "pissa"}, "sets init_lora_weights"),
        ({"r": 3}, "needs floats of shape (3, 24)"),
    ):
        edit((adapter := write_adapter(tmp_path / "adapter")) / "adapter_config.json", **changes)
        assert message in refusal(folder, adapter=adapter)
    weights = write_adapter(adapter) / "adapter_model.safetensors"
    save_file(load_file(weights), weights, {"format_version": "3"})
    assert "adapter format 3; upgrade safegap" in refusal(folder, adapter=adapter)


def test_a_model_must_fit_the_accelerator_and_not_only_the_host(folder, monkeypatch):
    memory = {"bytes_limit": 10**10, "bytes_in_use": 10**10 - 100}
    gpu = SimpleNamespace(platform="gpu", memory_stats=lambda: memory)
    monkeypatch.setattr(jax, "local_devices", lambda: [gpu])
    with pytest.raises(InputError, match="is available to the GPU"):
        load_model(folder)


@pytest.mark.parametrize(("chosen", "asked"), [(None, "HIGHEST"), ("tensorfloat32", "HIGH")])
def test_every_product_states_its_precision(folder, chosen, asked):
    network, tokens = load_model(folder).network, np.zeros((1, 4), np.int32)

    def logits(tokens):
        hidden, cached = network(tokens, tokens)
        step = network(tokens[:, :1], tokens[:, :1], past=[Past(*cached, tokens == 0)])[0]
        return network.logits(hidden), network.logits(step)

    with jax.default_matmul_precision(chosen):
        text = jax.jit(logits).lower(tokens).as_text()
    products = [line for line in text.splitlines() if "stablehlo.dot_general" in line]
    assert products and all(f"precision = [{asked}, {asked}]" in line for line in products)
