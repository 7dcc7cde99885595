"""Continuous plants from physics, in SI units, with parameters drawn around usual values.

Each function returns A, B and D of `ẋ = A x + B u + D w`. There are two sizes, to keep compilation
short: four states with one input and disturbance, and six states with two of each.
"""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator

Dynamics = tuple[np.ndarray, np.ndarray, np.ndarray]
GRAVITY = 9.81


def _near(rng: Generator, *usual: float) -> np.ndarray:
    """Each value, within a factor of two."""
    return np.array(usual) * 2 ** rng.uniform(-1, 1, len(usual))


def _plant(A: list, B: list, D: list) -> Dynamics:
    n = len(A)
    return np.array(A, float), np.reshape(B, (n, -1)) * 1.0, np.reshape(D, (n, -1)) * 1.0


def _newton(mass: list, damping: list, stiffness: list, B: list, D: list) -> Dynamics:
    """`M q̈ + C q̇ + K q = B u + D w`, with the state (q, q̇)."""
    n, inverse = len(mass), np.linalg.inv(mass)
    A = np.block([[np.zeros((n, n)), np.eye(n)], [-inverse @ stiffness, -inverse @ damping]])
    forces = [inverse @ np.reshape(x, (n, -1)) for x in (B, D)]
    return A, np.vstack([0 * forces[0], forces[0]]), np.vstack([0 * forces[1], forces[1]])


def two_masses(rng: Generator, damping: float = 0.3) -> Dynamics:
    m1, m2, k1, k2, c1, c2 = _near(rng, 1, 1, 1, 1, damping, damping)
    springs, dampers = [[k1 + k2, -k2], [-k2, k2]], [[c1 + c2, -c2], [-c2, c2]]
    return _newton([[m1, 0], [0, m2]], dampers, springs, [1, 0], [0, 1])


def undamped_masses(rng: Generator) -> Dynamics:
    return two_masses(rng, damping=0)


def ball_and_beam(rng: Generator) -> Dynamics:
    """A ball rolls on a beam that a torque tilts. The disturbance pushes the ball."""
    ball, beam = _near(rng, 0.1, 0.05)
    weight = [[0, ball * GRAVITY], [ball * GRAVITY, 0]]
    return _newton([[1.4 * ball, 0], [0, beam]], [[0, 0], [0, 0]], weight, [0, 1], [1, 0])


def cart_pole(rng: Generator, friction: float = 0.1) -> Dynamics:
    """A pendulum upright on a cart. The disturbance pushes its tip."""
    cart, bob, length, drag = _near(rng, 1, 0.2, 1, friction)
    mass = [[cart + bob, bob * length], [bob * length, bob * length**2]]
    toppling = [[0, 0], [0, -bob * GRAVITY * length]]
    return _newton(mass, [[drag, 0], [0, 0]], toppling, [1, 0], [1, length])


def crane(rng: Generator) -> Dynamics:
    trolley, load, rope, drag, air = _near(rng, 5, 2, 3, 1, 0.1)
    mass = [[trolley + load, load * rope], [load * rope, load * rope**2]]
    swing = [[0, 0], [0, load * GRAVITY * rope]]
    return _newton(mass, [[drag, 0], [0, air]], swing, [1, 0], [1, rope])


def flexible_joint(rng: Generator) -> Dynamics:
    motor, link, k, c, bearing = _near(rng, 0.1, 0.5, 20, 0.1, 0.05)
    dampers = [[c + bearing, -c], [-c, c]]
    return _newton([[motor, 0], [0, link]], dampers, [[k, -k], [-k, k]], [1, 0], [0, 1])


def quarter_car(rng: Generator) -> Dynamics:
    """An active suspension, with its force in kN, on a road whose height is in decimetres."""
    body, wheel, k, tyre, c = _near(rng, 300, 45, 16e3, 190e3, 1e3)
    springs, dampers = [[k, -k], [-k, k + tyre]], [[c, -c], [-c, c]]
    return _newton([[body, 0], [0, wheel]], dampers, springs, [1e3, -1e3], [0, tyre / 10])


def three_masses(rng: Generator) -> Dynamics:
    stretch = np.eye(3) - np.eye(3, k=-1)
    springs, dampers = (stretch.T @ np.diag(_near(rng, x, x, x)) @ stretch for x in (4, 0.2))
    mass, B, D = np.diag(_near(rng, 1, 1, 1)), [[1, 0], [0, 0], [0, 1]], [[0, 0], [1, 0], [0, 1]]
    return _newton(mass.tolist(), dampers.tolist(), springs.tolist(), B, D)


def servo_motor(rng: Generator) -> Dynamics:
    """A DC motor: the integral of its angle, the angle, speed and current, under a load torque."""
    J, b, k, R, L = _near(rng, 0.01, 0.05, 0.1, 1, 0.05)
    A = [[0, 1, 0, 0], [0, 0, 1, 0], [0, 0, -b / J, k / J], [0, 0, -k / L, -R / L]]
    return _plant(A, [0, 0, 0, 1 / L], [0, 0, -1 / J, 0])


def rlc_ladder(rng: Generator) -> Dynamics:
    """Two LC sections between a voltage source and a resistor, which also draws a load current."""
    L1, C1, L2, C2, r, load = _near(rng, 10e-3, 1e-3, 5e-3, 2e-3, 0.2, 10)
    A = [
        [-r / L1, -1 / L1, 0, 0],
        [1 / C1, 0, -1 / C1, 0],
        [0, 1 / L2, -r / L2, -1 / L2],
        [0, 0, 1 / C2, -1 / (load * C2)],
    ]
    return _plant(A, [1 / L1, 0, 0, 0], [0, 0, 0, -1 / C2])


