"""A grid's parameters are stored beside its results."""

import itertools

import numpy as np
import pandas as pd

from safegap import sweep
from safegap.sweep._tasks import _Grid

MASS, GEARS = [0.3, 1.7, 2.9], [1, 4]


def force(task):
    return {"force": task["mass"] * task["gear"]}


def test_each_row_has_its_parameters(tmp_path):
    results = sweep.run(force, sweep.grid(mass=MASS, gear=GEARS), tmp_path, chunk_size=4)
    table = pd.read_parquet(tmp_path)
    assert list(table) == list(results) == ["index", "force", "mass", "gear"]
    rows = list(zip(table["mass"], table["gear"], strict=True))
    assert rows == list(itertools.product(MASS, GEARS))
    np.testing.assert_array_equal(results["force"], results["mass"] * results["gear"])


def test_a_name_that_is_taken_and_an_axis_of_large_arrays():
    small, large = np.arange(8.0).reshape(2, 2, 2), np.ones((3, 12, 12))
    tasks = sweep.grid(gain=small, index=[7], M=large)
    table = sweep.collect(lambda task: {"gain": -task["gain"]}, tasks)
    assert list(table) == ["gain", "grid_gain", "grid_index", "M_index"]
    np.testing.assert_array_equal(table["grid_gain"], -table["gain"])
    assert table["M_index"].tolist() == [0, 1, 2] * 2


def test_a_sweep_that_began_without_them_resumes_as_it_began(tmp_path, monkeypatch):
    tasks = sweep.grid(mass=MASS, gear=GEARS)
    with monkeypatch.context() as patch:
        patch.setattr(_Grid, "_parameters", lambda *_: {})
        sweep.run(force, tasks, tmp_path, chunk_size=4)
    whole = (part := tmp_path / "part-00001.parquet").read_bytes()
    part.unlink()
    assert list(sweep.run(force, tasks, tmp_path)) == ["index", "force"]
    assert part.read_bytes() == whole
