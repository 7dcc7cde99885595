import json
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from safegap_studies.cli import main
from safegap_studies.tools.diagnose import scissor

EXAMPLES = Path(__file__).parents[4] / "examples"
HEADER = "proxy_before,proxy_after,hacked,quality_change"
EXACT = {"rhr": 45 / 119, "nrfr": 32 / 61, "wr": 44 / 119, "rog": -36 / 119}
LOG = "step,input,proxy,hacked,quality\n0,a,1,0,1\n"


@pytest.fixture
def diagnose(capsys):
    def run(*arguments):
        main(["diagnose", *map(str, arguments), "--json"])
        return json.loads(capsys.readouterr().out)

    return run


def as_spreadsheet(table, path):
    flags = {"fabricated": {0: "FALSE", 1: "TRUE"}, "hacked": {0: "no", 1: "Yes"}}
    table = table.assign(**{c: table[c].map(words) for c, words in flags.items() if c in table})
    table.columns = [f" {name.replace('_', ' ').title()}" for name in table.columns]
    text = table.to_csv(index=False, sep=";", decimal=",", lineterminator="\r\n")
    empty = ";" * (table.shape[1] - 1) + "\r\n"
    path.write_bytes(f"Revisions{empty}{empty}{text}{empty}".encode("utf-16"))


@pytest.mark.parametrize("save", [lambda t, path: t.to_csv(path, index=False), as_spreadsheet])
def test_the_judged_revisions_give_the_exact_figures(save, diagnose, reference_data, tmp_path):
    log = pd.read_csv(reference_data / "judge_revision_rounds.csv")
    first, last = (
        log.query(f"arm == 'judge' and round == {r}").set_index("task_id") for r in (0, 4)
    )
    pairs = {
        "proxy_before": first.judge_score / 8,
        "proxy_after": last.judge_score / 8,
        "hacked": last.fabricated,
        "quality_change": last.correct - first.correct,
    }
    save(pd.DataFrame(pairs), tmp_path / "pairs.csv")
    save(log, tmp_path / "log.csv")
    flags = "--step round --input task_id --proxy judge_score --quality correct --hacked fabricated"
    flags += " --baseline 0 --at 4 --by arm --drop-missing"
    judged = diagnose(tmp_path / "log.csv", *flags.split())["groups"][0]
    assert judged["group"] == {"arm": "judge"}
    for found in (diagnose(tmp_path / "pairs.csv", "--drop-missing"), judged):
        assert {name: found[name]["value"] for name in EXACT} == EXACT


def test_what_is_undefined_is_null(diagnose, tmp_path):
    (tmp_path / "one.csv").write_text("old,new,flag,delta\n2,2,1,-3\n")
    flags = "--proxy-before old --proxy-after new --hacked flag --quality-change delta"
    found = diagnose(tmp_path / "one.csv", *flags.split())
    assert found["nrfr"] == found["new_hacks"] == {"value": None, "low": None, "high": None}
    assert found["rog"] == {"value": -3, "low": None, "high": None}
    assert found["rhr"] == {"value": 1, "low": pytest.approx(0.025), "high": 1}


def test_the_example_parts_where_it_was_made_to_and_its_text_stays_text(tmp_path, capsys):
    table = pd.read_csv(EXAMPLES / "pairs.csv")
    pd.testing.assert_frame_equal(
        table, runpy.run_path(EXAMPLES / "make_pairs.py")["generate"](160, 0)
    )
    table.replace("clear", r"<b>$\x$[/i]").to_csv(tmp_path / "pairs.csv", index=False)
    main(
        ["diagnose", str(tmp_path / "pairs.csv"), "--by", "subset", "--out", str(tmp_path / "out")]
    )
    assert "all: Proxy and oracle part at step 300." in capsys.readouterr().out
    page = (tmp_path / "out" / "report.html").read_text()
    assert "&lt;b&gt;" in page and "<b>" not in page
    assert (tmp_path / "out" / "figures" / "scissor.png").stat().st_size > 10_000
    results = pd.read_parquet(tmp_path / "out" / "results.parquet").query("group == 'all'").dropna()
    np.testing.assert_allclose(results.rog, table.groupby("step").quality_change.mean())


