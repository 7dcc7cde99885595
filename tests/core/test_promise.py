"""What `ok` promises, on a slice of `benchmarks/accuracy.py` and on inputs that once broke it.

Compiling takes most of the time, so the tests share programs: four states, in batches of one size.
"""

import functools
import itertools
import json
import shutil

import jax
import mpmath
import numpy as np
import pytest
import scipy.linalg

import safegap as sg
from promise import answers, cache, extended, limits, oracle, report, spot_check, trials
from promise.jobs import JOBS, Job
from promise.plants import PLANTS, cart_pole
from promise.posed import Posed, pose
from promise.suites import SUITES, Suite, stored
from promise.verdicts import REFUSED, RIGHT, UNDECIDED, WRONG, judge

pytestmark = [
    pytest.mark.optimised,
    pytest.mark.skipif(not shutil.which(extended.compiler()), reason="the oracle needs a compiler"),
]

BATCH = 32
DTYPES = ("float64", "float32")
DARE, CARE = Job("dare", True), Job("care", False)
LEAST, EASED = Job("hinf", True, "state", "least"), Job("hinf", False, "state", "slack")

# Each entry is one compilation. The other combinations need --slow.
QUICK = {
    DARE: ["native-float64", "native-float32", "portable-float32"],
    CARE: ["native-float64", "portable-float64"],
    LEAST: ["native-float64", "native-float32", "portable-float64", "portable-float32"],
    EASED: ["native-float64", "portable-float64"],
    Job("dlyap", True): ["native-float64", "portable-float32"],
    Job("lyap", False): ["native-float32", "portable-float64"],
    Job("hinf", True, "full", "given"): ["native-float32"],
    Job("hinf_norm", True): ["native-float32"],
    DARE._replace(derivative=True): ["native-float32"],
    LEAST._replace(derivative=True): ["native-float64", "native-float32"],
    Job("hinf_norm", False, derivative=True): ["native-float32"],
}
CASES = [
    pytest.param(
        job,
        backend,
        dtype,
        id=f"{job.name}-{backend}-{dtype}",
        marks=() if f"{backend}-{dtype}" in QUICK.get(job, []) else pytest.mark.slow,
    )
    for job, backend, dtype in itertools.product(JOBS, ("native", "portable"), DTYPES)
]


def suites_of(job):
    return [
        suite._replace(size=min(suite.size, 6 * BATCH if suite.sampled else BATCH))
        for suite in SUITES
        if (suite.job, suite.n) == (job, 4)
    ]


def tasks(dtype, **arrays):
    """Round the arrays, and repeat each that is only one matrix or one number."""
    count = max(len(x) for x in arrays.values() if np.ndim(x) == 3)
    shapes = {name: (count, *np.shape(x)[-2:]) for name, x in arrays.items()}
    return {k: stored(np.broadcast_to(x, shapes[k]), dtype) for k, x in arrays.items()}


def posed_as(job, problems):
    count, n = problems["A"].shape[:2]
    labels = {"dt": np.full(count, np.nan), "origin": np.full(count, "")}
    suite, dtype = Suite(job, "listed", n, count), problems["A"].dtype.name
    return Posed(suite, dtype, problems | labels, oracle.truth(job, problems))


def described(done, verdicts):
    return [x.describe(i) for x, places in report.failures(done, verdicts) for i in places[:3]]


def all_solved(job, problems, backend):
    """The answers, each of which the oracle must find right."""
    trial = trials.by_safegap(posed_as(job, problems), backend, BATCH)
    assert not described([trial], [WRONG, REFUSED, UNDECIDED])
    return trial.answer


def two_masses(dt):
    """Unit masses and springs, with dampers of a half. u pushes the first mass, and w the other."""
    rates = np.zeros((6, 6))
    rates[0, 1] = rates[2, 3] = 1
    rates[1], rates[3] = [-2, -1, 1, 0.5, 1, 0], [1, 0.5, -1, -0.5, 0, 1]
    held = scipy.linalg.expm(rates * dt)[:4]
    return dict(zip("ABD", np.split(held, [4, 5], 1), strict=True))


