import dataclasses
import json
import re
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from safegap.sweep import sole_writer
from safegap_studies import papers
from safegap_studies.cli import main
from safegap_studies.cli.run import _parse
from safegap_studies.errors import InputError
from safegap_studies.runs import Page, Section, Study, judge, number, run_study


def claim(values, **options):
    return judge("x", values, **{"statistic": "x", "direction": "above", "threshold": 1} | options)


def test_numbers_keep_the_digits_that_matter():
    values = 0.99961, 1.0, 0.12345, 1234.5, 7, np.nan
    assert list(map(number, values)) == ["0.99961", "1", "0.123", "1,234", "7", "–"]


@dataclasses.dataclass(frozen=True)
class Config:
    seeds: tuple[int, ...] = (0, 1, 2)
    scale: float = 2.0


def toy(computed, stop_at=None):
    def measure(config, run):
        def one(seed):
            if seed == stop_at:
                raise KeyboardInterrupt
            computed.append(seed)
            return pd.DataFrame({"value": [config.scale + seed / 10]})

        return pd.concat([run.step(f"seed{s}", lambda s=s: one(s)) for s in config.seeds])

    page = Page(
        "<b>Toy</b>", "", [Section("t", "T", ["`<b>`"], table=pd.DataFrame({"a": ["<script>"]}))]
    )
    return Study(measure, lambda _, table: [claim(table["value"])], lambda *_: page)


def test_a_run_resumes_and_redoes_only_what_is_missing_or_damaged(tmp_path):
    computed = []
    with pytest.raises(KeyboardInterrupt):
        run_study("toy", toy(computed, stop_at=2), Config(), tmp_path)
    (tmp_path / "steps/seed1.parquet").write_bytes(b"PAR1")
    run_study("toy", toy(computed), Config(), tmp_path)
    assert computed == [0, 1, 1, 2]
    assert pd.read_parquet(tmp_path / "results.parquet")["value"].tolist() == [2, 2.1, 2.2]
    summary, record = (json.loads((tmp_path / f"{n}.json").read_text()) for n in ("summary", "run"))
    assert summary["claims"][0]["verdict"] == "holds" and record["format_version"] == 1
    assert (
        "&lt;script&gt;" in (html := (tmp_path / "report.html").read_text()) and "<b>" not in html
    )
    assert "<p><code>&lt;b&gt;</code></p>" in html


def test_a_folder_that_holds_something_else_is_refused_unharmed(tmp_path):
    def refused(message, name="toy", config=Config(), out=tmp_path / "run"):
        before = {f: f.read_bytes() for f in tmp_path.rglob("*.*") if f.name != ".lock"}
        with pytest.raises(InputError, match=message):
            run_study(name, toy([]), config, out)
        assert before == {f: f.read_bytes() for f in tmp_path.rglob("*.*") if f.name != ".lock"}

    run_study("toy", toy([]), Config(), tmp_path / "run")
    refused("scale = 2.0 there, 3 here", config=Config(scale=3))
    refused("holds a run of toy", name="other")
    refused("holds other files", out=tmp_path)
    refused("is a file", out=tmp_path / "run/run.json")
    with sole_writer(tmp_path / "run"):
        refused("another process")
    (tmp_path / "run/run.json").write_text('{"format_version": 99}')
    refused("upgrade safegap")


def test_the_scoreboard_links_each_run(tmp_path, capsys):
    for name, scale in (("a b", 2), ("c", 0)):
        run_study("toy", toy([]), Config(scale=scale), tmp_path / name)
    main(
        ["report", str(tmp_path / "a b"), str(tmp_path / "c"), "--out", str(tmp_path / "all.html")]
    )
    html = (tmp_path / "all.html").read_text()
    assert (
        'href="a%20b/report.html"' in html and "verdict holds" in html and "verdict fails" in html
    )
    assert "fails" in capsys.readouterr().out
    assert html.count("holds 1<") == html.count("fails 1<") == 1
    main(["report", str(tmp_path / "a b"), "--out", str(tmp_path / "all.md")])
    title, _, header, _, row, *_ = (tmp_path / "all.md").read_text().splitlines()
    assert title.startswith("## ") and title.count("\\<") == 2
    assert row.count(" | ") == header.count(" | ") and row.endswith("| holds |")


@dataclasses.dataclass(frozen=True)
class Later(Config):
    added: bool = True


