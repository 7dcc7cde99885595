"""A status that blames the problem is true of it, and its advice works when followed."""

import numpy as np
import pytest

import oracles
import safegap as sg
from safegap import Status

I = np.eye(2)


def named(result):
    return [Status(code) for code in result.status.tolist()]


def both(wrong, mended):
    """The failing problem and the mended one, as a batch."""
    return [np.array(x, float) for x in zip(wrong, mended, strict=True)]


A, Q = np.diag([0.5, 2]), np.diag([1.0, 0])
RICCATI = {
    Status.NOT_FINITE: both((A * np.nan, I, I, I), (A, I, I, I)),
    Status.NOT_SYMMETRIC: both((A, I, [[1, 0.2], [0, 1]], I), (A, I, [[1, 0.1], [0.1, 1]], I)),
    Status.UNSTABILIZABLE: both((A, Q, I, I), (A, I, I, I)),
    Status.MARGINAL: both((A / 2, I, Q, I), (A / 2, I, I, I)),
    Status.NO_SOLUTION: both((I / 2, I, -I / 2, I), (I / 2, I, I / 2, I)),
}


@pytest.mark.parametrize("status", RICCATI, ids=lambda status: status.name)
def test_the_advice_on_a_riccati_equation(backend, status):
    assert named(sg.dare(*RICCATI[status])) == [status, Status.OK]


def test_the_advice_on_a_game(backend):
    """An unstable scalar plant whose least γ is `d√r/b = 3`, with infinite gain."""

    def solve(q=1.0, **level):
        return sg.hinf(1.0, 2.0, 3.0, q, 4.0, discrete=False, **level)

    assert named(solve(slack=np.array([0, 0.1]))) == [Status.NEEDS_SLACK, Status.OK]
    assert named(solve(q=-1.0, slack=np.array([0, 0.1]))) == [Status.NOT_DEFINITE] * 2
    if backend == "native":  # `test_hinf.py` holds the portable back end to given levels
        assert named(solve(gamma=np.array([2.99, 3.01]))) == [Status.INFEASIBLE, Status.OK]


def test_the_advice_on_a_lyapunov_equation(backend):
    result = sg.dlyap([A, A + 0.01 * I], I)
    assert named(result) == [Status.SINGULAR, Status.OK]


def test_float64_solves_what_float32_cannot_and_the_plant_is_not_blamed(backend):
    """Every problem has a definite cost, and a mode that is reached but barely."""
    turn = np.linalg.qr(np.random.default_rng(0).normal(size=(2, 2)))[0]
    B = np.array([turn @ np.diag([1, reach]) for reach in (1e-5, 1e-4)])
    for plant in (A, A / 2):
        problem = [np.float32([x, x]) for x in (turn @ plant @ turn.T, I, I)]
        problem.insert(1, np.float32(B))
        assert set(named(sg.dare(*problem))) <= {Status.OK, Status.INACCURATE}
        wide = [x.astype(float) for x in problem]
        result = sg.dare(*wide)
        assert result.ok.all()
        assert oracles.stable(True, wide[0] - wide[1] @ result.K).all()


@pytest.mark.parametrize("backend", ["native"], indirect=True)
def test_a_reach_at_the_rounding_of_float32_is_not_called_none(backend):
    rng = np.random.default_rng(1)
    turn = np.linalg.qr(rng.normal(size=(64, 2, 2)))[0]
    reach = np.stack([np.ones(64), 10 ** rng.uniform(-8, -7, 64)], 1)[..., None]
    problem = [np.float32(x) for x in (turn @ A @ turn.mT, turn @ reach, I, [[1]])]
    found = set(named(sg.dare(*problem)))
    assert Status.INACCURATE in found and found <= {Status.OK, Status.INACCURATE}
    assert sg.dare(*(x.astype(float) for x in problem)).ok.all()


@pytest.mark.parametrize("backend", ["portable"], indirect=True)
def test_float32_does_not_call_light_damping_singular(backend):
    A = np.float32([[[0, 1], [-1, -2 * damping]] for damping in (1e-8, 0.1)])
    assert named(sg.lyap(A, np.float32(I))) == [Status.INACCURATE, Status.OK]
    assert sg.lyap(A.astype(float), I).ok.all()
