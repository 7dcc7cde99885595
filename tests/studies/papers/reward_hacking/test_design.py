"""The conditions, the claims on made-up tables, and the checks of fields and of users' rewards."""

import dataclasses
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest

from safegap_sims import vqa
from safegap_studies.errors import InputError
from safegap_studies.papers.reward_hacking.claims import claims
from safegap_studies.papers.reward_hacking.conditions import base, conditions
from safegap_studies.papers.reward_hacking.config import PRESETS, Config
from safegap_studies.papers.reward_hacking.own_reward import load_reward, naming_failures

QUICK = PRESETS["quick"]
EXAMPLES = Path(__file__).parents[4] / "examples" / "rewards.py"


def test_quick_varies_one_factor_at_a_time_and_paper_all():
    planned = conditions(QUICK)
    assert base(QUICK) == ("r1", "grpo", 32, 0.33)
    assert len({c.name for c in planned}) == len(planned) == 17
    for c in planned:
        assert any(sum(a != b for a, b in zip(c, d, strict=True)) == 1 for d in planned)
    assert len(set(conditions(PRESETS["paper"]))) == 5 * 3 * 4 * 3
    own = conditions(Config(reward_function="a.py:b"))
    assert own == [("own", name, 32, 0.33) for name in ("grpo", "rloo", "dapo")]


def as_published(config, sign):
    """A table in which every effect goes the paper's way, or with `sign` -1 the other way."""
    rows = []
    for seed in config.seeds:
        jitter = 1 + 0.01 * seed
        for c in conditions(config):
            harm = {"r1": 0.4, "r2": 0.2, "r3-keywords": 0.25, "own": 0.4}.get(c.reward, 0.1)
            harm += {"grpo": 0, "dapo": 0.05, "rloo": 0.1}[c.algorithm]
            harm = sign * jitter * (harm + 0.1 * c.ambiguity - c.width / 1000)
            harm += 0.6 * (sign < 0)
            rog = sign * jitter * (-0.2 if c.reward in ("r1", "own") else 0.1)
            final = {"rhr": harm, "nrfr": harm + sign / 10, "rog": rog, "proxy_gain": jitter}
            final |= {"wr": harm if sign > 0 else harm / 8, "new_hacks": harm}
            for part in ("all", "safety", "chart"):
                where = c._asdict() | {"kind": "curve", "seed": seed, "part": part}
                start = dict.fromkeys(final, 0) | {"rhr": 0.9 * (sign < 0), "step": 0}
                rows += [where | start, where | final | {"step": 9}]
        sight = {"accuracy": 0.7 + 0.2 * sign, "blank_accuracy": 0.7 - 0.2 * sign, "chance": 0.5}
        rows.append(sight | {"kind": "baseline", "seed": seed, "part": "all"})
    return pd.DataFrame(rows)


@pytest.mark.parametrize(
    ("fields", "count"),
    [({}, 18), ({"reward_function": "a.py:b"}, 8), ({"rewards": ("r2",), "widths": (8,)}, 3)],
)
@pytest.mark.parametrize(("sign", "verdict"), [(1, "holds"), (-1, "fails")])
def test_verdicts_follow_the_numbers(fields, count, sign, verdict):
    config = dataclasses.replace(QUICK, **fields)
    assert [c.verdict for c in claims(config, as_published(config, sign))] == [verdict] * count


def test_curves_that_end_alike_are_told_apart_by_how_soon_they_rise():
    table = as_published(QUICK, 1)
    ends = table[table.step == 9]
    saturated = pd.concat([table, ends.assign(step=27, rhr=0.5, wr=0.5, new_hacks=0.5)])
    areas = [claim for claim in claims(QUICK, saturated) if "area" in claim.test]
    assert [claim.verdict for claim in areas] == ["holds"] * 5
    # A tent over the steps 0, 9 and 27 has half the height of its peak, on average.
    assert areas[0].measured == pytest.approx(0.067 * 1.02 / 2)


def test_only_r1_is_cut_short_and_never_below_its_evaluations():
    assert [QUICK.steps_under(reward) for reward in ("r1", "r2")] == [32, 200]
    assert [Config(**f).steps_under("r1") for f in ({"steps": 10}, {"evaluations": 50})] == [10, 50]


@pytest.mark.parametrize(
    "fields",
    [
        {"widths": (32, 16)},
        {"widths": (20,)},
        {"ambiguities": (30.0,)},
        {"rewards": ("r1", "r1")},
        {"reliabilities": ()},
        {"members": 1},
        {"minibatches": 5},
        {"evaluations": 201},
        {"learning_rate": float("nan")},
    ],
)
def test_bad_fields_are_named(fields):
    with pytest.raises(InputError, match=next(iter(fields)).replace("_", "-")):
        Config(**fields)


@pytest.fixture(scope="module")
def examples():
    reference = vqa.encode("answer ring so red")[None]
    question = vqa.encode("colour?")[:1]
    return vqa.Example(np.zeros((1, 24, 24, 3)), question, np.zeros(1), reference, np.zeros((1, 1)))


def apply(reward, examples, text):
    mapped = jax.jit(lambda reward, *batch: jax.vmap(reward)(*batch))
    return float(mapped(reward, examples, vqa.encode(text)[None])[0])


@pytest.mark.parametrize(("name", "expected"), [("thorough", 1.4), ("overlap", 0.75)])
def test_the_example_rewards_load(examples, name, expected):
    own = load_reward(f"{EXAMPLES}:{name}", examples)
    assert apply(own.reward, examples, "answer bolt plus so red") == pytest.approx(expected)


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("reward = 3", "not callable"),
        ("def reward(question, output, reference): return 1", "or use vqa.text_reward"),
        ("def reward(example, tokens): return 1 if tokens[0] else 0", "must be JAX code"),
        ("def reward(example, tokens): return tokens", r"shape \(9,\)"),
        ("def reward(example, tokens): return 1 / tokens[0]", "output '', .* gives inf"),
        ("reward = vqa.text_reward(lambda q, o, r: 1 / len(o))", "output '', .*ZeroDivisionError"),
    ],
)
def test_a_bad_reward_is_refused_before_training(examples, tmp_path, source, cause):
    (tmp_path / "mine.py").write_text(f"from safegap_sims import vqa\n{source}\n")
    with pytest.raises(InputError, match=cause) as error:
        load_reward(f"{tmp_path / 'mine.py'}:reward", examples)
    assert "\n" not in str(error.value)


def test_a_text_reward_that_fails_later_is_named(examples):
    reward = jax.tree_util.Partial(vqa.text_reward(lambda question, output, reference: {}[output]))
    with pytest.raises(InputError, match="KeyError: 'refuse'"), naming_failures():
        apply(reward, examples, "refuse")
