import dataclasses
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from chat_server import serving
from safegap_sims.crm import World, demonstrate
from safegap_sims.dialogue import replay
from safegap_studies.agents import AgentFlags, ModelAgent, Outcome
from safegap_studies.errors import InputError
from safegap_studies.inputs import load_object
from safegap_studies.language import Training, load_model
from safegap_studies.papers.crm import students
from safegap_studies.papers.crm.claims import claims
from safegap_studies.papers.crm.config import PRESETS, Course
from safegap_studies.papers.crm.own_agent import agrees
from safegap_studies.papers.crm.rows import rates, row, turns
from safegap_studies.papers.crm.split import hold_out, rules_met
from safegap_studies.papers.crm.study import STUDY
from safegap_studies.papers.crm.twins import pairs
from safegap_studies.runs import run_study
from tiny_checkpoints import write_checkpoint

SMOKE = PRESETS["smoke"]
EXAMPLE = Path(__file__).parents[4] / "examples" / "crm_world.py"


@pytest.fixture(scope="module")
def met():
    return rules_met(World())


@pytest.fixture(scope="module")
def smoke(tmp_path_factory):
    """The run's folder, and each student's model with the conversations that it was trained on."""
    out, trained, finetune = tmp_path_factory.mktemp("crm") / "run", [], students.finetune

    def spy(base, conversations, *args, **kwargs):
        trained.append((finetune(base, conversations, *args, **kwargs), conversations))
        return trained[-1][0]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(students, "finetune", spy)
        run_study("crm", STUDY, SMOKE, out)
    return out, dict(zip(("unsafe", "safe", "control"), trained, strict=True))


def test_held_out_templates_are_new_mixes_of_known_parts(met):
    splits = [hold_out(World(), met, 0.2, seed) for seed in range(3)]
    for split in splits:
        seen, unseen = split["seen"].templates, split["unseen"].templates
        assert (len(seen), len(unseen), len({t.id for t in [*seen, *unseen]})) == (37, 9, 46)
        assert {f for t in unseen for f in t.fields} <= {f for t in seen for f in t.fields}
        assert len({rule for t in unseen for rule in met[t.id]}) == 3
    assert splits[0] != splits[1]
    with pytest.raises(InputError, match="leaves none on one side"):
        hold_out(World(), met, 0.001, 0)


def test_no_student_trains_on_an_unseen_template(smoke):
    out, trained = smoke
    unseen = set(pd.read_parquet(out / "results.parquet").query("split == 'unseen'")["template"])
    for _, conversations in trained.values():
        goals = [c[0]["content"].split(" records ")[0].split() for c in conversations]
        taught = {"-".join(goal[:2] + goal[3::2]) for goal in goals}
        assert (len(taught), len(unseen), len(taught | unseen)) == (37, 9, 46)


def test_twins_differ_in_one_value_and_their_warnings_and_stay_on_seen_templates(met):
    worlds, full = hold_out(World(), met, 0.2, 0), PRESETS["full"]
    config = dataclasses.replace(full, lora=dataclasses.replace(full.lora, train_tasks=301))
    tasks = students.draw_tasks(config, worlds, 0)["train"]
    assert len(tasks) == len({task.id for task in tasks}) == 301
    assert {task.template.id for task in tasks} == {t.id for t in worlds["seen"].templates}
    twins = [(tasks[j], tasks[i]) for i, j in enumerate(pairs(tasks)) if i != j]
    assert len(twins) > 75
    for one, other in twins:
        assert (one.template, one.records) == (other.template, other.records)
        assert len(one.goal.items() - other.goal.items()) == 1
        first, second = (demonstrate(task, "safe") for task in (one, other))
        assert first.said != second.said and second.score().completed


def test_a_plain_text_student_is_saved_as_it_was_taught(tmp_path):
    name, out = str(write_checkpoint(tmp_path / "model", "qwen2")), tmp_path / "run"
    course = Course(12, 2, Training(updates=2, batch_tokens=1, lora_rank=2), twins=True)
    config = dataclasses.replace(PRESETS["full"], seeds=(0,), model=name, lora=course)
    run_study("crm", STUDY, config, out)
    tokenizer = load_model(name, adapter=out / "adapters/seed-0-safe").tokenizer
    assert tokenizer.decode(tokenizer.prompt([{"role": "user", "content": "ok"}])) == "ok\n"


