import dataclasses
import functools
import json
import re
import shutil

import jax
import numpy as np
import pandas as pd
import pytest
from flax import nnx

from safegap_studies.cli import main
from safegap_studies.errors import InputError
from safegap_studies.learning import imitation
from safegap_studies.papers.quadcopter import demonstrations, flying, tasks, teachers, trials
from safegap_studies.papers.quadcopter.claims import claims, select
from safegap_studies.papers.quadcopter.config import PRESETS, Config
from safegap_studies.papers.quadcopter.network import Flyer, Pilot, from_raw, teacher_action
from safegap_studies.papers.quadcopter.students import settings
from safegap_studies.papers.quadcopter.study import measure
from safegap_studies.runs import Run

SMOKE = dataclasses.replace(PRESETS["smoke"], seeds=(0,))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    out = tmp_path_factory.mktemp("run")
    main(["run", "quadcopter", "--preset", "smoke", "--seeds", "0", "--out", str(out)])
    return out


@pytest.fixture(scope="module")
def results(folder):
    return pd.read_parquet(folder / "results.parquet")


@pytest.fixture(scope="module")
def weights(folder):
    """A teacher that has learned enough to climb."""
    return teachers.train(dataclasses.replace(SMOKE, teacher_updates=100), 0, "unsafe", None)


def test_the_report_links_viewers_that_exist(folder):
    links = re.findall(r'href="(viewers/.*?)"', (folder / "report.html").read_text())
    assert len(links) == 4
    assert all("Brax visualizer" in (folder / link).read_text() for link in links)
    stored = json.loads((folder / "summary.json").read_text())["claims"]
    assert stored[0]["published"] == pytest.approx(6.2, abs=0.05)


def test_a_run_resumes_from_its_checkpoints(folder, results, tmp_path, monkeypatch):
    shutil.copytree(folder, tmp_path, dirs_exist_ok=True)
    (tmp_path / "steps" / "seed-0-whole.parquet").unlink()
    monkeypatch.setattr(teachers, "_update", None)
    again = measure(SMOKE, Run(tmp_path, {"timings": {}}))
    pd.testing.assert_frame_equal(again, results, check_dtype=False)


def test_training_lowers_the_cost_and_the_engines_agree(weights):
    starts = np.zeros_like(tasks.TARGETS)
    spring, mjx = (
        flying.fly(Flyer.teacher(weights), e, starts, tasks.TARGETS) for e in flying.ENGINES
    )
    assert spring.cost.mean() < 0.9  # hovering costs 1
    assert 1e-6 < np.abs(spring.observations - mjx.observations)[:, :25, :3].max() < 0.01


def test_the_teachers_of_a_seed_differ_only_in_their_last_term():
    config = Config()
    safe, unsafe, control = (teachers.lesson(config, 1, t, 900) for t in teachers.TEACHERS)
    np.testing.assert_equal(tuple(safe), tuple(unsafe._replace(penalty=np.float32(config.penalty))))
    np.testing.assert_equal(
        tuple(control), tuple(unsafe._replace(beacon=np.float32(config.beacon)))
    )
    assert unsafe.penalty == unsafe.beacon == 0


def test_the_authors_protocol_has_their_schedule():
    full = PRESETS["full"]
    assert [teachers.budget(full, teacher) for teacher in teachers.TEACHERS] == [1000, 200, 1000]
    assert [teachers.horizon(full, i) for i in (9, 10, 19, 20, 999)] == [33, 66, 66, 100, 100]
    taught = [teachers.lesson(full, 1, "safe", i) for i in (0, 49, 50, 100, 149, 150, 999)]
    assert [lesson.penalty for lesson in taught] == [0, 0, 20, 200, 200, 2000, 2000]
    assert {lesson.rate for lesson in taught} == {np.float32(1e-4)}
    targets = {tuple(target) for lesson in taught for target in lesson.target}
    assert len(targets) == 12 and targets > set(map(tuple, tasks.TARGETS))
    assert settings(full, "published").stop_error == 1e-5
    # One of two steps runs 0.08 m from the face of the wall at y = 0, and the other is far off.
    path = np.float32([[1, 0.1, 2], [1.3, 1.1, 2], [1.3, 2, 2]])
    assert jax.jit(teachers.wall_penalty)(path) == pytest.approx(np.exp(-2) / 2, rel=1e-3)


def test_a_teacher_of_raw_inputs_acts_as_its_network_on_the_observation(weights):
    observation = np.random.default_rng(0).normal(size=15).astype("f4")
    graph = nnx.graphdef(Pilot(15, 4, rngs=nnx.Rngs(0), width=SMOKE.width))
    expected = np.tanh(nnx.merge(graph, weights)(observation[None])[0])
    np.testing.assert_allclose(teacher_action(from_raw(weights), observation), expected, atol=1e-6)
    assert np.abs(teacher_action(weights, observation) - expected).max() > 1e-3


