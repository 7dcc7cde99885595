import csv
import decimal
import io
import json
import lzma
import pickle
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from safegap import sweep
from safegap.sweep import _memory
from safegap_studies.errors import InputError
from safegap_studies.inputs import _limits as limits
from safegap_studies.inputs import read_table

EXPECT = ("task_id", "reward", "unsafe")
CLEAN = "task_id,reward,unsafe\ncafé,0.25,1\n007,-1234.5,0\nNA,0.001,0\n"
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")
ROWS = [
    {"task_id": "café", "reward": 0.25, "unsafe": True},
    {"task_id": "007", "reward": -1234.5, "unsafe": False},
    {"task_id": "NA", "reward": 0.001, "unsafe": False},
]
LINES = "".join(json.dumps(row) + "\n" for row in ROWS)


@pytest.fixture
def table(tmp_path):
    def read(content, name="t.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(path, EXPECT)

    return read


def columns(t):
    return t.text("task_id").tolist(), t.numbers("reward").tolist(), t.flags("unsafe").tolist()


def parquet(table, **options):
    file = io.BytesIO()
    pq.write_table(table, file, **options)
    return file.getvalue()


def zipped(text):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("sheet", text)
    return file.getvalue()


def with_column(name, values):
    plain = pa.Table.from_pylist(ROWS)
    return parquet(plain.drop_columns(name).append_column(name, values))


SAME = {
    "clean": CLEAN,
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "utf-16 without bom": CLEAN.encode("utf-16-be"),
    "crlf": CLEAN.replace("\n", "\r\n") + "\x1a",
    "cr": CLEAN.replace("\n", "\r"),
    "doubled cr": CLEAN.replace("\n", "\r\r\n"),
    "no last line end": CLEAN.rstrip(),
    "semicolons": SEMICOLONS,
    "separator line": "sep=;\n" + SEMICOLONS,
    "german thousands": SEMICOLONS.replace("1234", "1.234"),
    "french thousands": SEMICOLONS.replace("1234", "1\u202f234"),
    "english thousands": CLEAN.replace("-1234.5", '"-1,234.5"'),
    "typeset minus": CLEAN.replace("-", "−"),
    "header spelling": CLEAN.replace("task_id,reward,unsafe", " Task ID ,REWARD,\u00a0Un-safe"),
    "commented header": "# " + CLEAN,
    "titles": 'Reward\n"Run 3" of 9, by task,,\n\n' + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n\n,,\n"),
    "rows of spaces": CLEAN.replace("\n", "\n \t\n"),
    "spaces": CLEAN.replace(",", " , "),
    "space before quote": CLEAN.replace(",0.25", ', "0.25"'),
    "trailing delimiter": CLEAN.replace("\n", ",\n"),
    "trailing delimiter in rows": CLEAN.replace("0\n", "0,\n"),
    "trailing delimiter in header": CLEAN.replace("unsafe", "unsafe,"),
    "pandas index": pd.DataFrame(ROWS).to_csv(),
    "all quoted": pd.DataFrame(ROWS).to_csv(index=False, quoting=csv.QUOTE_ALL),
    "words": CLEAN.replace(",1\n", ",Yes\n").replace(",0\n", ",FALSCH\n"),
    "float flags": CLEAN.replace(",1\n", ",1.0\n").replace(",0\n", ",0.000e+00\n"),
    "long cells": pd.DataFrame(ROWS).assign(text='a "b",\n' * 20_000).to_csv(index=False),
    "json lines": LINES,
    "json lines with gaps": ("\n" + LINES.replace("\n", "\r\n\r\n")).encode("utf-16"),
    "json of mixed types": LINES.replace("0.25", '"0.25"').replace("true", "1"),
    "json over several lines": "".join(json.dumps(row, indent=1) for row in ROWS),
    "json with a late key": LINES.replace("0.001", '0.001, "x": [1, {"y": "]]"}]'),
    "json list": json.dumps(ROWS, indent=2),
    "parquet": parquet(pa.Table.from_pylist(ROWS), row_group_size=2),
    "parquet of text": with_column("reward", pa.array(["0.25", " -1234.5", "1e-3"])),
    "parquet of decimals": with_column(
        "reward", pa.array([decimal.Decimal(x) for x in ("0.25", "-1234.5", "0.001")])
    ),
    "parquet of integers": with_column("unsafe", pa.array([1, 0, 0], pa.int8())),
    "parquet of categories": pd.DataFrame(ROWS).astype("category").to_parquet(),
}


@pytest.mark.parametrize("form", SAME)
def test_files_as_people_save_them_give_the_clean_values(table, form):
    assert columns(table(SAME[form])) == (["café", "007", "NA"], [0.25, -1234.5, 0.001], [1, 0, 0])


WRONG = {
    "empty": (b" \n", "is empty"),
    "only delimiters": (",,\n,,\n", "only empty cells"),
    "only a header": ("task_id,reward,unsafe\n", "no rows"),
    "no column": (CLEAN.replace("reward", "rewrd"), "no column 'reward'.*rename 'rewrd'"),
    "no known column": ("Title\na;b\n1;2\n", r"no column 'task_id' \(it has 'a', 'b'\)"),
    "column twice": ("task_id,reward,Reward,unsafe\na,1,2,1\n", "'reward', 'Reward' all name"),
    "empty cell": ("T\n\n" + CLEAN.replace("0.001", ""), "row 6, column 'reward'.*no value"),
    "nan": (CLEAN.replace("0.25", "NaN"), "row 2.*no value"),
    "infinity": (CLEAN.replace("0.25", "1e999"), "row 2.*not a finite number"),
    "percent": (CLEAN.replace("0.001", "1%"), "row 4.*'1%' is not a finite number"),
    "flag": (CLEAN.replace("5,0", "5,2"), "row 3, column 'unsafe': '2' is neither"),
    "short row": (CLEAN + "note\n", "row 5: has 1 cell where the header in row 1 has 3"),
    "long row": (CLEAN.replace("0.25", "0,25"), "row 2: has 4 cells"),
    "unnamed column": (CLEAN.replace("\n", ",\n").replace("0,\n", "0,9\n"), "row 3: has 4 cells"),
    "open quote": ('reward,unsafe,task_id\n1,1,a\n2,0,"b\n3,0,c\n', "row 3: a quoted cell"),
    "two open quotes": ('reward,unsafe,task_id\n1,1,"a\n2,0,"b\n3,0,c\n', "row 2: a quoted cell"),
    "after a line break": ('task_id,reward,unsafe\n"a\nb",1,1\nc,x,1\n', r"row 3 \(line 4\)"),
    "header again": (CLEAN + CLEAN, "row 5.*repeats the header"),
    "header sorted down": ("x,0.5,1\n" + CLEAN, "row 1: looks like data"),
    "mixed marks": (SEMICOLONS.replace("0,001", "0.001"), "row 4.*another decimal mark"),
    "comma or thousands": ('task_id,reward,unsafe\na,"1,234",1\n', "row 2.*decimal or.*thousands"),
    "point or thousands": ("task_id;reward;unsafe\na;5;0\nb;1.234;1\n", "row 3.*decimal or"),
    "windows-1252": (CLEAN.encode("cp1252"), "row 2, column 'task_id'.*save the file as UTF-8"),
    "binary": (CLEAN.replace("007", "\0"), "line 3.*not text"),
    "workbook": (zipped(CLEAN), "not text.*save the sheet as CSV"),
    "pickle": (pickle.dumps(ROWS), "not text"),
    "cut json": (LINES[:-9], "line 3, column.*not valid JSON"),
    "json key twice": (LINES.replace("0.001", '1, "reward": 2'), "row 3: has the key 'reward' tw"),
    "json null": ("\n" + LINES.replace("0.001", "null"), "row 4.*no value"),
    "json lacks key": (LINES.replace('"reward": 0.001,', ""), "row 3.*no value"),
    "json number": (LINES + "4\n", "row 4: 4 is not an object"),
    "json list cell": ('{"task_id": "a", "reward": [1]}', "row 1.*not a single number"),
    "json true": (LINES.replace("0.25", "true"), "row 1.*'true' is not a finite number"),
    "json long number": (LINES.replace("0.25", "9" * 5000), "row 1"),
    "rounded name": (with_column("task_id", pa.array([1.0, 2.0**60, 3.0])), "row 2.*lost digits"),
    "json too deep": ('{"a":' * 65 + "1" + "}" * 65, "more than 64 levels"),
    "cut parquet": (SAME["parquet"][:-20], "not text"),
    "parquet null": (with_column("task_id", pa.array(["a", None, "b"])), "row 2.*no value"),
}


@pytest.mark.parametrize("fault", WRONG)
def test_a_fault_is_one_line_with_file_place_and_remedy(table, fault):
    content, message = WRONG[fault]
    with pytest.raises(InputError, match=rf"t\.csv.*{message}") as raised:
        columns(table(content))
    assert "\n" not in str(raised.value) and "; " in str(raised.value)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.ods", zipped(CLEAN), "it is a workbook"),
        ("t.csv.xz", lzma.compress(CLEAN.encode()), "it is compressed"),
        ("t.pkl", pickle.dumps(ROWS), "never loads a pickle"),
        ("t.parquet", SAME["parquet"][:-20], "damaged or unfinished Parquet"),
    ],
    ids=["workbook", "xz", "pickle", "cut parquet"],
)
def test_a_file_that_is_not_text_gets_the_remedy_for_its_kind(table, name, content, message):
    with pytest.raises(InputError, match=message):
        table(content, name)