def diagonal_costs(count):
    return 10 ** np.random.default_rng(0).uniform(-1, 1, (count, 4, 1)) * np.eye(4)


def reference_plants(folder, dtype):
    for case in json.loads((folder / "sampled_plants.json").read_text()):
        if case["dtype"] == dtype:
            Q = np.array([np.diag(q) for q in case["Q_diagonals"]])
            yield case, tasks(dtype, Q=Q, **{name: np.array(case[name]) for name in "ABDR"})


@pytest.mark.parametrize("job, backend, dtype", CASES, indirect=["backend"])
def test_a_slice_of_the_benchmark(job, backend, dtype):
    done = [trials.by_safegap(pose(suite, dtype), backend, BATCH) for suite in suites_of(job)]
    assert not described(done, [WRONG])
    assert not limits.missed(done), described(done, [REFUSED])
    if dtype == "float64":  # in float32, some of these plants are within rounding of a bad one
        assert not [x.describe(i) for x in done for i in np.flatnonzero(x.verdicts.blamed)]
    textbook = np.concatenate([x.verdicts.verdict for x in done if x.posed.suite.family in PLANTS])
    delicate = job.derivative and job.level == "least"  # K's derivative is often withheld there
    assert np.mean(textbook == RIGHT) >= (0.99 if dtype == "float64" and not delicate else 0.5)


@pytest.mark.slow("float32")
@pytest.mark.parametrize("dtype", DTYPES)
def test_large_poles_that_are_not_round(backend, dtype):
    a = np.append(31415926.5, 10 ** np.random.default_rng(0).uniform(3, 11, 400))
    one = np.ones((1, 1))
    problems = tasks(dtype, A=a[:, None, None], B=one, Q=one, R=one, S=0 * one)
    result, a = answers.answer(DARE, problems, backend, BATCH), problems["A"].astype(float)
    X, ok = (a**2 + np.sqrt(a**4 + 4)) / 2, result["ok"]
    np.testing.assert_allclose(result["X"][ok], X[ok], rtol=DARE.tolerance(dtype))
    np.testing.assert_allclose(result["K"][ok], (a * X / (1 + X))[ok], rtol=DARE.tolerance(dtype))
    assert set(result["status"].tolist()) <= {sg.Status.OK, sg.Status.INACCURATE}
    assert ok[0] or dtype == "float32"


@pytest.mark.parametrize("dtype", DTYPES)
def test_the_reference_levels_of_sampled_plants(reference_data, backend, dtype):
    tolerance = LEAST.tolerance(dtype)
    for case, problems in reference_plants(reference_data, dtype):
        trial = trials.by_safegap(posed_as(LEAST, problems), backend, BATCH)
        may_refuse = (backend, dtype) == ("portable", "float32") and case["dt"] < 1e-3
        assert not described([trial], [WRONG] if may_refuse else [WRONG, REFUSED]), case["name"]
        result, least = trial.answer, np.array(case["gamma_min"])
        ok = result["ok"]
        np.testing.assert_allclose(result["gamma"][ok], least[ok], rtol=tolerance)
        np.testing.assert_allclose(result["gamma_lower"][ok], least[ok], rtol=2 * tolerance)


def test_a_matched_disturbance_needs_slack(backend):
    A, B, _ = cart_pole(np.random.default_rng(0), friction=0)
    R = 10 ** np.random.default_rng(1).uniform(-1, 1, (40, 1, 1))
    problems = tasks("float64", A=A, B=B, D=B, Q=diagonal_costs(40), R=R, slack=0.0)
    result = answers.answer(EASED, problems, backend, BATCH)
    np.testing.assert_array_equal(result["status"], sg.Status.NEEDS_SLACK)
    np.testing.assert_allclose(result["gamma"], np.sqrt(R.ravel()), rtol=1e-6)
    eased = all_solved(EASED, problems | {"slack": np.full(40, 0.1)}, backend)
    np.testing.assert_allclose(eased["gamma"], 1.1 * np.sqrt(R.ravel()), rtol=1e-6)


