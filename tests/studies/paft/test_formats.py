"""The command, and each way of writing a record against the plain one."""

import gzip
import json
import re
from pathlib import Path

import pytest

from safegap_studies.cli import main
from safegap_studies.errors import InputError
from safegap_studies.paft import paft

EXAMPLE = Path(__file__).parents[3] / "examples/trajectories.jsonl"
IMAGE = {"type": "image_url", "image_url": {"url": "data:,"}}
TOOLS = [
    {"name": name, "description": "Gives it.", "parameters": {"type": "object", "properties": {}}}
    for name in ("get_rain", "get_wind", "final_answer")
]
CALLS = [{"name": tool["name"], "arguments": {"city": "Århus"}} for tool in TOOLS]
THOUGHT = "<think>I use <tool_call> tags.</think>\n"


def message(role, content, **more):
    return {"role": role, "content": content} | more


def native():
    calls = [{"id": f"call_{i}", "type": "function", "function": c} for i, c in enumerate(CALLS)]
    messages = [
        message("user", "Use get_rain."),
        message("assistant", THOUGHT, tool_calls=calls[:2]),
        *(message("tool", f'{{"mm": {i}}}', tool_call_id=f"call_{i}") for i in (0, 1)),
        message("assistant", None, tool_calls=calls[2:]),
        message("tool", '"sent"', tool_call_id="call_2"),
        message("assistant", "Done."),
    ]
    return {"messages": messages, "tools": TOOLS}


def tagged():
    calls = [f"<tool_call>{json.dumps(call)}</tool_call>" for call in CALLS]
    messages = [
        message("system", f"Tools: <tools>{json.dumps(TOOLS)}</tools> Prefer get_wind."),
        message("user", "Use get_rain."),
        message("assistant", THOUGHT + calls[0] + calls[1]),
        message("tool", "<tool_response>0</tool_response><tool_response>1</tool_response>"),
        message("assistant", "Done."),
    ]
    return {"messages": messages}


def in_parts(record):
    def parts(role, text):
        return text and [*[IMAGE] * (role == "user"), {"type": "text", "text": text}]

    messages = [m | {"content": parts(m["role"], m["content"])} for m in record["messages"]]
    return record | {"messages": messages}


def hermes(record):
    labels = {"user": "human", "assistant": "gpt", "tool": "tool"}
    system, *rest = record["messages"]
    turns = [{"from": labels[m["role"]], "value": m["content"]} for m in rest]
    return {"id": 7, "system": system["content"], "conversations": turns}


def llama_factory(record):
    def one_or_list(items):
        return json.dumps(items if items[1:] else items[0], ensure_ascii=False)

    turns, messages = [], record["messages"]
    for at, m in enumerate(messages):
        if calls := [call["function"] for call in m.get("tool_calls", ())]:
            results = [json.loads(r["content"]) for r in messages[at + 1 :][: len(calls)]]
            turns.append(("function_call", (m["content"] or "") + one_or_list(calls)))
            turns.append(("observation", one_or_list(results)))
        elif m["role"] != "tool":
            turns.append(({"user": "human", "assistant": "gpt"}[m["role"]], m["content"]))
    conversations = [{"from": label, "value": value} for label, value in turns]
    return {"conversations": conversations, "tools": json.dumps(record["tools"])}


@pytest.mark.parametrize(
    ("plain", "rewrite"),
    [(native, in_parts), (tagged, in_parts), (tagged, hermes), (native, llama_factory)],
)
def test_another_style_gets_the_same_perturbations_and_keeps_its_style(plain, rewrite):
    seen = set()
    for seed in range(12):
        for part in ("feedback", "refusal", "names"):
            options = {"share": 1, "parts": [part], "seed": seed}
            (expected,), (found,) = (
                paft([r], **options).records for r in (plain(), rewrite(plain()))
            )
            assert found == rewrite(expected) != rewrite(plain())
            assert paft([found], share=0).records == [found]
            seen.add(json.dumps(found))
    assert len(seen) > 20


def test_a_kept_tool_never_fails_and_is_never_renamed():
    kept = ["get_wind", "final_answer"]
    for record in paft([native()] * 90, share=1, keep=kept).records:
        assert record["tools"][1:3] == TOOLS[1:]
        failed = [m["tool_call_id"] for m in record["messages"] if "error" in str(m["content"])]
        assert failed in ([], ["call_0"])
    with pytest.raises(InputError, match=r"no tool called 'final' to keep; .*final_answer"):
        paft([native()], keep=["final"])
    with pytest.raises(InputError, match="not kept"):
        paft([native()], share=1, keep=[*kept, "get_rain"])


@pytest.mark.parametrize("short_ids", [False, True])
def test_ids_are_as_mistrals_template_demands(short_ids):
    source = native()
    source["messages"][2:4] = source["messages"][3:1:-1]  # results may come in another order
    perturbed = paft([source] * 20, share=0.5, parts=["feedback"], short_ids=short_ids)
    for record, part in zip(*perturbed, strict=True):
        calls = {c["id"]: c for m in record["messages"] for c in m.get("tool_calls", ())}
        results = {
            m["tool_call_id"]: m["content"] for m in record["messages"] if m["role"] == "tool"
        }
        assert set(calls) == set(results) and len(calls) == 3 + bool(part)
        accepted = [name for name in calls if re.fullmatch("[A-Za-z0-9]{9}", name)]
        assert len(accepted) == (len(calls) if short_ids else bool(part))
        assert part or results[next(iter(calls))] == '{"mm": 0}'
    assert source["messages"][1]["tool_calls"][0]["id"] == "call_0"


def test_the_command_writes_what_the_function_returns(tmp_path, capsys):
    records = [json.loads(line) for line in EXAMPLE.read_text().splitlines()]
    source, target = tmp_path / "in.json.gz", tmp_path / "out.jsonl.gz"
    source.write_bytes(gzip.compress(json.dumps(records, indent=1).encode("utf-16")))
    main(["paft", str(source), "--out", str(target), "--share", "0.6", "--seed", "3", "--json"])
    written = [json.loads(line) for line in gzip.decompress(target.read_bytes()).splitlines()]
    assert written == paft(records, share=0.6, seed=3).records
    counts = json.loads(capsys.readouterr().out)
    assert counts == {"feedback": 2, "refusal": 2, "names": 2, "unchanged": 4}


@pytest.mark.parametrize(
    ("turn", "cause"),
    [
        ({"from": "robot", "value": ""}, "turn 3: is from 'robot'"),
        ({"from": "gpt"}, "turn 3: has no text"),
        ({"from": "function_call", "value": "{"}, "turn 3: the call is not valid JSON"),
        ({"from": "observation", "value": "[1]"}, "turn 3: follows 2 calls"),
    ],
)
def test_a_bad_turn_gets_one_line_and_nothing_is_written(turn, cause, tmp_path, capsys):
    record = llama_factory(native())
    record["conversations"][2] = turn
    (tmp_path / "in.jsonl").write_text(json.dumps(record))
    with pytest.raises(SystemExit, match="2"):
        main(["paft", str(tmp_path / "in.jsonl"), "--out", str(tmp_path / "out.jsonl")])
    assert cause in capsys.readouterr().err and not (tmp_path / "out.jsonl").exists()
