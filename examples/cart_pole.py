"""A pole that is balanced on a cart, as a model for `safegap sweep`:

safegap sweep examples/cart_pole.py:plant --vary length=0.1:2.5:60 cart=log:0.2:8:60 --out runs/map
"""

from typing import Any

import jax.numpy as jnp
from jax import Array

import safegap as sg

GRAVITY = 9.81


def plant(
    cart: float = 1.0, bob: float = 0.3, length: float = 0.6, drag: float = 0.1
) -> dict[str, Any]:
    """The masses are in kg, the pole's length in m, and the cart's drag in N s/m."""

    def motion(x: Array, force: Array) -> Array:
        """The state is the cart's position, the pole's angle from upright, and their rates."""
        _, angle, speed, turning = x
        sin, cos = jnp.sin(angle), jnp.cos(angle)
        push = force[0] - drag * speed + bob * sin * (length * turning**2 - GRAVITY * cos)
        ahead = push / (cart + bob * sin**2)
        return jnp.array([speed, turning, ahead, (GRAVITY * sin - ahead * cos) / length])

    upright = sg.linearize(motion, jnp.zeros(4), jnp.zeros(1))
    gust = [0, 0, 0, 1 / (bob * length)]  # a sideways force on the bob
    return {
        "A": upright.A,
        "B": upright.B,
        "D": gust,
        "Q": jnp.diag(jnp.array([1, 10, 0.1, 0.1])),
        "R": 0.1,
        "continuous": True,  # with dt, the matrices are sampled for a controller at 50 Hz
        "dt": 0.02,
    }
