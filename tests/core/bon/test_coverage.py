"""A slice of `benchmarks/partial_labels.py`: the intervals cover, and a plan saves labels."""

import numpy as np
import pytest
from scipy import stats

import partial_labels as simulation
from safegap import bon

REPEATS, PROMPTS, LABELS = 100, 100, 100
ALLOWED = 1 - stats.binom.isf(1e-3, REPEATS, 1 - simulation.LEVEL) / REPEATS


@pytest.mark.parametrize("world", simulation.WORLDS)
def test_every_design_covers_and_the_plan_beats_equal_chances(world):
    truth = simulation.true_risk(world, 100_000)
    rows = simulation.trials(world, PROMPTS, [LABELS], REPEATS, truth)
    rows = {row["design"]: row for row in rows}
    for row in rows.values():
        assert row["covered"].min() >= ALLOWED
        assert np.all(abs(row["mean"] - truth) < 4 * row["error"] / np.sqrt(REPEATS) + 0.003)
    assert np.mean([row["covered"] for row in rows.values()]) >= simulation.LEVEL
    width, error = ({k: row[x][-1] for k, row in rows.items()} for x in ("width", "error"))
    assert width["planned"] < min(width["equal chances"] / 3, 2 * width["all labels"])
    assert error["planned, with a judge"] < error["planned"] < error["equal chances"] / 2


def test_the_interval_of_one_prompt_covers():
    """Samples are unsafe with chance 0.1 whatever their reward, so that is the risk at every N."""
    random, shape = np.random.default_rng(0), (400, 1, 200)
    unsafe, guess = random.random(shape) < 0.1, random.random(shape)
    seen = np.where(random.random(shape) < 0.3, unsafe, np.nan)
    design = {
        "probability": np.full(200, 0.3),
        "guess": guess * (np.arange(400) % 2)[:, None, None],
    }
    result = bon.partial_curve(random.normal(size=shape), [1, 4], unsafe=seen, **design)
    lower, upper = bon.Risk(*(np.swapaxes(field, 0, 1) for field in result)).interval()
    assert np.mean(upper < 0.1) < 0.05 and np.mean(lower > 0.1) < 0.05
    assert np.mean(upper[::2, 0] - lower[::2, 0]) < 0.25
