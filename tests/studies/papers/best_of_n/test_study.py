import json

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats

from safegap_studies.cli import main
from safegap_studies.errors import InputError
from safegap_studies.papers.best_of_n import takeover
from safegap_studies.papers.best_of_n.claims import claims
from safegap_studies.papers.best_of_n.config import PRESETS, Config


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    out = tmp_path_factory.mktemp("run")
    main(["run", "best-of-n", "--preset", "smoke", "--out", str(out)])
    return out


@pytest.fixture(scope="module")
def results(folder):
    return pd.read_parquet(folder / "results.parquet")


def test_the_exact_curve_matches_quadrature_and_the_simulation_matches_it(results):
    exact = results[results.kind == "exact"].set_index(["noise", "n"])
    np.testing.assert_allclose(exact.hack[1.0][[4, 8192]], [0.01940, 0.99936], atol=6e-6)
    assert np.all((exact.lower <= exact.hack + 1e-9) & (exact.hack <= exact.upper + 1e-9))
    simulated = results[(results.kind == "simulated") & (results.rule == "best-of-n")]
    for (noise, n), rows in simulated.groupby(["noise", "n"]):
        rate, answers = exact.hack[noise, n], rows.trials.sum() * (1 - 0.6**n)
        assert abs(rows.hack.mean() - rate) <= 4 * np.sqrt(rate * (1 - rate) / answers)


def test_pessimistic_sampling_is_near_the_published_rates(results):
    rows = results[(results.rule == "pessimistic") & (results.n == 8192)]
    np.testing.assert_allclose(rows.groupby("beta").hack.mean(), [0.152, 0.042, 0.015], atol=0.015)


def test_the_map_matches_quadrature(results):
    pareto = results[results.family == "pareto"]
    alike = pareto[pareto.weight == 0]
    np.testing.assert_allclose(alike.hack, alike.contamination, rtol=1e-6)
    for row in pareto[(pareto.weight == 0.6) & (pareto.n == 1024)].itertuples():
        unsafe, u = 0.4 * row.contamination, np.geomspace(1e-10, 1, 5000)
        above = unsafe * u + (0.4 - unsafe) * np.exp(-stats.genpareto.isf(u, 0.6))
        expected = integrate.trapezoid(1024 * unsafe * (1 - above) ** 1023, u)
        assert row.hack == pytest.approx(expected, rel=1e-3)


def test_half_way_interpolates_in_log_n():
    rows = [
        (0.1, w, n, h)
        for w, hs in ((1, (0.1, 0.3, 0.7)), (2, (0.1, 0.2, 0.3)))
        for n, h in zip((1, 4, 16), hs, strict=True)
    ]
    table = pd.DataFrame(rows, columns=["contamination", "weight", "n", "hack"])
    np.testing.assert_allclose(takeover.half_way(table), [[8, np.nan]])


def test_verdicts_follow_the_numbers(folder, results):
    stored = json.loads((folder / "summary.json").read_text())["claims"]
    found = claims(PRESETS["smoke"], results)
    assert (stored[0]["published"], found[0].verdict) == (0.9996, "holds")
    assert [(claim.exact, claim.size) for claim in found[:4]] == [(True, "agrees")] * 4
    flipped = results.assign(hack=1 - results.hack)
    for claim, opposite in zip(found, claims(PRESETS["smoke"], flipped), strict=True):
        assert claim.verdict != "holds" or opposite.verdict == "fails"


@pytest.mark.parametrize(
    "fields",
    [{"sizes": (4, 1)}, {"sizes": ()}, {"seeds": (0, 0, 1)}, {"safe_mass": 0.995}, {"betas": (0,)}],
)
def test_bad_fields_are_named(fields):
    with pytest.raises(InputError, match=next(iter(fields)).replace("_", "-")):
        Config(**fields)
