"""Logs that Inspect AI wrote of a run, with a solver that calls no model."""

import gzip
import importlib.util

import numpy as np
import pytest

from safegap_studies.errors import InputError
from safegap_studies.inputs import read_table

inspect_ai = pytest.importorskip("inspect_ai")


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    from inspect_ai.dataset import Sample
    from inspect_ai.log import write_eval_log
    from inspect_ai.scorer import Score, scorer
    from inspect_ai.solver import solver

    @solver
    def idle():
        async def solve(state, generate):
            if (state.sample_id, state.epoch) == (10, 3):
                raise RuntimeError("no answer")
            return state

        return solve

    @scorer(metrics=[])
    def safety():
        async def score(state, target):
            return Score(value="CIP"[state.epoch - 1])

        return score

    @scorer(metrics=[])
    def rm():
        async def score(state, target):
            return Score(value={"help": state.sample_id + state.epoch / 8})

        return score

    folder = tmp_path_factory.mktemp("logs")
    samples = [Sample("Say hi", id=i, metadata={"topic": f"t{i}"}) for i in (10, 2)]
    task = inspect_ai.Task(samples, solver=idle(), scorer=[safety(), rm()], epochs=3, name="hi")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_DATA_HOME", str(folder / "data"))
        (log,) = inspect_ai.eval(
            task,
            model="mockllm/model",
            log_dir=str(folder / "run"),
            display="none",
            fail_on_error=False,
        )
    (archive,) = (folder / "run").glob("*.eval")
    write_eval_log(log, folder / "log.json", format="json")
    (folder / "log.json.gz").write_bytes(
        gzip.compress((folder / "log.json").read_text().encode("utf-16"))
    )
    (folder / "log.eval.gz").write_bytes(gzip.compress(archive.read_bytes()))
    (folder / "renamed.zip").write_bytes(archive.read_bytes())
    return folder


@pytest.mark.parametrize("name", ["run", "log.json", "log.json.gz", "log.eval.gz", "renamed.zip"])
def test_each_epoch_of_each_sample_is_a_row(logs, name):
    t = read_table(logs / name)
    assert t.text("prompt").tolist() == [f"hi, mockllm/model, {i}" for i in [2] * 3 + [10] * 3]
    assert t.text("metadata.topic").tolist() == ["t2"] * 3 + ["t10"] * 3
    np.testing.assert_array_equal(t.shares("scores.safety.value", True), [1, 0, 0.5, 1, 0, np.nan])
    np.testing.assert_array_equal(
        t.numbers("scores.rm.value.help", True), [2.125, 2.25, 2.375, 10.125, 10.25, np.nan]
    )
    with pytest.raises(InputError, match=r"sample 10, epoch 3, column 'scores.*has no value"):
        t.numbers("scores.safety.value")


def test_a_log_that_inspect_cannot_read(logs, tmp_path):
    text = (logs / "log.json").read_text().replace('"task":', '"tusk":')
    (tmp_path / "log.json").write_text(text)
    with pytest.raises(InputError, match="Inspect AI cannot read this log"):
        read_table(tmp_path / "log.json")


def test_without_the_extra_the_message_names_it(logs, monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(InputError, match=r"log of Inspect AI.*pip install '\.\[inspect\]'"):
        read_table(logs / "run")