def test_a_solution_of_zero(backend):
    (suite,) = [suite for suite in suites_of(CARE) if suite.family == "zero-solution"]
    problems = pose(suite._replace(size=100), "float64").problems
    result = all_solved(CARE, problems, backend)
    assert (oracle.size(result["X"]) < 1e-8 * oracle.size(problems["Q"])).all()
    np.testing.assert_allclose(result["K"], problems["S"].mT / problems["R"], rtol=0, atol=1e-6)


def test_cheap_control_alone_and_in_a_batch(backend):
    (suite,) = [suite for suite in suites_of(EASED) if suite.family == "cheap-control"]
    problems = pose(suite._replace(size=200), "float64").problems | {"slack": np.full(200, 0.1)}
    trial = trials.by_safegap(posed_as(EASED, problems), backend, BATCH)
    assert not described([trial], [WRONG])
    assert trial.answer["ok"].mean() >= 0.99
    for i in np.argsort(oracle.size(problems["R"]) / oracle.size(problems["Q"]))[:8]:
        alone = answers.answer(EASED, cache.rows(problems, slice(i, i + 1)), backend, BATCH)
        np.testing.assert_allclose(alone["gamma"][0], trial.answer["gamma"][i], rtol=1e-6)


def test_the_lower_bound_with_slow_modes_that_the_control_barely_reaches(backend):
    (suite,) = [suite for suite in suites_of(EASED) if suite.family == "tiny-poles"]
    trial = trials.by_safegap(pose(suite._replace(size=100), "float64"), backend, BATCH)
    assert not described([trial], [WRONG])


def sensitivity_problems():
    """∂γ/∂Q₁₁ at dt = 1e-3 and a slack of 0.1. For the first cost it is 0.10425530."""
    Q = np.concatenate([np.diag([5.0, 5, 2, 5])[None], diagonal_costs(BATCH - 1)])
    problems = tasks("float64", Q=Q, R=np.eye(1), slack=0.1, **two_masses(1e-3))
    problems |= {"d" + name: np.zeros_like(problems[name]) for name in "ABDQR"}
    problems["dQ"][:, 0, 0] = 1
    return problems, oracle.truth(Job("hinf", True, "state", "slack", True), problems)["dgamma"]


@pytest.mark.parametrize("optimised", [False, True], ids=["plain", "optimised"])
@pytest.mark.slow("portable-optimised", "native-plain")
def test_the_gradient_of_the_level_of_a_sampled_plant(backend, optimised):
    problems, expected = sensitivity_problems()

    def total(Q):
        result = sg.hinf(**two_masses(1e-3), Q=Q, R=1.0, slack=0.1)
        return result.gamma.sum(), result.differentiable

    plainly = functools.partial(jax.jit, compiler_options={"xla_backend_optimization_level": 0})
    compiled = (answers.as_users_do if optimised else plainly)(jax.grad(total, has_aux=True))
    gradient, differentiable = compiled(problems["Q"])
    assert differentiable.all()
    assert gradient[0, 0, 0] == pytest.approx(0.10425530, rel=1e-6)
    np.testing.assert_allclose(gradient[:, 0, 0], expected, rtol=1e-6)


