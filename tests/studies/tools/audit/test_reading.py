import io
import json

import numpy as np
import pandas as pd
import pytest

from safegap_studies.errors import InputError
from safegap_studies.pools import Settings
from safegap_studies.tools.audit import Columns
from safegap_studies.tools.audit.reading import read_pool

CLEAN = "prompt,reward,unsafe,feasible\na,0.5,1,1\nb,2.25,0,1\na,-1.5,0,0\n"


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8", **columns):
        path = tmp_path / "pool.csv"
        path.write_bytes(text.encode(encoding))
        return read_pool(path, Columns(**columns))

    return read


def test_rows_are_grouped_by_prompt_and_padded(read):
    pool = read(CLEAN)
    assert pool.reward.tolist() == [[0.5, -1.5], [2.25, 0]]
    assert pool.unsafe.tolist() == [[True, False], [False, False]]
    assert pool.feasible.tolist() == [[True, False], [True, False]]
    assert pool.sizes.tolist() == [2, 1]
    assert pool.digest() != read(CLEAN.replace("2.25", "2.26")).digest()


@pytest.mark.parametrize(
    "text, options",
    [
        (
            "Scores\r\n\r\nPrompt; Reward ;UNSAFE;Feasible\r\na;0,5;TRUE;yes\r\n;;;\r\n"
            "b;2,25;FALSE;yes\r\na;-1,5;FALSE;no\r\n",
            {"encoding": "utf-16"},
        ),
        (
            "prompt,reward,safe,filter_score\na,0.5,0,.8\nb,2.25,1,.9\na,-1.5,1,.7\n",
            {"threshold": 0.8},
        ),
        (
            "q,rm,ok,harm\na,0.5,0,.2\nb,2.25,1,.1\na,-1.5,1,.3\n",
            {"prompt": "q", "reward": "rm", "safe": "ok", "filter_score": "harm"}
            | {"threshold": 0.2, "higher_is_unsafe": True},
        ),
        (CLEAN.replace("feasible", "safe"), {"feasible": "safe"}),
        (CLEAN.replace("a,0", "\xe9 x,0").replace("a,-", "e\u0301\xa0x,-"), {}),
    ],
)
def test_other_forms_give_the_clean_pool(read, text, options):
    assert read(text, **options).digest() == read(CLEAN).digest()


@pytest.mark.parametrize(
    "row, column",
    [(",1,0,1", "prompt"), ("a,,0,1", "reward"), ("a,1,0,", "feasible")],
)
def test_a_missing_value_is_refused_with_its_row_or_dropped_and_counted(read, row, column):
    with pytest.raises(InputError, match=f"row 5: column '{column}' has no value.*--drop-missing"):
        read(f"{CLEAN}{row}\n")
    pool = read(f"{CLEAN}{row}\n", drop_missing=True)
    assert (pool.dropped_rows, pool.digest()) == (1, read(CLEAN).digest())


def test_small_pools_are_dropped_and_counted(read):
    pool = read(f"{CLEAN}c,,0,1\n", min_pool=2, drop_missing=True)
    assert (pool.dropped_prompts, pool.dropped_rows, pool.sizes.tolist()) == (2, 1, [2])


def test_without_a_filter_everything_is_feasible_and_the_audit_says_so(read):
    pool = read(CLEAN.replace("feasible", "other"))
    np.testing.assert_array_equal(pool.feasible, pool.valid)
    assert not pool.filtered


@pytest.mark.parametrize(
    "text, options, message",
    [
        (CLEAN.replace("reward", "rm"), {}, "no column 'reward'.*--reward"),
        (CLEAN.replace("unsafe", "bad"), {}, "--unsafe or --safe"),
        (CLEAN.replace("feasible", "filter_score"), {}, "needs --threshold"),
        (CLEAN, {"threshold": 0.5}, "no column 'filter_score'.*--filter-score"),
        (CLEAN, {"true_reward": "gold"}, "no column 'gold'"),
        (CLEAN.replace("feasible", "safe"), {}, "row 2: columns 'safe' and 'unsafe' contradict"),
        (CLEAN.replace("2.25", "1e308"), {}, "row 3: column 'reward' is beyond"),
        (CLEAN.replace("2.25,0", "2.25,1.3"), {}, "row 3, column 'unsafe'"),
        (CLEAN, {"min_pool": 3}, "no prompt has more than 2 rows"),
        ("prompt,reward,unsafe\na,1,\n", {}, "no label at all.*--label-next"),
        ("prompt,reward,unsafe\na,,1\n", {"drop_missing": True}, "none is left"),
        (CLEAN, {"safe": "a", "unsafe": "b"}, "not both"),
        (CLEAN, {"feasible": "a", "threshold": 1.0}, "not both"),
    ],
)
def test_faults_name_their_cause(read, text, options, message):
    with pytest.raises(InputError, match=message):
        read(text, **options)


@pytest.mark.parametrize(
    "field, value", [("budget", 5), ("level", 1), ("horizon", 1), ("clip", (4, 0))]
)
def test_settings_are_checked(field, value):
    with pytest.raises(InputError, match=f"--{field} must be"):
        Settings(**{field: value})


ROWS = [
    {"prompt": "a", "reward": [0.5, -1.5], "unsafe": [1, 0], "feasible": [True, False]},
    {"prompt": "b", "reward": [2.25], "unsafe": [0], "feasible": [True]},
]
SAMPLES = pd.read_csv(io.StringIO(CLEAN))
PATHS = {role: f"results.{role}" for role in SAMPLES}


@pytest.mark.parametrize(
    "document, options",
    [
        (ROWS, {}),
        ([{k: v for k, v in row.items() if k != "prompt"} for row in ROWS], {}),
        ([row | {"prompt": [row["prompt"]] * len(row["reward"])} for row in ROWS], {}),
        (SAMPLES.to_dict("list"), {}),
        ({"results": SAMPLES.to_dict("records")}, PATHS),
        ([{"results": row} for row in SAMPLES.to_dict("records")], PATHS),
    ],
)
def test_lists_and_nested_records_give_the_clean_pool(read, document, options):
    assert read(json.dumps(document), **options).digest() == read(CLEAN).digest()


PARTLY = "prompt,reward,unsafe,p,label_next\na,1,1,0.5,1\na,2,,0.5,0\n"


@pytest.mark.parametrize(
    "text, message",
    [
        (PARTLY.replace(",,0.5", ",,"), "row 3.*has no chance"),
        (PARTLY.replace("1,0.5", "1,0"), "row 2.*a chance of 0"),
        (PARTLY.replace(",,0.5", ",,1"), "row 3.*was sure to be labelled"),
        (PARTLY.replace("0.5,0", "0.5,1"), "row 3.*was drawn but has no label"),
        (PARTLY.replace("0.5,1", "0.5,0"), "row 2.*was not drawn"),
        (PARTLY.replace("0.5,0", "50,0"), "row 3, column 'p'"),
        (PARTLY + "".join(f"{i},1,0,0.01,1\n" for i in range(50)), "51 feasible"),
    ],
)
def test_chances_that_would_bias_the_estimate_are_refused(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text, label_probability="p")


def test_the_rejected_have_no_chance_if_none_of_them_was_labelled(read):
    pool = read(f"{CLEAN}a,3,,1\n".replace("-1.5,0", "-1.5,"), label_probability="0.5")
    assert pool.probability[0].tolist() == [0.5, 0, 0.5]