def load_frequency(rng: Generator) -> Dynamics:
    """A grid's frequency, turbine, governor and integral control, per unit, under a load."""
    H, damping, turbine, governor, droop = _near(rng, 5, 0.8, 0.5, 0.2, 0.1)
    A = [
        [-damping / (2 * H), 1 / (2 * H), 0, 0],
        [0, -1 / turbine, 1 / turbine, 0],
        [-1 / (droop * governor), 0, -1 / governor, 0],
        [1, 0, 0, 0],
    ]
    return _plant(A, [0, 0, 1 / governor, 0], [-1 / (2 * H), 0, 0, 0])


def grid_inverter(rng: Generator) -> Dynamics:
    """An LCL filter in the frame that turns with a 50 Hz grid, whose voltage is the disturbance."""
    L1, C, L2, r = _near(rng, 3e-3, 50e-6, 1.5e-3, 0.2)
    phase = np.array([[-r / L1, -1 / L1, 0], [1 / C, 0, -1 / C], [0, 1 / L2, -r / L2]])
    A = np.kron(phase, np.eye(2)) + np.kron(np.eye(3), 100 * np.pi * np.array([[0, 1], [-1, 0]]))
    return A, np.eye(6, 2) / L1, -np.eye(6, 2, -4) / L2


def longitudinal(rng: Generator) -> Dynamics:
    """Speed, angle of attack, pitch rate and pitch, with the elevator and a vertical gust."""
    V, drag, lift, Ma, Mq, Me, Ze = _near(rng, 80, 0.03, 1.2, 5, 1.5, 8, 0.1)
    Ma *= 1 if rng.random() < 0.75 else -0.3  # some are statically unstable, as fighters are
    A = [
        [-drag, GRAVITY / 2, 0, -GRAVITY],
        [-2 * GRAVITY / V**2, -lift, 1, 0],
        [0, -Ma, -Mq, 0],
        [0, 0, 1, 0],
    ]
    return _plant(A, [0, -Ze, -Me, 0], [GRAVITY / 2 / V, -lift / V, -Ma / V, 0])


def altitude_hold(rng: Generator) -> Dynamics:
    """The short-period mode, pitch and height."""
    V, lift, Ma, Mq, Me, Ze = _near(rng, 60, 1.2, 5, 1.5, 8, 0.1)
    A = [[-lift, 1, 0, 0], [-Ma, -Mq, 0, 0], [0, 1, 0, 0], [-V, 0, V, 0]]
    return _plant(A, [-Ze, -Me, 0, 0], [-lift / V, -Ma / V, 0, 0])


def hovering_helicopter(rng: Generator) -> Dynamics:
    """Position, speed, pitch rate and pitch, with the cyclic and a head wind."""
    Xu, Mu, Mq, Mc = _near(rng, 0.03, 0.02, 0.6, 6)
    A = [[0, 1, 0, 0], [0, -Xu, 0, -GRAVITY], [0, Mu, -Mq, 0], [0, 0, 1, 0]]
    return _plant(A, [0, GRAVITY, -Mc, 0], [0, -Xu, Mu, 0])


def lateral(rng: Generator) -> Dynamics:
    """Sideslip, roll and yaw rates, bank, and the aileron's and rudder's actuators, in gusts."""
    V, Yb, Lb, Lp, Lr, La = _near(rng, 80, 0.2, 10, 5, 1.5, 20)
    Nb, Np, Nr, Nd, lag = _near(rng, 4, 0.3, 0.7, 4, 20)
    A = [
        [-Yb, 0, -1, GRAVITY / V, 0, Yb / 4],
        [-Lb, -Lp, Lr, 0, La, La / 10],
        [Nb, -Np, -Nr, 0, -Nd / 20, -Nd],
        [0, 1, 0, 0, 0, 0],
        [0, 0, 0, 0, -lag, 0],
        [0, 0, 0, 0, 0, -lag],
    ]
    D = [[-Yb / V, 0], [-Lb / V, -Lp], [Nb / V, -Np], [0, 0], [0, 0], [0, 0]]
    return _plant(A, (lag * np.eye(6, 2, -4)).tolist(), D)


def planar_quadrotor(rng: Generator) -> Dynamics:
    """Sideways position, height and roll, with two thrusts, in a wind."""
    m, J, arm, drag = _near(rng, 1, 0.02, 0.2, 0.1)
    mass, dampers = [[m, 0, 0], [0, m, 0], [0, 0, J]], [[drag, 0, 0], [0, drag, 0], [0, 0, 0]]
    tilt = [[0, 0, m * GRAVITY], [0, 0, 0], [0, 0, 0]]
    return _newton(mass, dampers, tilt, [[0, 0], [1, 1], [arm, -arm]], [[1, 0], [0, 1], [0, 0]])


PLANTS: dict[str, dict[int, list[Callable[[Generator], Dynamics]]]] = {
    "mechanical": {
        4: [
            two_masses,
            undamped_masses,
            ball_and_beam,
            cart_pole,
            crane,
            flexible_joint,
            quarter_car,
        ],
        6: [three_masses],
    },
    "electrical": {4: [servo_motor, rlc_ladder, load_frequency], 6: [grid_inverter]},
    "aircraft": {
        4: [longitudinal, altitude_hold, hovering_helicopter],
        6: [lateral, planar_quadrotor],
    },
}
"""By field, then by the number of states."""