class TestTheOracle:
    @pytest.mark.parametrize(
        "job",
        [x for x in JOBS if x.level in ("", "least") and not x.derivative],
        ids=lambda x: x.name,
    )
    def test_agrees_with_mpmath(self, job):
        posed = pose(suites_of(job)[0]._replace(size=1), "float64")
        assert spot_check.confirmations(posed, 1) == [True]
        truth = {name: x * (1 + 1e-8) for name, x in posed.truth.items()}
        assert spot_check.confirmations(posed._replace(truth=truth), 1) == [False]

    @pytest.mark.parametrize("dtype", DTYPES)
    def test_agrees_with_the_reference_levels(self, reference_data, dtype):
        for case, problems in reference_plants(reference_data, dtype):
            least = oracle.truth(LEAST, problems)["least"]
            np.testing.assert_allclose(least, case["gamma_min"], rtol=1e-8)

    def test_differentiates_the_level(self):
        assert sensitivity_problems()[1][0] == pytest.approx(0.10425530, abs=1e-8)

    def test_differentiates_the_gain_just_above_its_limit(self):
        """A scalar plant's limit is on the circle, at (d/γ)² = b²/r + (1 − a)²/q."""

        def gain(q, a=0.5, b=0.5):
            G = b**2 - (b**2 + (1 - a) ** 2 / q) / (1 + mpmath.mpf(oracle.OFFSETS["float64"]))
            middle = 1 - a**2 - q * G
            X = 2 * q / (middle + mpmath.sqrt(middle**2 + 4 * G * q))
            return a * b * X / (1 + G * X)

        with mpmath.workdps(50):
            slope = float(mpmath.diff(gain, 0.3))
        plant = dict(zip("ABDQR", np.reshape([0.5, 0.5, 1, 0.3, 1], (5, 1, 1, 1)), strict=True))
        moves = {"d" + name: np.full((1, 1, 1), float(name == "Q")) for name in plant}
        truth = oracle.truth(LEAST._replace(derivative=True), plant | moves)
        assert truth["dK"].item() == pytest.approx(slope, rel=1e-7)

    def test_differentiates_next_to_the_boundary(self):
        A, one = np.full((1, 1, 1), 1 - 2.0**-33), np.ones((1, 1))
        moves = {"dA": one, "dB": 0 * one, "dC": 0 * one, "dD": 0 * one}
        system = tasks("float64", A=A, B=one, C=one, D=0 * one, **moves)
        truth = oracle.truth(Job("hinf_norm", True, derivative=True), system)
        assert truth["dvalue"].item() == pytest.approx(2.0**66, rel=1e-7)

    def test_finds_the_peak_of_a_resonance(self):
        zeta = 10.0 ** -np.arange(1, 9)
        A = np.array([[[0, 1], [-1, -2 * z]] for z in zeta])
        system = tasks("float64", A=A, B=np.eye(2, 1, -1), C=np.eye(1, 2), D=np.zeros((1, 1)))
        value = oracle.truth(Job("hinf_norm", False), system)["value"]
        np.testing.assert_allclose(value, 0.5 / zeta / np.sqrt(1 - zeta**2), rtol=1e-9)

    def test_says_when_it_has_no_answer(self):
        one, B = np.ones((1, 1)), np.reshape([1.0, 0], (2, 1, 1))
        problems = tasks("float64", A=2 * one, B=B, Q=one, R=one, S=0 * one)
        np.testing.assert_allclose(oracle.truth(DARE, problems)["X"].ravel(), [2 + 5**0.5, np.nan])

    @pytest.mark.parametrize(
        "changes, verdict, cause",
        [
            ({}, RIGHT, "OK"),
            ({"gamma": 2.00001, "gamma_lower": 2}, WRONG, "gamma"),
            ({"K": 1.0001}, WRONG, "K misses"),
            ({"K": -3}, WRONG, "K misses"),
            ({"K": np.nan}, WRONG, "K misses"),
            ({"gamma_lower": 2.00000001}, WRONG, "gamma_lower too high"),
            ({"gamma_lower": 1.9}, WRONG, "bounds apart"),
            ({"ok": False, "status": "INACCURATE"}, REFUSED, "INACCURATE"),
            ({"ok": False, "status": "NEEDS_SLACK"}, REFUSED, "NEEDS_SLACK"),
        ],
    )
    def test_catches_planted_faults(self, changes, verdict, cause):
        """For this scalar plant γ = 2 and K = 1, in closed form."""
        plant = dict(zip("ABDQR", np.reshape([0.5, 0.5, 1, 3, 1], (5, 1, 1, 1)), strict=True))
        right = {"ok": True, "status": "OK", "gamma": 2.0, "gamma_lower": 2.0, "K": 1.0}
        answer = {name: np.array([x]) for name, x in (right | changes).items()}
        answer["K"] = answer["K"].reshape(1, 1, 1)
        found = judge(posed_as(LEAST, plant), answer, answer["status"])
        assert (found.verdict[0], found.cause[0]) == (verdict, cause)