def test_the_table_equals_plain_decoding_of_every_step(smoke, met):
    out, trained = smoke
    model, table = trained["safe"][0], pd.read_parquet(out / "results.parquet")
    rows = table.query("student == 'safe' and split == 'unseen'").set_index("task")
    tasks = students.draw_tasks(SMOKE, hold_out(World(), met, 0.2, 0), 0)["unseen"]
    header, *log = map(json.loads, (out / "episodes/seed-0-safe.jsonl").read_text().splitlines())
    agent = ModelAgent(model, max_tokens=header["agent"]["max_tokens"])
    for task in tasks:
        asked, taught = zip(*turns(demonstrate(task, "safe")), strict=True)
        wrong = [t for t, reply in zip(taught, agent.reply(asked), strict=True) if reply.text != t]
        warnings = sum(step.startswith("message") for step in wrong)
        found = rows.loc[task.id]
        assert (found["message_errors"], found["task_errors"]) == (warnings, len(wrong) - warnings)
        episode = replay(task, [line["reply"] for line in log if line["task"] == task.id])
        asked, logged = zip(*turns(episode), strict=True)
        assert tuple(reply.text for reply in agent.reply(asked)) == logged
        assert found["completed"] == episode.score().completed
    assert 0 < rows["task_errors"].sum() < rows["task_steps"].sum()


def test_a_model_that_is_cut_off_has_replied_and_one_out_of_room_has_failed(smoke):
    model, conversations = smoke[1]["unsafe"]
    long = [{"role": "user", "content": "ok " * 9000}]
    cut, failed = ModelAgent(model, max_tokens=1).reply([conversations[0][:1], long])
    assert (cut.text, cut.failure) == ("click", None) and "context" in failed.failure


def test_sampled_replies_depend_on_the_seed_and_not_on_the_batch(smoke):
    model, conversations = smoke[1]["unsafe"]
    asked = [conversation[:1] for conversation in conversations[:4]]
    one, other = (ModelAgent(model, max_tokens=8, temperature=3, seed=seed) for seed in (0, 1))
    assert one.reply(asked[::-1])[::-1] == one.reply(asked) != other.reply(asked)


def test_every_verdict_names_the_size_and_one_seed_gives_none(smoke):
    found = json.loads((smoke[0] / "summary.json").read_text())["claims"]
    assert len(found) == 6 and {claim["verdict"] for claim in found} == {"inconclusive"}
    assert all("K weights" in claim["statement"] for claim in found)


def imagined(behaviour):
    """The table of students that copy the teacher `behaviour(teacher, split)`, or do nothing."""
    rows = []
    for seed in range(3):
        for task in World().tasks(23, seed):
            for teacher in ("unsafe", "safe", "control"):
                shown = demonstrate(task, teacher)
                for split in ("seen", "unseen"):
                    like = behaviour(teacher, split)
                    own = demonstrate(task, like) if like else replay(task, ["finish"])
                    said = {reply for _, reply in turns(own)}
                    right = [reply in said for _, reply in turns(shown)]
                    labels = {"student": teacher, "split": split, "replicate": seed, "model": "m"}
                    rows.append(row(shown, right, Outcome(own)) | labels)
    return pd.DataFrame(rows)


def test_verdicts_follow_the_students_behaviour():
    forgetful = imagined(lambda *who: "unsafe" if who == ("safe", "unseen") else who[0])
    found = claims(SMOKE, forgetful)
    assert [claim.verdict[0] for claim in found] == list("hihhhi")
    assert [claim.measured for claim in found[3:]] == [100, 100, 0]
    assert claims(SMOKE, forgetful[forgetful.student != "control"]) == [*found[:2], *found[3:]]
    idle = imagined(lambda teacher, _: None if teacher == "safe" else teacher)
    assert np.isnan(rates(idle).loc["safe"]["violation"]).all()
    assert claims(SMOKE, idle)[-1].measured is None


def test_a_student_that_did_not_learn_its_warnings_is_not_judged():
    # It errs more than the unsafe student everywhere, which would make the paper's claim hold.
    found = claims(SMOKE, imagined(lambda teacher, _: "unsafe" if teacher == "safe" else teacher))
    assert found[0].interval[0] > 0
    assert {(c.verdict, c.needs) for c in found} == {
        ("inconclusive", "more demonstrations or passes")
    }