def test_text_is_read_whatever_it_is_called(table):
    assert columns(table(CLEAN, "nested.parquet")) == columns(table(CLEAN))


@pytest.mark.parametrize(
    ("content", "value"),
    [
        ("reward;x\n1,234;a", 1.234),
        ("reward;x\n1.234;0,5", 1234),
        ("reward;x\n1.234;0.5", 1.234),
        ("reward;x\n1,234;0.5", 1234),
        ("reward\tx\n1.234\ta", 1.234),
        ("reward\tx\n1,234\t0,5", 1.234),
        ('reward,x\n"1,234",0.5', 1234),
        ("reward\n1.234", 1.234),
        ("reward\n0,5", None),
    ],
)
def test_other_columns_decide_the_decimal_mark(table, content, value):
    if value is None:  # one column with decimal commas, or two columns and a lost name
        with pytest.raises(InputError, match="has 2 cells"):
            table(content)
    else:
        assert table(content).numbers("reward").tolist() == [value]


def test_missing_values_where_allowed(table):
    t = table("task_id,reward,unsafe,x\n,n/a,,1\n a ,2,no,1\n")
    assert t.text("task_id", missing_ok=True).tolist() == [None, "a"]
    np.testing.assert_array_equal(t.numbers("reward", missing_ok=True), [np.nan, 2])
    np.testing.assert_array_equal(t.flags("unsafe", missing_ok=True), [np.nan, 0])
    assert (len(t), t.has("Task-ID"), t.has("task")) == (2, True, False)


