import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree
from scipy import special, stats

from safegap import tails
from safegap.tails import _competition
from safegap.tails._split import split


@pytest.mark.parametrize("shape", [-0.6, 0.0, 0.5])
def test_nuts_gives_the_posterior_that_a_grid_does(shape):
    y = stats.genpareto.rvs(shape, scale=5, size=40, random_state=1)
    posterior = tails.sample_gpd(y, 0)
    assert posterior.ok
    xi, log_scale = np.meshgrid(np.linspace(-1.5, 1.8, 200), np.linspace(-1.5, 2, 200))
    scale = np.median(y) * np.exp(log_scale)
    spreads = 0.3 * np.exp(stats.norm.ppf((np.arange(20) + 0.5) / 20))
    prior = stats.norm.pdf(log_scale[..., None], 0, np.hypot(2, spreads)).mean(axis=-1)
    density = stats.genpareto.logpdf(y, xi[..., None], scale=scale[..., None]).sum(axis=-1)
    weights = special.softmax(density + np.log(prior) + stats.norm.logpdf(xi, 0, 0.5))
    for draws, grid in ((posterior.shape, xi), (posterior.scale, scale)):
        mean = np.sum(weights * grid)
        sd = np.sqrt(np.sum(weights * (grid - mean) ** 2))
        assert draws.mean() == pytest.approx(mean, abs=0.15 * sd)
        assert draws.std() == pytest.approx(sd, rel=0.12)
    assert np.all(posterior.scale + posterior.shape * y.max() > 0)


def test_a_posterior_that_cannot_be_sampled_says_so():
    posterior = tails.sample_gpd(np.ones(40), 0)
    assert "did not converge" in posterior.reason
    assert np.isnan(posterior.shape).all()


@pytest.mark.parametrize(
    "changes, fault",
    [
        ({}, ""),
        ({"rhat": 1.2}, "R-hat is 1.200"),
        ({"rhat": np.nan}, "R-hat is nan"),
        ({"ess": 30}, "size is 30"),
        ({"divergences": 6}, "6 of 1000 draws diverged"),
    ],
)
def test_each_diagnostic_can_fail_a_fit(changes, fault):
    good = {"rhat": 1.01, "ess": 400, "divergences": 5, "draws": 1000}
    found = tails.Diagnostics(**good | changes).fault
    assert fault in found
    assert bool(found) == bool(fault)


def test_the_sampled_density_is_the_stated_model_with_its_jacobian():
    random = np.random.default_rng(0)
    reward, unsafe = random.normal(size=(3, 30)), random.random((3, 30)) < [[0], [0.4], [0.9]]
    everyone = jnp.ones((3, 30), bool)
    data = _competition.prepare(
        split(jnp.array(reward), jnp.array(unsafe), everyone, everyone, None)
    )

    def evaluate(raw):
        density, parameters = _competition.model(raw[:11], raw[11:].reshape(3, 3), data)
        return ravel_pytree(parameters)[0], (density, parameters)

    differences, both = [], jax.jit(jax.jacfwd(evaluate, has_aux=True))
    for raw in random.normal(0, 1.5, (8, 20)):
        jacobian, (density, p) = jax.tree.map(np.asarray, both(raw))
        safe, other, share = p.safe_log_scale, p.unsafe_log_scale, p.share_logit
        terms = [
            stats.norm.logpdf([p.safe_shape, p.unsafe_shape], 0, 0.5),
            stats.norm.logpdf(p.slopes),
        ]
        for part, offset, sd, spread in (
            (safe, 0, 2, 0.3),
            (other, safe.values, 1.5, 0.2),
            (share, np.asarray(data.covariates) @ p.slopes, 3, 0.5),
        ):
            terms.append(stats.norm.logpdf([part.mean / sd, part.log_spread - np.log(spread)]))
            terms.append(
                stats.norm.logpdf(part.values, offset + part.mean, np.exp(part.log_spread))
            )
        label = np.asarray(data.is_unsafe)
        scale = np.exp(np.where(label, other.values[:, None], safe.values[:, None]))
        shape = np.where(label, p.unsafe_shape, p.safe_shape)
        terms.append(stats.genpareto.logpdf(data.excess, shape, scale=scale))
        terms.append(stats.bernoulli.logpmf(label, special.expit(share.values)[:, None]))
        differences.append(density - np.linalg.slogdet(jacobian)[1] - sum(map(np.sum, terms)))
    assert np.ptp(differences) < 1e-7
