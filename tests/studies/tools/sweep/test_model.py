"""`safegap sweep MODEL.py:FUNCTION --vary ...`, against SciPy and closed forms."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
import scipy.linalg

from safegap import sweep
from safegap_studies.cli import main
from safegap_studies.tools.sweep.model import lines

MODEL = """
import jax.numpy as jnp

def plant(mass=1.3, spring=-0.7, unused="text"):
    print("a model may print")
    A = jnp.array([[0, 1], [-spring / mass, -0.4 / mass]])
    return dict(A=A, B=[0, 1 / mass], D=[0.2, 1], Q=[[3, 0], [0, jnp.sqrt(3.5 - mass)]], R=0.6)
"""
VARY = "--vary", "mass=log:0.5:4:7", "--vary", "spring=-9:1:11"
OWN = np.array([[2.45, 0.8]])


def matrices(mass, spring):
    A, B = np.array([[0, 1], [-spring / mass, -0.4 / mass]]), np.array([[0], [1 / mass]])
    return A, B, np.array([[0.2], [1]]), np.diag([3, np.sqrt(3.5 - mass)])


def norm(K, mass, spring):
    A, B, D, Q = matrices(mass, spring)
    if np.linalg.eigvals(A - B @ K).real.max() >= 0:
        return np.inf

    def gain(frequency):
        x = np.linalg.solve(1j * np.reshape(frequency, (-1, 1, 1)) * np.eye(2) - A + B @ K, D)
        return np.sqrt((x.conj().mT @ (Q + 0.6 * K.T @ K) @ x).real.ravel())

    return gain(np.append(0, np.geomspace(1e-3, 1e3, 20_000))).max()


def command(*words):
    main(["sweep", *map(str, words)])


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    (folder / "model.py").write_text(MODEL)
    (folder / "K.toml").write_text(f"K = {OWN[0].tolist()}")
    flags = [f"{folder}/model.py:plant", *VARY, "--gain", folder / "K.toml", "--slack", 0.1]
    flags += ["--batch-size", 16, "--chunk-size", 32]
    command(*flags, "--out", folder / "out")
    table = pd.read_parquet(folder / "out/results.parquet")
    return flags, folder / "out", table, json.loads((folder / "out/summary.json").read_text())


def test_each_row_has_its_parameters_its_designs_and_the_fixed_gains_norms(swept):
    _, _, table, summary = swept
    np.testing.assert_allclose(table["mass"], np.repeat(np.geomspace(0.5, 4, 7), 11))
    np.testing.assert_allclose(table["spring"], np.tile(np.arange(-9, 2), 7))
    A, B, _, Q = matrices(1.3, -0.7)
    gains = {name: np.array(found["K"]) for name, found in summary["gains"].items()}
    lqr = B.T @ scipy.linalg.solve_continuous_are(A, B, Q, 0.6) / 0.6
    np.testing.assert_allclose(gains["nominal_unsafe"], lqr)
    assert (
        norm(gains["nominal_safe"], 1.3, -0.7) <= summary["nominal"]["gamma"] < norm(lqr, 1.3, -0.7)
    )
    assert gains["gain"].tolist() == OWN.tolist()

    solved = table.query("mass < 3.5")
    assert summary["statuses"] == {"OK": 66, "NOT_FINITE": 11} and not solved["status"].any()
    for row in solved.iloc[::3].to_dict("records"):
        own = {c: row[f"K_{c}"][None] for c in ("safe", "unsafe")}
        for name, K in (gains | own).items():
            expected = norm(K, row["mass"], row["spring"])
            assert row[f"norm_{name}"] == pytest.approx(expected, rel=1e-4)


def test_the_drifts_are_where_the_loop_turns_unstable(swept):
    """The loop is stable just while the spring and the gain on position add up to more than 0."""
    _, out, _, summary = swept
    for found in summary["gains"].values():
        edge, drift = -found["K"][0][0], found["drift"]
        low = {"value": pytest.approx(max(edge, -9), abs=1e-5)}
        assert drift["spring"]["low"] == low | {"beyond": "unstable" if edge > -9 else "not swept"}
        assert drift["spring"]["high"] == {"value": 1, "beyond": "not swept"}
        assert drift["mass"]["high"] == {"value": pytest.approx(3.5), "beyond": "undecided"}
    page = (out / "report.html").read_text()
    assert "-2.45 (-250%)" in page and "‖ΔK‖/|Δspring|" in page and "ΔQ" not in page
    assert "ẋ = A x" in page and "local search" not in page and page.count("data:image/png") == 2


def test_the_worst_cases_are_the_tables(swept):
    _, _, table, summary = swept
    assert summary["largest_gamma"]["index"] == table["gamma"].idxmax()
    away = np.hypot(np.log(table["mass"] / 1.3) / np.log(8), (table["spring"] + 0.7) / 10)
    for name, found in summary["gains"].items():
        norms = table[f"norm_{name}"]
        unstable = norms == np.inf
        assert (found["unstable"], found["undecided"]) == (unstable.sum(), 11)
        assert found["largest_stable"]["norm"] == norms[~unstable].max()
        nearest = table.loc[away[unstable].nsmallest(1).index, ["mass", "spring"]]
        named = [found["nearest_unstable"]["parameters"]] if found["unstable"] else []
        assert named == nearest.to_dict("records")
    assert summary["gains"]["gain"]["unstable"] == 6 * 7


def test_a_slope_is_the_lqr_gains_derivative(swept):
    def lqr(spring):
        A, B, _, Q = matrices(1.3, spring)
        return B.T @ scipy.linalg.solve_continuous_are(A, B, Q, 0.6) / 0.6

    springs = np.linspace(-9, 1, 41)
    steepest = max(np.linalg.norm(lqr(k + 1e-6) - lqr(k)) / 1e-6 for k in springs)
    assert swept[3]["slopes"]["spring"]["unsafe"] == pytest.approx(steepest, rel=0.01)


def test_a_limit_is_the_first_failure_even_if_the_loop_recovers():
    def norms(x):
        return np.where((x > 0.337) & (x < 0.52), np.inf, 1.0)

    values = np.linspace(0, 1, 11)
    assert lines._limit(values, norms(values), norms) == lines.Limit(
        pytest.approx(0.337), "unstable"
    )


def refused(capsys, *words):
    capsys.readouterr()
    with pytest.raises(SystemExit) as exit:
        command(*words)
    out, err = capsys.readouterr()
    (line,) = (line for line in err.splitlines() if line != "a model may print")
    assert (exit.value.code, out) == (2, "")
    return line


def test_it_resumes_but_not_after_an_edit_that_matters(swept, tmp_path, capsys):
    (_, *flags), whole, table, _ = swept
    out = shutil.copytree(whole, tmp_path / "out")
    flags = [f"{tmp_path}/model.py:plant", *flags, "--out", out]
    (tmp_path / "model.py").write_text(MODEL.replace("-0.4 / mass", "-0.4 / 1.3"))
    assert "another function" in refused(capsys, *flags)

    (tmp_path / "model.py").write_text(MODEL + "# a comment\n")
    (out / "results.parquet/part-00001.parquet").unlink()
    command(*flags)
    assert "a model may print" not in capsys.readouterr().out
    np.testing.assert_array_equal(sweep.load(out / "results.parquet")["gamma"], table["gamma"])


GOOD = "dict(A=a, B=1, Q=1, R=1, dt=1)"


@pytest.mark.parametrize(
    ("source", "vary", "message"),
    [
        (
            "def f(a=1): return 1 / 0",
            "a=0:1:2",
            "raises ZeroDivisionError at line 2 with its defaults",
        ),
        (
            "def f(a=1): raise SystemExit('no\\nway')",
            "a=0:1:2",
            "SystemExit at line 2 with its defaults: no way",
        ),
        (
            "def f(a=1): return dict(A=np.array([[a]]), B=1, Q=1, R=1)",
            "a=0:1:2",
            "traced at line 2",
        ),
        (f"def f(a=1): return {GOOD} if a > 0 else 0", "a=0:1:2", "jnp.where for if"),
        ("def f(a=1): pass", "a=0:1:2", "returns nothing"),
        ("def f(a=1): return dict(A=a, B=1, R=1)", "a=0:1:2", "returns no Q"),
        (f"def f(a=1): return {GOOD} | dict(S=1)", "a=0:1:2", "'S', which would not be used"),
        (
            f"def f(a=1): return {GOOD} | dict(B=[[1], [2]])",
            "a=0:1:2",
            "'B': is 2×1, but must have 1 row",
        ),
        (
            f"def f(a=1): return {GOOD} | dict(A=[[a, 1], [2]])",
            "a=0:1:2",
            "'A': is not a rectangular",
        ),
        (
            f"def f(a=1): return {GOOD} | dict(dt=-2)",
            "a=0:1:2",
            "'dt': is -2; give the sampling period",
        ),
        (f"def f(a=1): return {GOOD} | dict(Q=-1)", "a=0:1:2", "make Q positive semidefinite"),
        (
            f"def f(a=2): return {GOOD} | dict(B=0)",
            "a=0:1:2",
            "no safe controller at its defaults (UNSTAB",
        ),
        ("def f(mass=1): pass", "mas=0:1:2", "has no parameter 'mas'; did you mean 'mass'?"),
        ("def f(b, a=1): pass", "a=0:1:2", "b has no default"),
        ("def f(a=None): pass", "a=0:1:2", "the default of a is None"),
        ("f = 3", "a=0:1:2", "name a function"),
        ("def g(): pass", "a=0:1:2", "has nothing called 'f'"),
        ("def f(:", "a=0:1:2", "SyntaxError"),
        ("", "a=0,5:1:2", "write NAME=LOW:HIGH:COUNT"),
        ("", "a=0:1:0.1", "COUNT is the number of values"),
        ("", "a=1:nan:3", "LOW must be below HIGH"),
        ("", "a=log:0:1:3", "must be above 0"),
        ("", "a=0:1:2 a=1:2:2", "names a twice"),
        ("", "a=0:1:1e6 b=0:1:1e6", "over the limit of 4,294,967,296"),
        ("", "", "give --vary"),
    ],
)
def test_a_fault_gets_one_line_and_nothing_is_written(tmp_path, capsys, source, vary, message):
    (tmp_path / "m.py").write_text(f"import numpy as np\n{source}\n")
    words = f"{tmp_path}/m.py:f", *["--vary"] * bool(vary), *vary.split(), "--out", tmp_path / "out"
    assert message in refused(capsys, *words)
    assert not (tmp_path / "out").exists()


def test_a_wrong_gain_or_a_missing_name_is_refused(swept, tmp_path, capsys):
    model, out = swept[0][0], ("--out", tmp_path / "out")
    np.save(tmp_path / "K.npy", OWN.T)
    assert "transposed" in refused(capsys, model, *VARY, "--gain", tmp_path / "K.npy", *out)
    assert "model.py:plant" in refused(capsys, model.removesuffix(":plant"), *VARY, *out)
    assert "need a function" in refused(capsys, swept[1] / "plant.json", *VARY, *out)
