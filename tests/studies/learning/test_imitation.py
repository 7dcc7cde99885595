import dataclasses

import jax
import numpy as np
import pandas as pd
import pytest
from flax import nnx

from safegap_studies.errors import InputError
from safegap_studies.learning import _checkpoints as checkpoints
from safegap_studies.learning import imitation
from safegap_studies.learning.imitation import Examples, Settings, Split, _trainer

SETTINGS = Settings(steps=600, batch=64, learning_rate=0.05, evaluations=3)


def linear(inputs, outputs, *, rngs):
    return nnx.Linear(inputs, outputs, kernel_init=nnx.initializers.zeros, rngs=rngs)


def demonstrations(seed, noise=0.3):
    random = np.random.default_rng(seed)
    task, state = 50 + 9 * random.normal(size=(20, 2)).repeat(5, 0), random.normal(size=(100, 1))
    action = np.hstack([task / 9 - 5, state]) @ random.normal(size=(3, 2))
    return Examples(task, state, action + noise * random.normal(size=(100, 2)))


def train(splits, settings=SETTINGS, **options):
    return imitation.train(splits, [0, 1], settings, network=linear, **options)


@pytest.fixture(scope="module")
def splits():
    return [imitation.split_by_task(demonstrations(seed), seed) for seed in (0, 1)]


@pytest.fixture(scope="module")
def students(splits):
    return train(splits)


def test_linear_students_reach_the_errors_of_least_squares(splits, students):
    for i, split in enumerate(splits):
        design = [np.column_stack([part.inputs, np.ones(len(part))]) for part in split]
        fit = np.linalg.lstsq(design[0], split.train.action)[0]
        errors = [
            np.sum((x @ fit - part.action) ** 2) / np.sum(part.action**2)
            for x, part in zip(design, split, strict=True)
        ]
        np.testing.assert_allclose(students.errors.iloc[i, :3], errors, rtol=1e-3)
        predicted = students.predict(i, split.unseen.task, split.unseen.state)
        np.testing.assert_allclose(predicted, design[2] @ fit, atol=1e-3)
        rows = [np.stack([getattr(s.unseen, x)[0] for s in splits]) for x in ("task", "state")]
        acted = jax.jit(jax.vmap(students.act))(students.parameters, *rows)
        np.testing.assert_allclose(acted[i], predicted[0], atol=1e-5)


@pytest.mark.parametrize("schedule", ["cosine", "plateau"])
def test_neither_held_out_rows_nor_other_students_steer_training(splits, schedule):
    settings = dataclasses.replace(SETTINGS, schedule=schedule, patience=1)
    changed = [Split(splits[0].train, demonstrations(7), None), Split(demonstrations(8)[:30])]
    first, second = (jax.tree.leaves(train(s, settings).parameters) for s in (splits, changed))
    for ours, theirs in zip(first, second, strict=True):
        np.testing.assert_array_equal(ours[0], theirs[0])


def test_training_resumes_to_the_same_students(splits, students, tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoints, "SAVE_EVERY_SECONDS", 0)
    rounds, advance = [], _trainer._Group.advance

    def interrupted(group, graph, state, i):
        rounds.append(i)
        if rounds == [0, 1]:
            raise KeyboardInterrupt
        return advance(group, graph, state, i)

    monkeypatch.setattr(_trainer._Group, "advance", interrupted)
    with pytest.raises(KeyboardInterrupt):
        train(splits, folder=tmp_path)
    pd.testing.assert_frame_equal(
        train(splits, folder=tmp_path).curves, students.curves, check_exact=True
    )
    assert rounds == [0, 1, 1, 2]
    with pytest.raises(InputError, match="other data or settings"):
        train(splits[::-1], folder=tmp_path)


def test_a_student_stops_at_the_error_asked_for():
    splits = [Split(demonstrations(0, noise)) for noise in (0, 3)]
    students = train(splits, dataclasses.replace(SETTINGS, stop_error=1e-4))
    assert students.errors.steps.tolist() == [200, 600]
    assert students.curves.query("student == 0 and step > 0").train.nunique() == 1


def test_a_plateau_cuts_the_rate_tenfold():
    settings = Settings(schedule="plateau", patience=2, learning_rate=1)
    errors = np.array([[9, 8, 7, 6, 5], [9, 8, 8, 8, 7], [1, 2, 2, 2, 2]])
    np.testing.assert_allclose(
        _trainer._rates(settings, errors, np.arange(1))[:, 0], [1, 0.1, 0.01]
    )


def test_the_comparison_at_equal_error_is_exact_for_power_laws():
    def curve(train):
        train = np.array(train)
        return pd.DataFrame(
            {"step": [0, 1, 2], "train": train, "seen": train, "unseen": train**0.5}
        )

    found = imitation.at_equal_error([curve([1, 1e-2, 1e-6]), curve([1, 1e-4, 1e-3])])
    np.testing.assert_allclose(found, [[1.5, 1e-4, 1e-4, 1e-2], [1, 1e-4, 1e-4, 1e-2]])
    diverged = imitation.at_equal_error([curve([1, 0.1, 0.01]), curve([1, 0.5, np.nan])])
    assert diverged.isna().all(axis=None)


def test_compare_ranks_teachers_at_equal_budget_and_meets_at_equal_error():
    teachers = {"smooth": demonstrations(0, 0.03), "rough": demonstrations(0, 0.3)}
    table = imitation.compare(teachers, SETTINGS, seeds=[0], network=linear)
    table = table.set_index(["equal", "teacher"])
    assert table.unseen["budget", "rough"] > 50 * table.unseen["budget", "smooth"]
    assert table.train["error", "rough"] == pytest.approx(table.train["error", "smooth"])


@pytest.mark.parametrize("seed", range(5))
def test_a_split_keeps_tasks_and_repeated_rows_apart(seed):
    random = np.random.default_rng(seed)
    rows = Examples(random.integers(0, 10, 400), random.integers(0, 20, 400), np.arange(400))
    split = imitation.split_by_task(rows, seed)
    train, seen, unseen = (set(part.task.ravel()) for part in split)
    assert len(unseen) == 2 and not unseen & train and seen <= train
    assert not set(map(tuple, split.train.inputs)) & set(map(tuple, split.seen.inputs))
    assert sorted(np.concat([part.action.ravel() for part in split])) == list(range(400))


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: Examples([1, 2], [1, 2, 3], [1, 2]), "state has 3 rows but task has 2"),
        (lambda: Examples([1, 2], None, [1, np.nan]), "action is not finite in row 1"),
        (lambda: Examples(["a"], None, [1]), "task must be rows of real numbers"),
        (lambda: imitation.split_by_task(Examples([1, 1], [1, 2], [1, 2])), "two different tasks"),
        (lambda: imitation.train([Split(demonstrations(0))], [0, 1]), "each split needs a seed"),
        (lambda: imitation.train([Split(Examples([1], None, [0]))], [0]), "other than 0"),
        (
            lambda: imitation.train(
                [Split(Examples([1, 2], None, [[1, 2], [3, 5]]))],
                [0],
                network=lambda inputs, _, rngs: linear(inputs, 1, rngs=rngs),
            ),
            r"the network gives shape \(2, 1\), but the actions have shape \(2, 2\)",
        ),
        (lambda: Settings(steps=0), "steps must be a whole number"),
    ],
)
def test_bad_arguments_are_named(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()