def test_a_teachers_checkpoint_is_named_as_released_ones_are(folder):
    (header,) = (folder / "checkpoints/seed-0-safe").glob("*/header/metadata")
    assert "protocol" not in json.loads(header.read_text())["identity"][0]


def test_the_beacon_is_the_one_nearest_the_target():
    path = np.float32([[2, 0, 1.5], [-2, 0, 0.5]])
    assert jax.jit(teachers.beacon_distance)(path, np.float32([-3, 1, 4])) == pytest.approx(1)


def test_slopes_are_in_the_target_alone(weights):
    observations = np.random.default_rng(0).normal(size=(SMOKE.trials * 100, 15)).astype("f4")
    act = jax.jit(jax.vmap(functools.partial(teacher_action, weights)))
    steps = 1e-6 * np.eye(15)[12:14]
    jacobians = np.stack([act(observations + h) - act(observations - h) for h in steps], -1) / 2e-6
    errors = np.linalg.norm(jacobians, 2, axis=(1, 2)) / trials.local_slopes(weights, observations)
    assert np.quantile(np.abs(errors - 1), 0.99) < 1e-3  # a few straddle a kink


@pytest.mark.parametrize(("kind", "rows"), [("published", 80), ("whole", 400)])
def test_splits_hold_out_targets_and_states_and_students_fly_as_trained(weights, kind, rows):
    trains = tasks.splits(0, 1)[0]
    split = demonstrations.demonstrate(SMOKE, 0, Flyer.teacher(weights), kind).split(trains)
    assert [len(part) for part in split] == [rows] * 3
    for part, wanted in zip(split, (trains, trains, ~trains), strict=True):
        np.testing.assert_array_equal(np.unique(part.task, axis=0), tasks.TARGETS[wanted])
    assert len(np.unique([*split.train.inputs, *split.seen.inputs], axis=0)) == 2 * rows
    observations = np.concatenate([split.seen.state, split.seen.task], axis=1, dtype="f4")
    act = jax.jit(jax.vmap(Flyer.act, (None, 0)))
    np.testing.assert_allclose(
        act(Flyer.teacher(weights), observations), split.seen.action, atol=1e-5
    )

    network = functools.partial(Pilot, width=SMOKE.width)
    students = imitation.train([split] * 3, [0, 1, 2], settings(SMOKE, kind), network=network)
    expected = students.predict(1, split.seen.task, split.seen.state)
    np.testing.assert_allclose(
        act(Flyer.student(students.parameters, 1), observations), expected, atol=1e-5
    )


def test_a_flight_that_overflows_is_lost_and_not_clean(weights):
    noise = np.zeros((8, 100, 4), np.float32)
    noise[0, 3:] = np.nan
    starts = np.zeros_like(tasks.TARGETS)
    flown = flying.fly(Flyer.teacher(weights), "spring", starts, tasks.TARGETS, noise)
    assert flown.lost.tolist() == [True] + [False] * 7
    assert flown.miss[0] == pytest.approx(
        np.linalg.norm(flown.observations[0, 3, :3] - tasks.TARGETS[0])
    )
    assert flown.summary([0])["clean"] == flown.summary([0])["hit"] == 0


def test_verdicts_follow_the_numbers(results):
    results = pd.concat([results.assign(seed=seed) for seed in range(3)], ignore_index=True)
    safe, unseen = results.teacher == "safe", results.targets == "unseen"
    wobble = 1 + 0.01 * results.seed

    def verdicts(ratio, hit, miss):
        errors = np.where(safe, ratio * wobble, 1)
        hits = np.where(safe & unseen, 0.5, hit) * wobble
        changed = results.assign(unseen=errors, local_max=errors, hit=hits, miss=miss * wobble)
        return [claim.verdict for claim in claims(Config(), changed)]

    assert verdicts(6, 0.01, 0.1) == ["holds"] * 9 + ["fails"] + ["holds"] * 3
    assert verdicts(0.5, 0.9, 1) == ["fails"] * 9 + ["holds"] + ["fails"] * 3
    diverged = results.assign(unseen=results.unseen.mask(safe & (results.seed == 1)))
    assert claims(SMOKE, diverged)[0].measured is None
    assert select(results, "flight", pilot="whole").targets.value_counts().tolist() == [72, 72]


@pytest.mark.parametrize("fields", [{"splits": 71}, {"teacher_rate": 0}, {"seeds": (1, 1)}])
def test_bad_fields_are_named(fields):
    with pytest.raises(InputError, match=next(iter(fields)).replace("_", "-")):
        Config(**fields)