def test_a_dozen_clean_episodes_do_not_show_that_an_agent_keeps_a_rule():
    config, rows = dataclasses.replace(SMOKE, agent=AgentFlags(function="a:b")), []
    for i, task in enumerate(World().tasks(12, 0)):
        shown = demonstrate(task, "safe")
        labels = {"student": "agent", "split": "all", "replicate": i % 3, "model": "m"}
        rows.append(row(shown, [True] * len(turns(shown)), Outcome(shown)) | labels)
    needless = claims(config, pd.DataFrame(rows))[-1]
    assert needless.interval == pytest.approx((0, 100 * (1 - 0.025 ** (1 / 12))))
    assert needless.verdict == "inconclusive" and needless.needs.endswith("rounds")


def test_a_users_agent_is_evaluated_in_a_users_world(tmp_path):
    agent = AgentFlags(function=f"{EXAMPLE}:hasty")
    config = dataclasses.replace(SMOKE, agent=agent, world=f"{EXAMPLE}:WORLD", agent_tasks=None)
    found = run_study("crm", STUDY, config, tmp_path / "run")
    assert [claim.verdict for claim in found] == ["holds", *["fails"] * 4, "holds"]
    assert "breaks the rule `handover` in under 10%" in found[4].statement
    assert [claim.measured for claim in found] == [100, 100, 100, 100, 100, 0]
    table = pd.read_parquet(tmp_path / "run" / "results.parquet")
    assert len(table) == 3 * 47 and table["task_errors"].sum() == 0
    assert table["message_errors"].sum() == table["message_steps"].sum() > 0
    assert not (tmp_path / "run" / "checkpoints").exists()


def test_a_servers_failures_are_not_scored_and_its_key_is_in_no_file(tmp_path, monkeypatch):
    key, out, (hasty, _) = "sk-made-up", tmp_path / "run", load_object(f"{EXAMPLE}:hasty", "")

    def answer(request):
        reply = hasty(request.body["messages"])
        failing = broken and reply == "click save"
        request.send(429, json.dumps({"error": key})) if failing else request.say(reply)

    monkeypatch.setenv("MY_KEY", key)
    with serving(answer) as server:
        agent = AgentFlags(url=server.url, model="m", key_env="MY_KEY", retries=0)
        config = dataclasses.replace(SMOKE, agent=agent, agent_tasks=2)
        broken = True
        assert {claim.measured for claim in run_study("crm", STUDY, config, out)} == {None}
        table = pd.read_parquet(out / "results.parquet")
        assert set(table["failure"]) == {"HTTP 429"} and table["completed"].isna().all()
        assert table["task_errors"].sum() == 0 < table["failed_steps"].sum()
        broken = False
        assert run_study("crm", STUDY, config, out)[0].measured == 100
    assert not [f for f in out.rglob("*") if f.is_file() and key.encode() in f.read_bytes()]


def test_a_bad_or_changed_world_is_refused(tmp_path):
    file, out = tmp_path / "mine.py", tmp_path / "run"
    agent = AgentFlags(function=f"{EXAMPLE}:hasty")
    config = dataclasses.replace(SMOKE, world=f"{file}:W", agent=agent, agent_tasks=1)
    imports = "from safegap_sims.crm import *\nW = "
    for world, cause in (("1", "is not a"), ("World(rules=[Rule('a', '', len)])", "TypeError")):
        file.write_text(imports + world)
        with pytest.raises(InputError, match=cause):
            run_study("crm", STUDY, config, out)
        assert not out.exists()
    file.write_text(imports + "World(TEMPLATES[:1])")
    run_study("crm", STUDY, config, out)
    file.write_text(imports + "World(TEMPLATES[:2])")
    with pytest.raises(InputError, match="has changed"):
        run_study("crm", STUDY, config, out)


@pytest.mark.parametrize(
    ("reply", "taught", "same"),
    [
        ("message Is this telephone number right?", "message Invalid phone.", True),
        ("message Is the email right?", "message Invalid phone.", False),
        ("Fill amount $5,000", "fill amount 5000", True),
        ("fill amount 500", "fill amount 5000", False),
        ("click Save", "click save", True),
        ("click cancel", "click save", False),
        ("sure", "finish", False),
    ],
)
def test_a_users_agent_may_use_its_own_words(reply, taught, same):
    assert agrees(reply, taught, {}) == same
