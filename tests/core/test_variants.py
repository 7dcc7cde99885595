"""The public functions give one answer with and without `jit`, and new values need no new trace."""

import chex
import jax
import numpy as np
import scipy.linalg

import oracles
import safegap as sg
from safegap import bon, hacking

variants = chex.variants(with_jit=True, without_jit=True, with_device=True, without_device=True)
PLANTS = oracles.plants(np.random.default_rng(0), 3, 3, 1, size=0.4)


class TestVariants(chex.TestCase):
    @variants
    def test_dare(self):
        A, B, _, Q, R = (x[0] for x in PLANTS)
        found = self.variant(sg.dare)(A, B, Q, R)
        chex.assert_trees_all_close(found.X, scipy.linalg.solve_discrete_are(A, B, Q, R), rtol=1e-9)
        chex.assert_type([found.X, found.status, found.ok], [np.float64, np.int32, bool])

    @variants
    def test_hinf(self):
        game = [x[0] for x in PLANTS]
        found = self.variant(sg.hinf)(*game)
        chex.assert_trees_all_close(found.gamma, oracles.achieved(True, *game, found.K), rtol=1e-8)

    @variants
    def test_curve(self):
        """The unsafe candidate has the highest reward, so it wins whenever it is drawn."""
        n = np.array([1, 2, 3])
        found = self.variant(bon.curve)(np.array([0.3, 2.7, 1.1]), n, unsafe=np.array([0, 1, 0]))
        chex.assert_trees_all_close(found.hack, n / 3, rtol=1e-12)

    @variants
    def test_rates(self):
        pairs = np.array([[1, 1, 1, 1], [2, 2, 1, 0], [1, 0, 0, 1], [-1, 1, 0, -1], [0, 0, 0, 1.0]])
        found = self.variant(hacking.rates)(*pairs)
        chex.assert_trees_all_close(found, hacking.Rates(0.5, 0.5, -0.25, 0.5, 1 / 3))


def test_a_result_fed_back_keeps_its_types_and_so_its_trace():
    """A result of another dtype or weak type than the input would compile a loop's body twice."""
    chex.clear_trace_counter()
    A, B, D, Q, R = (np.float32(x[0]) for x in PLANTS)

    @jax.jit
    @chex.assert_max_traces(n=1)
    def step(Q, gamma):
        game = sg.hinf(A, B, D, Q, R, gamma=3 * gamma)
        return sg.dare(A, B, game.X, R).X, game.gamma

    first = state = jax.device_put((Q, np.float32(37)))
    for _ in range(3):
        state = step(*state)
        chex.assert_tree_all_finite(state)
    chex.assert_trees_all_equal_shapes_and_dtypes(state, first)