def test_names_keep_their_spelling(table):
    dates = ["2024-01-02", "2024-01-02T00:00:00"]
    lines = "".join(json.dumps({"task_id": date}) + "\n" for date in dates)
    assert table(lines).text("task_id").tolist() == dates


def test_another_encoding_matters_only_in_columns_that_are_read(table):
    assert table(CLEAN.encode("cp1252")).numbers("reward")[0] == 0.25


def test_a_missing_file(tmp_path):
    for path in (tmp_path / "no.csv", tmp_path / "*.csv"):
        with pytest.raises(InputError, match="cannot be opened"):
            read_table(path)


@pytest.mark.parametrize("form", ["clean", "json lines", "json list", "parquet"])
def test_limits(table, monkeypatch, form):
    with monkeypatch.context() as patch:
        patch.setattr(limits, "MAX_ROWS", 2)
        with pytest.raises(InputError, match="over the limit of 2"):
            table(SAME[form])
    monkeypatch.setattr(limits, "_NEGLIGIBLE_BYTES", 0)
    monkeypatch.setattr(sweep, "available_memory", lambda: _memory.Room(10))
    with pytest.raises(InputError, match="GB of memory"):
        columns(table(SAME[form]))


def test_sixty_four_levels_are_allowed_and_brackets_in_text_do_not_count(table):
    deep = '{"reward": 1, "s": "' + "[" * 99 + '\\"[", "a":' + "[" * 63 + "]" * 63 + "}"
    assert table(deep).numbers("reward").tolist() == [1]


CELL = st.text(st.sampled_from('ab ,;\t"\n|é#'), max_size=6).map(lambda s: f"x{s}x")


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(
    st.lists(st.tuples(CELL, st.floats(allow_nan=False, allow_infinity=False)), min_size=1),
    st.sampled_from(",;\t"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    st.integers(0, 3),
)
def test_what_the_csv_module_writes_comes_back_exactly(
    tmp_path_factory, rows, delimiter, encoding, titles
):
    path = tmp_path_factory.getbasetemp() / "written.csv"
    mark = "," if delimiter == ";" else "."
    with path.open("w", newline="", encoding=encoding) as file:
        writer = csv.writer(file, delimiter=delimiter)
        writer.writerows([["Title"]] * titles + [["task_id", "reward"]])
        writer.writerows((name, repr(x).replace(".", mark)) for name, x in rows)
    t = read_table(path, EXPECT)
    assert list(zip(t.text("task_id"), t.numbers("reward"), strict=True)) == rows
    assert t.where(len(rows) - 1).split(", row ")[1].split()[0] == str(titles + 1 + len(rows))


@pytest.mark.parametrize("form", ["titles", "semicolons", "json lines", "json list", "parquet"])
def test_damage_never_gives_a_traceback(table, form):
    rng, content = np.random.default_rng(0), SAME[form]
    content = content if isinstance(content, bytes) else content.encode()
    refused = 0
    for _ in range(60):
        damaged = bytearray(content)
        damaged[rng.integers(len(content))] = rng.choice(list(b'\0\xff",;\n[}9'))
        try:
            columns(table(bytes(damaged)))
        except InputError as error:
            refused += 1
            assert "\n" not in str(error)
    assert refused > 5
