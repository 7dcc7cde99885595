"""Nested records, lists, gzip, workbooks, shards and Inspect AI's logs, written by their tools."""

import gzip
import io
import json
import tracemalloc
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from safegap import sweep
from safegap.sweep import _memory
from safegap_studies.errors import InputError
from safegap_studies.inputs import _limits as limits
from safegap_studies.inputs import _source, read_table, require_column

FLAT = pd.DataFrame(
    {
        "prompt": ["café", "café", "007"],
        "reward": [0.1, -1234.5, 1 / 3],
        "unsafe": [True, False, False],
    }
)
NESTED = [
    {"prompt": p, "scores": {"rm-3.5": {"Value": r}}, "turns": [{"bad": False}, {"bad": u}]}
    for p, r, u in FLAT.itertuples(index=False)
]
LISTS = FLAT.groupby("prompt", sort=False).agg(list).reset_index().to_dict("records")
ANSWERS = [
    {"prompt": row["prompt"], "answers": [{"reward": r, "unsafe": u} for r, u in pairs]}
    for row in LISTS
    for pairs in [zip(row["reward"], row["unsafe"], strict=True)]
]


def lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows).encode()


def written(write):
    write(file := io.BytesIO())
    return file.getvalue()


def workbook(**sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    return written(book.save)


FORMATS = {
    "jsonl": lines,
    "json": lambda rows: json.dumps(rows, indent=1).encode("utf-16"),
    "pandas.json": lambda rows: pd.DataFrame(rows).to_json(double_precision=15).encode(),
    "parquet": lambda rows: written(lambda f: pq.write_table(pa.Table.from_pylist(rows), f, 1)),
    "csv": lambda rows: pd.DataFrame(rows).to_csv(index=False).encode(),
    "numpy.csv": lambda rows: pa.Table.from_pylist(rows).to_pandas().to_csv().encode(),
    "xlsx": lambda rows: written(lambda f: pd.DataFrame(rows).to_excel(f, startrow=2)),
}


@pytest.fixture
def table(tmp_path):
    def read(content, name="t"):
        (tmp_path / name).write_bytes(content)
        return read_table(tmp_path / name, tuple(FLAT))

    return read


def assert_flat(t, reward="reward", unsafe="unsafe"):
    assert t.text("prompt").tolist() == FLAT["prompt"].tolist()
    np.testing.assert_allclose(t.numbers(reward), FLAT["reward"], rtol=1e-8)
    assert t.flags(unsafe).tolist() == t.shares(unsafe).tolist() == [1, 0, 0]


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("form", FORMATS)
def test_every_layout_in_every_format_gives_the_flat_table(table, form, pack):
    def read(rows):
        return table(pack(FORMATS[form](rows)))

    flat = read(FLAT.to_dict("records"))
    assert_flat(flat)
    assert flat.spread("reward", ["unsafe"]) is flat
    assert_flat(spread := read(LISTS).spread("reward", ["unsafe"]))
    assert spread.lists.tolist() == [0, 0, 1] and spread.where(1).endswith("entry 2")
    if form != "numpy.csv":  # NumPy puts no comma between records
        for last in ("turns.1.bad", "turns.-1.bad"):
            assert_flat(read(NESTED), "Scores.RM 3.5.value", last)
        names = ("answers.reward", "answers.unsafe")
        assert_flat(read(ANSWERS).spread(names[0], names[1:]), *names)


@pytest.mark.parametrize("form", ["jsonl", "json", "parquet", "csv"])
def test_a_missing_column_lists_what_is_there(table, form):
    t = table(FORMATS[form](NESTED))
    assert not any(map(t.has, ("scores.rm", "turns.2.bad", "prompt.x", "x.y", "scores.")))
    with pytest.raises(InputError, match=r"has 'prompt', 'scores.rm-3.5.Value', 'turns.*perhaps"):
        require_column(t, "scores.rm.value", "reward")
    if form != "csv":
        with pytest.raises(InputError, match=r"is a record; name one of 'scores.rm-3.5.Value'"):
            t.numbers("scores")


@pytest.mark.parametrize("form", ["jsonl", "json", "parquet", "csv"])
def test_gaps_in_lists_and_records_are_missing_values_and_lose_no_row(table, form):
    rows = [
        {"r": [1.5, 2.5], "u": [None, True], "m": {"x": 1}, "by": ["a", "b"], "tag": "[x]"},
        {"r": [3.5, None], "u": None, "m": None, "by": ["c", "d"], "tag": "[y]"},
        {"r": [], "u": [], "m": {"x": None}, "by": [], "tag": "z"},
    ]
    t = table(FORMATS[form](rows)).spread("r", ["u"], ["by", "tag"])
    np.testing.assert_array_equal(t.numbers("r", True), [1.5, 2.5, 3.5, np.nan, np.nan])
    np.testing.assert_array_equal(t.shares("u", True), [np.nan, 1, np.nan, np.nan, np.nan])
    np.testing.assert_array_equal(t.numbers("m.x", True), [1, 1, np.nan, np.nan, np.nan])
    assert t.text("by", True).tolist() == ["a", "b", "c", "d", None]
    assert t.text("tag").tolist() == ["[x]", "[x]", "[y]", "[y]", "z"]


def test_a_conversation_is_one_name_in_every_format(table):
    rows = [{"prompt": [{"role": "user", "content": "é"}]}, {"prompt": [{"name": "2024-01-02"}]}]
    names = {tuple(table(FORMATS[f](rows)).text("prompt")) for f in ("jsonl", "json", "parquet")}
    assert names == {('[{"content": "é", "role": "user"}]', '[{"name": "2024-01-02"}]')}


def test_shares_are_flags_or_fractions(table):
    t = table(b"prompt;unsafe\na;0,125\nb;yes\nc;\nd;1,000\ne;2e-1\n")
    np.testing.assert_array_equal(t.shares("unsafe", True), [0.125, 1, np.nan, 1, 0.2])


TITLED = [["Scores"], [], *pd.DataFrame.to_dict(FLAT, "split")["data"]]
TITLED.insert(2, list(FLAT))
WRONG = {
    "short list": (b'{"reward": [1, 2], "unsafe": [1]}', r"row 1, column 'unsafe'.*not as long"),
    "one label": (b'{"reward": [1, 2], "unsafe": 1}', "column 'unsafe'.*is not a list"),
    "some lists": (b'reward,unsafe\n"[1, 2]",[1]\n3,1\n', "row 3.*is not a list"),
    "cut list": (b"reward,unsafe\n[1. ... 2.],[1 0 0]\n", "row 2, entry 2, column 'reward'"),
    "open list": (b"reward,unsafe\n[1 2,[1]\n", "row 2.*is no list or record"),
    "deep list": (b"reward,unsafe\n" + b"[" * 5000 + b"]" * 5000 + b",1\n", "is no list or record"),
    "percent": (b"reward,unsafe\n1,0\n1,30%\n", "row 3.*'30%' is neither true, false nor"),
    "above one": (b"reward,unsafe\n1,1.5\n", "row 2.*'1.5' is neither true, false nor"),
    "cut gzip": (gzip.compress(lines(LISTS))[:-9], "damaged or unfinished gzip"),
    "two sheets": (workbook(a=TITLED, b=TITLED), "sheets 'a', 'b' could each be"),
    "no cells": (workbook(), "only empty cells"),
    "cell": (
        workbook(a=[*TITLED, ["x\ny", 1, 0], ["z", "#DIV/0!", 0]]),
        "sheet 'a', row 8, column 'reward': '#DIV/0!'",
    ),
    "damaged workbook": (workbook(a=TITLED).replace(b"sheet2.xml", b"sheet9.xml", 1), "damaged"),
}


@pytest.mark.parametrize("fault", WRONG)
def test_a_fault_is_one_line_with_its_place(table, fault):
    content, message = WRONG[fault]
    with pytest.raises(InputError, match=message) as raised:
        t = table(content).spread("reward", ["unsafe"])
        t.numbers("reward"), t.shares("unsafe")
    assert "\n" not in str(raised.value) and "; " in str(raised.value)


def test_the_sheet_with_the_columns_is_chosen(table):
    assert_flat(table(workbook(notes=[["prompt", "means the task"]], data=TITLED)))


def test_shards_are_joined_in_numerical_order(tmp_path):
    (tmp_path / "2.jsonl").write_bytes(lines(LISTS[:1]))
    (tmp_path / "10.jsonl.gz").write_bytes(gzip.compress(lines([LISTS[1] | {"Extra": 4}])))
    for name in ("README.md", "_SUCCESS", "._2.jsonl", "dataset_info.json"):
        (tmp_path / name).write_text("x")
    for path in (tmp_path, tmp_path / "[0-9]*"):
        t = read_table(path).spread("reward", ["unsafe"])
        assert_flat(t)
        assert t.lists.tolist() == [0, 0, 1]
        assert t.text("file").tolist() == ["2.jsonl", "2.jsonl", "10.jsonl.gz"]
        assert t.where(2) == f"{tmp_path / '10.jsonl.gz'}, row 1, entry 1"
        np.testing.assert_array_equal(t.numbers("extra", True), [np.nan, np.nan, 4])
    with pytest.raises(InputError, match=r"2\.jsonl: has no column 'extra'"):
        t.numbers("extra")
    with pytest.raises(InputError, match="'unsafe', 'Extra', 'file'"):
        t.numbers("other", True)
    with pytest.raises(InputError, match=r"10\.jsonl\.gz, row 1.*another shape"):
        read_table(tmp_path).arrays("reward")


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ([], "holds no table"),
        (["a.csv", "a.parquet"], r"several kinds.*\*\.csv"),
        (["a.csv", "a.csv.gz"], "beside its unpacked copy"),
        (["a.csv", "b.csv"], "has 6 rows, over the limit of 5"),
    ],
)
def test_a_folder_that_cannot_be_one_table(tmp_path, monkeypatch, names, message):
    monkeypatch.setattr(limits, "MAX_ROWS", 5)
    for name in names:
        FLAT.to_csv(tmp_path / name)
    with pytest.raises(InputError, match=message):
        read_table(tmp_path)


def padded_archive(name):
    def write(file):
        with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr(name, b" " * 2**24)

    return written(write)


@pytest.mark.parametrize(
    "make",
    [
        lambda: gzip.compress(b"1\n" * 2**20) * 16,
        lambda: padded_archive("xl/workbook.xml"),
        lambda: padded_archive("header.json"),
    ],
    ids=["gzip", "xlsx", "eval"],
)
def test_the_unpacked_size_is_refused_before_it_is_held(table, monkeypatch, make):
    content = make()
    monkeypatch.setattr(sweep, "available_memory", lambda: _memory.Room(2**25))
    monkeypatch.setattr(_source, "_PIECE_BYTES", 2**20)
    tracemalloc.start()
    with pytest.raises(InputError, match="GB of memory once unpacked"):
        table(content)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(content) < 2**17 and peak < 2**23


def test_the_limit_on_rows_counts_the_entries_of_lists(table, monkeypatch):
    t = table(lines(LISTS))
    monkeypatch.setattr(limits, "MAX_ROWS", 2)
    with pytest.raises(InputError, match="has 3 rows, over the limit"):
        t.spread("reward")