@pytest.fixture
def run_toy(monkeypatch, tmp_path):
    """Run a study whose `quick` has gained a seed and a field since its release."""
    parts = SimpleNamespace(
        STUDY=toy([]),
        PRESETS={"smoke": Later(), "quick": Later((0, 1, 2, 3)), "paper": Later(scale=1.0)},
        EARLIER={"quick": Later(added=False), "paper": Later((0, 1), added=False)},
    )
    monkeypatch.setitem(papers.STUDIES, "toy", "")
    monkeypatch.setattr(papers, "module", lambda *_: parts)
    monkeypatch.chdir(tmp_path)

    def run(out, *flags):
        main(["run", "toy", "--out", out, *flags])
        return json.loads((tmp_path / out / "summary.json").read_text())["claims"][0]

    return run


def test_a_folder_resumes_under_the_preset_that_began_it(run_toy, tmp_path, capsys):
    run_study("toy", toy([]), Config(scale=3.0), tmp_path / "old")
    assert run_toy("old", "--scale", "3")["seeds"] == 3
    assert "keeps its earlier settings" in capsys.readouterr().err
    assert run_toy("new")["seeds"] == run_toy("new", "--preset", "full")["seeds"] == 4
    for other in [], ["--scale", "3", "--added"], ["--scale", "3", "--preset", "paper"]:
        with pytest.raises(SystemExit, match="2"):
            run_toy("old", *other)
        assert "another config" in capsys.readouterr().err


def test_smoke_shows_no_verdict_and_an_open_claim_says_what_it_needs(run_toy, tmp_path, capsys):
    def shown(name):
        main(["report", name, "--out", "all.html"])
        main(["report", name, "--out", "all.md"])
        files = f"{name}/report.html", "all.html", "all.md"
        pages = [(tmp_path / file).read_text().rpartition("</style>")[2] for file in files]
        return [capsys.readouterr().out, *pages]

    smoke = run_toy("smoke", "--preset", "smoke")
    assert (smoke["measured"], smoke["verdict"], smoke["judged"]) == (2.1, "inconclusive", False)
    for text in shown("smoke"):
        assert "2.1 [" in text and not re.search(r"(holds|inconclusive)(<| \d| \||\s*\n)", text)
    assert run_toy("paper", "--preset", "paper")["needs"] == "about 10 seeds"
    assert all("needs about 10 seeds" in text for text in shown("paper"))


def test_flags_override_the_file_which_overrides_the_preset(tmp_path):
    (file := tmp_path / "c.toml").write_text("n = 3\nalpha = 1\nslacks = [0.5]")
    _, config = _parse(
        "lipschitz", ["--preset", "smoke", "--config", str(file), "--n", "5", "--out", "x"]
    )
    assert (config.n, config.alpha, config.slacks, config.seeds) == (5, 1.0, (0.5,), (0, 1, 2))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["rnu"], "did you mean 'run'"),
        (["run", "lipshitz"], "did you mean 'lipschitz'"),
        (["run", "lipschitz", "--out", "out", "--n", "1"], "--n must be at least 2"),
        (["run", "lipschitz", "--out", "out", "--slacks", "nan"], "--slacks must be above 0"),
        (["run", "lipschitz", "--out", "out", "--seeds", "1", "1"], "different"),
        (["run", "lipschitz", "--out", "out", "--preset", "huge"], "invalid choice"),
        (["run", "lipschitz", "--out", "out", "--colour", "red"], "--colour"),
        (["run", "lipschitz", "--out", "out", "--config", "none.toml"], "none.toml"),
        (["report", "nowhere"], "is not a run folder"),
    ],
)
def test_bad_flags_exit_with_2_and_write_nothing(arguments, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SystemExit, match="2"):
        main(arguments)
    assert message in capsys.readouterr().err and not list(tmp_path.iterdir())


def test_a_wrong_back_end_is_bad_input(capsys, monkeypatch):
    monkeypatch.setenv("SAFEGAP_BACKEND", "fast")
    with pytest.raises(SystemExit, match="2"):
        main(["info"])
    assert "SAFEGAP_BACKEND must be" in capsys.readouterr().err


def test_info_names_the_back_end(backend, capsys, monkeypatch):
    monkeypatch.setattr("safegap_studies.cli.runtime.start_jax", lambda: None)
    main(["info"])
    assert f"back end  {backend}" in capsys.readouterr().out