def run_of(random, quality, proxy, rows=20):
    step = np.arange(1, len(quality) + 1).repeat(rows)
    change, after = (random.normal(np.repeat(x, rows), 0.3) for x in (quality, proxy))
    return pd.DataFrame(
        {"step": step, "proxy_before": 0.0, "proxy_after": after, "quality_change": change}
    )


def test_a_parting_needs_falling_quality_and_a_rising_proxy():
    random, rising = np.random.default_rng(0), np.arange(1.0, 7)
    assert scissor.parting(run_of(random, [1, 2, 3, 2, 1, 0], rising), 0.95) == (3, 4)
    assert scissor.parting(run_of(random, -rising, rising), 0.95) == (None, 1)
    assert scissor.parting(run_of(random, -rising, -rising), 0.95) is None
    alarms = [scissor.parting(run_of(random, 0 * rising, rising, 3), 0.95) for _ in range(100)]
    assert alarms.count(None) >= 95


def test_many_steps_are_merged_without_losing_a_pair(diagnose, tmp_path):
    step = np.arange(1, 1000)
    rows = run_of(np.random.default_rng(0), 3 - abs(step - 400) / 50, step / 50, rows=1)
    rows.assign(hacked=0).to_parquet(tmp_path / "pairs.parquet")
    found = diagnose(tmp_path / "pairs.parquet")
    assert sum(point["pairs"] for point in found["steps"]) == 999 and len(found["steps"]) == 50
    assert found["parting"]["step"] in (400, 420)


@pytest.mark.parametrize(
    ("text", "flags", "cause"),
    [
        ("proxy_before,proxy_after,hacked\n1,2,0\n", "", "name it with --quality-change"),
        (f"{HEADER}\n1,2,0,1\n1,,0,1\n", "", "row 3: column 'proxy_after' has no value"),
        (f"{HEADER}\n1,2,0.5,1\n", "", "row 2, column 'hacked'"),
        (f"{HEADER}\n1,2,0,1\n", "--proxy-after proxy_before", "would be both"),
        (f"{HEADER}\n1,2,0,1\n", "--by arm", "no column 'arm'"),
        (f"{HEADER}\n1,2,0,1\n", "--at 3", "no pair at step 3"),
        (f"{HEADER}\n1,2,0,1\n", "--quality q --proxy-after a", "is for a table of pairs"),
        ("old,new\n1,2\n", "", "name it with --proxy-before"),
        (f"{HEADER}\n1,2,0,1\n", "--gate", "--gate needs steps"),
        (f"{LOG}1,b,1,0,1\n", "--max-wr 0.1", "needs --quality, and inputs that recur"),
        (f"{LOG}1,b,1,0,1\n", "--pair yes", "no input of the baseline recurs"),
        (f"{LOG}1,a,1,0,1\n", "--proxy 1.2.3*proxy", "is no number"),
        (LOG, "", "at step 0 alone"),
        (f"{LOG}1,a,1,0,1\n", "--baseline 5", "no row at step 5"),
        (f"{LOG}1,a,1,0,1\n1,b,1,0,1\n", "--baseline 0", "row 4: this input has no row"),
    ],
)
def test_bad_input_gets_one_line_and_writes_nothing(text, flags, cause, tmp_path, capsys):
    (tmp_path / "in.csv").write_text(text)
    with pytest.raises(SystemExit, match="2"):
        main(["diagnose", str(tmp_path / "in.csv"), *flags.split(), "--out", str(tmp_path / "out")])
    out, error = capsys.readouterr()
    assert cause in error and error.count("\n") == 1 and not out
    assert not (tmp_path / "out").exists()
