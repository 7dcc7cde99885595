import io
import json
import pickle
import zipfile

import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse

from safegap_studies.errors import InputError
from safegap_studies.plants import read_plant
from safegap_studies.tools.sweep.task_file import read_tasks

GIVEN = {"A": [[0.5, -0.25], [0, 1.125]], "B": [[1], [2]], "R": [[2.5]]}
PLANT = {name: np.array(matrix, float) for name, matrix in GIVEN.items()} | {"D": np.eye(2)}
Q = np.array([[[1, 0.5], [0.5, 2]], [[3, -1], [-1, 4]], [[5, 0], [0, 6.25]]])
A = np.arange(12.0).reshape(3, 2, 2)


def saved(write, *args, **arrays):
    file = io.BytesIO()
    write(file, *args, **arrays)
    return file.getvalue()


def toml(arrays):
    return "".join(f"{name} = {matrix}\n" for name, matrix in arrays.items())


def frame(names, values=Q):
    return pd.DataFrame(values.reshape(3, -1), columns=names.split())


def npy_header(shape):
    header = {"descr": "<f8", "fortran_order": False, "shape": shape}
    return saved(np.lib.format.write_array_header_1_0, header)


def zipped(name, content):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(name, content)
    return file.getvalue()


@pytest.fixture
def path(tmp_path):
    def write(name, content):
        content = content if isinstance(content, str | bytes) else json.dumps(content)
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return write


PLANTS = {
    "plain.json": GIVEN,
    "windows.JSON": json.dumps(GIVEN, indent=1).replace("\n", "\r\n").encode("utf-16"),
    "short.json": {"a": GIVEN["A"], " B": [1, "2"], "r": 2.5},
    "plain.toml": toml(GIVEN),
    "nested.toml": "[plant]\n" + toml(GIVEN),
    "plain.npz": saved(np.savez, **GIVEN),
    "packed.npz": saved(np.savez_compressed, **GIVEN | {"A": np.asfortranarray(PLANT["A"], ">f4")}),
    "plain.mat": saved(scipy.io.savemat, GIVEN),
    "numpy.dat": saved(np.savez, **GIVEN),
    "matlab.json": saved(scipy.io.savemat, GIVEN),
    "version 4.mat": saved(scipy.io.savemat, PLANT, format="4"),
    "sparse.mat": saved(scipy.io.savemat, GIVEN | {"A": scipy.sparse.csc_array(PLANT["A"])}),
}


@pytest.mark.parametrize("name", PLANTS)
def test_every_form_of_a_plant(path, name):
    np.testing.assert_equal(read_plant(path(name, PLANTS[name]), pytest.fail).matrices, PLANT)


def test_what_is_not_read_is_named(path):
    notes, extra = [], {"Bw": [1, 0], "about": np.array({}, object)}
    np.testing.assert_equal(
        read_plant(path("p.npz", saved(np.savez, **GIVEN, **extra)), notes.append).matrices, PLANT
    )
    assert len(notes) == 1 and "'Bw', 'about'" in notes[0]


WRONG_PLANTS = {
    "no R.json": ({"A": 1, "B": 1}, r"has no R \(it has 'A', 'B'\)"),
    "ragged.json": (GIVEN | {"A": [[1, 2], [3]]}, r"key 'A': \[1\] has length 1"),
    "text.json": (GIVEN | {"A": [[1, "0,5"], [3, 4]]}, r"\[0\]\[1\] is '0,5', not a number"),
    "true.json": (GIVEN | {"R": True}, "is True, not a number"),
    "nan.json": (GIVEN | {"B": [1, np.nan]}, r"key 'B': \[1\]\[0\] is nan"),
    "twice.json": ('{"A": 1, "A": 2}', "key 'A' twice"),
    "oblong.json": (GIVEN | {"A": [[1, 2]]}, "is 1×2, but must be square"),
    "empty.json": (GIVEN | {"A": []}, "must be a matrix"),
    "transposed.json": (GIVEN | {"B": [[1, 2]]}, "must have 2 rows.*transposed"),
    "wide R.json": (GIVEN | {"R": GIVEN["A"]}, "must be 1×1"),
    "free input.json": (GIVEN | {"R": 0}, "positive definite"),
    "skew.json": (GIVEN | {"B": GIVEN["A"], "R": [[1, 0.5], [0, 1]]}, "make R symmetric"),
    "feedthrough.json": (GIVEN | {"D": [0, 0]}, "not a feedthrough"),
    "two times.json": (GIVEN | {"dt": 0, "continuous": False}, "contradicts dt"),
    "no time.json": (GIVEN | {"dt": None}, "key 'dt': is empty; give the sampling period"),
    "maybe.json": (GIVEN | {"continuous": "maybe"}, "make it true or false"),
    "wide Q.json": (GIVEN | {"Q": np.eye(3).tolist()}, "must be 2×2, as A is"),
    "deep.json": ("[" * 10**5, "64 levels"),
    "large.npz": (saved(np.savez_compressed, A=np.zeros((1025, 1025), bool)), "limit of 1,024"),
    "bomb.npz": (zipped("A.npy", npy_header((10**7, 10**7))), "GB of memory"),
    "complex.npz": (saved(np.savez, A=1j), "complex numbers"),
    "objects.npz": (saved(np.savez, A=np.array([{}])), "never unpickled"),
    "pickle.npz": (pickle.dumps(GIVEN), "pickle is never loaded"),
    "cut.npz": (PLANTS["plain.npz"][:-30], "damaged or cut short"),
    "one.npy": (saved(np.save, PLANT["A"]), "one array with no name"),
    "struct.mat": (saved(scipy.io.savemat, {"sys": GIVEN}), "struct 'sys'.*-struct"),
    "hdf5.mat": (b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM", "7.3.*-v7"),
    "octave.mat": ("# Created by Octave\n" * 20, "-v7"),
    "cut.mat": (PLANTS["plain.mat"][:-4], "damaged or cut short"),
    "plant.yaml": ("A: 1", "matrices are read from"),
}


@pytest.mark.parametrize("name", WRONG_PLANTS)
def test_a_wrong_plant(path, name):
    content, message = WRONG_PLANTS[name]
    with pytest.raises(InputError, match=f"{name}.*{message}") as raised:
        read_plant(path(name, content), pytest.fail)
    assert "\n" not in str(raised.value)


ENTRIES = frame("Q_1_1 Q_1_2 Q_2_1 Q_2_2")
CELLS = pd.DataFrame({"Q": Q.tolist()})
TASKS = {
    "stack.npy": saved(np.save, Q),
    "fortran.npy": saved(np.save, np.asfortranarray(Q, np.float32)),
    "flat.npy": saved(np.save, Q.reshape(3, 4)),
    "named.npz": saved(np.savez, Q=Q),
    "unnamed.npz": saved(np.savez, Q),
    "first.mat": saved(scipy.io.savemat, {"Q": Q}),
    "last.mat": saved(scipy.io.savemat, {"Q": np.moveaxis(Q, 0, -1)}),
    "bare.json": Q.tolist(),
    "named.json": {"Q": Q.tolist()},
    "rows.json": CELLS.to_json(orient="records"),
    "rows.toml": "".join(f"[[task]]\nQ = {q}\n" for q in Q.tolist()),
    "rows.jsonl": CELLS.to_json(orient="records", lines=True),
    "cells.csv": CELLS.to_csv(),
    "cells.parquet": CELLS.to_parquet(),
    "flat.parquet": pd.DataFrame({"q": Q.reshape(3, 4).tolist()}).to_parquet(),
    "entries.csv": "My tasks\n" + ENTRIES.to_csv(sep=";", decimal=","),
    "entries.parquet": ENTRIES.to_parquet(),
    "triangle.csv": ENTRIES.drop(columns="Q_2_1").to_csv(),
    "digits.tsv": frame("q00 q01 q10 q11").to_csv(sep="\t"),
    "brackets.csv": frame("Q[1,1] Q[1,2] Q(2,1) Q[2][2]").to_csv(),
    "counted.csv": frame("Q0 Q1 Q2 Q3").to_csv(),
}


@pytest.mark.parametrize("name", TASKS)
def test_every_form_of_tasks(path, name):
    tasks = read_tasks(path(name, TASKS[name]), PLANT, pytest.fail)
    assert list(tasks) == ["Q"] and tasks["Q"].shape == Q.shape
    np.testing.assert_array_equal(tasks["Q"][1:3], Q[1:])


def test_tasks_replace_the_plants_matrices(path):
    tasks = read_tasks(path("t.npz", saved(np.savez, Q=Q, A=A, R=7)), PLANT, pytest.fail)
    np.testing.assert_equal(tasks, {"Q": Q, "A": A, "R": np.full((3, 1, 1), 7)})

    some = np.stack([A[0], PLANT["A"], A[2]])
    entries = pd.concat([ENTRIES, frame("A11 A12 A21 A22", A).drop(index=1)], axis=1)
    cells = CELLS.assign(A=[A[0].tolist(), None, A[2].tolist()])
    for name, content in {
        "t.csv": entries[entries.columns[::-1]].to_csv(),
        "t.jsonl": cells.to_json(orient="records", lines=True),
        "t.json": cells.to_json(orient="records"),
    }.items():
        tasks = read_tasks(path(name, content), PLANT, pytest.fail)
        np.testing.assert_equal(tasks, {"Q": Q, "A": some})


def test_a_cube_from_matlab_is_told_by_its_symmetry(path):
    for cube in (Q[:2], np.moveaxis(Q[:2], 0, -1)):
        tasks = read_tasks(path("t.mat", saved(scipy.io.savemat, {"Q": cube})), PLANT, pytest.fail)
        np.testing.assert_array_equal(tasks["Q"], Q[:2])


WRONG_TASKS = {
    "other plant.npy": (saved(np.save, np.ones((5, 3, 3))), r"needs \(tasks, 2, 2\)"),
    "none.npy": (saved(np.save, Q[:0]), "no tasks"),
    "cut.npy": (TASKS["stack.npy"][:-8], "shorter than its shape"),
    "counts.npz": (saved(np.savez, Q=Q, A=A[:2]), "key 'A': has 2 matrices, but Q has 3"),
    "cube.mat": (saved(scipy.io.savemat, {"Q": np.ones((2, 2, 2))}), "first or its last axis"),
    "no Q.csv": ("x,y\n1,2\n", "has no Q"),
    "diagonal.csv": (ENTRIES[["Q_1_1", "Q_2_2"]].to_csv(), "no column for Q_1_2"),
    "outside.csv": (ENTRIES.assign(Q_3_3=1).to_csv(), "'Q_3_3'.*outside"),
    "twice.csv": (ENTRIES.assign(Q=1).to_csv(), "both whole and by entries"),
    "gap.csv": (ENTRIES.assign(B_1_1=1, B_2_1=[1, None, 1]).to_csv(), "row 3, column 'B_2_1'"),
    "shapes.jsonl": ('{"Q": [[1,0],[0,1]]}\n{"Q": [[1,0],[0]]}', "row 2.*another shape"),
    "depths.jsonl": ('{"Q": [[1,0],[0,1]]}\n\n{"Q": [1,0,0,1]}', "row 3.*another shape"),
    "size.jsonl": ('{"Q": [[1]]}', r"row 1: Q has shape \(1, 1\)"),
}


@pytest.mark.parametrize("name", WRONG_TASKS)
def test_wrong_tasks(path, name):
    content, message = WRONG_TASKS[name]
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        read_tasks(path(name, content), PLANT, pytest.fail)


@pytest.mark.parametrize(
    ("name", "content", "time"),
    [
        ("p.json", GIVEN, (False, None)),
        ("p.json", GIVEN | {"dt": 0.25}, (False, 0.25)),
        ("p.json", GIVEN | {"dt": True}, (False, None)),
        ("p.json", GIVEN | {"dt": 0}, (True, None)),
        ("p.json", GIVEN | {"Discrete": False}, (True, None)),
        ("p.toml", toml(GIVEN) + "continuous = true\ndt = 0.25", (True, 0.25)),
        ("p.npz", saved(np.savez, **GIVEN, continuous=True), (True, None)),
        ("p.mat", saved(scipy.io.savemat, GIVEN | {"Ts": 0}), (True, None)),
        ("p.mat", saved(scipy.io.savemat, GIVEN | {"Ts": -1}), (False, None)),
    ],
    ids=range(9),
)
def test_a_plants_kind_of_time(path, name, content, time):
    assert read_plant(path(name, content), pytest.fail).time == time


def test_a_number_for_a_cost_is_that_multiple_of_the_identity(path):
    file, notes = path("p.json", GIVEN | {"B": GIVEN["A"], "Q": 3}), []
    plant = read_plant(file, pytest.fail).matrices
    np.testing.assert_equal([plant["Q"], plant["R"]], [3 * np.eye(2), 2.5 * np.eye(2)])
    assert "Q" not in read_plant(file, notes.append, with_cost=False).matrices and "'Q'" in notes[0]
    tasks = read_tasks(path("t.csv", "Q,R\n2,3\n4,5\n"), plant, pytest.fail)
    np.testing.assert_equal(tasks["Q"], [2 * np.eye(2), 4 * np.eye(2)])


def test_tasks_may_share_one_q_or_keep_the_plants(path):
    for name, content in {
        "t.npz": saved(np.savez, Q=Q[0], A=A),
        "t.mat": saved(scipy.io.savemat, {"Q": Q[0], "A": np.moveaxis(A, 0, -1)}),
        "t.json": {"Q": Q[0].tolist(), "A": A.tolist()},
    }.items():
        tasks = read_tasks(path(name, content), PLANT, pytest.fail)
        np.testing.assert_equal(tasks, {"Q": np.stack([Q[0]] * 3), "A": A})
    for name, content in {
        "t.npz": saved(np.savez, A=A),
        "t.csv": "My plants\n" + frame("A11 A12 A21 A22", A).to_csv(),
    }.items():
        tasks = read_tasks(path(name, content), PLANT | {"Q": Q[0]}, pytest.fail)
        np.testing.assert_equal(tasks, {"A": A})
    with pytest.raises(InputError, match="has none of Q, A, B, R and D"):
        read_tasks(path("t.csv", "x,y\n1,2\n"), PLANT | {"Q": Q[0]}, pytest.fail)
