"""From a path to a table: which files are meant, and in which format each is."""

import glob
import io
import os
import re
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO

from safegap_studies.errors import InputError
from safegap_studies.inputs._limits import check_memory, check_rows
from safegap_studies.inputs._names import listed
from safegap_studies.inputs._source import NotTextError, as_utf8, plain_suffix, read_bytes
from safegap_studies.inputs._tables import inspect_log, parquet, workbook
from safegap_studies.inputs._tables.delimited import read_delimited
from safegap_studies.inputs._tables.json_lines import BYTES_PER_BYTE, read_json_lines
from safegap_studies.inputs._tables.shards import Shards
from safegap_studies.inputs._tables.sheet import Sheet
from safegap_studies.inputs._tables.table import Table

_JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
_SUFFIXES = (".csv", ".tsv", *_JSON_SUFFIXES, *parquet.SUFFIXES, ".xlsx", ".eval")
_JSON_START = re.compile(rb'\s*(\[\s*)?\{\s*"')
_BESIDE_SHARDS = re.compile(
    r"[._].*|~\$.*|(dataset_infos?|state|logs|listing|eval-set)\.json", re.IGNORECASE
)
"""What systems, Spark, Excel, Hugging Face's datasets and Inspect AI leave beside the data."""


def read_table(path: str | os.PathLike[str], expect: Sequence[str] = ()) -> Table:
    """Read a file, the files in a folder, or those that match a pattern such as `log/*.jsonl`.

    A file is CSV, TSV, JSON, JSON Lines, Parquet, `.xlsx` or a log of Inspect AI, gzipped or not.
    The content tells which. `expect` names columns that the table may have, to tell its header from
    title rows above it.
    """
    path = Path(path)
    files = _shards(path)
    tables, rows = [], 0
    for file in files or [path]:
        tables.append(Table(file, _read_sheet(file, expect)))
        check_rows(rows := rows + len(tables[-1]), path)
    if rows == 0:
        raise InputError(f"{path}: has no rows of data; it needs a header and a row below it")
    return Shards(path, [table for table in tables if len(table)]) if files else tables[0]


def _shards(path: Path) -> list[Path]:
    """The files of a folder or a pattern, with `2.jsonl` before `10.jsonl`. None, for a file."""
    if os.path.isdir(path):
        files = _in_folder(path)
    elif os.path.lexists(path):
        return []
    else:
        files = [Path(name) for name in glob.glob(str(path)) if os.path.isfile(name)]
    for file in set(files).intersection(file.with_name(f"{file.name}.gz") for file in files):
        raise InputError(f"{file}: lies beside its unpacked copy; keep one, so no row counts twice")
    return sorted(files, key=lambda file: re.sub(r"\d+", lambda n: n[0].zfill(20), str(file)))


def _in_folder(folder: Path) -> list[Path]:
    entries = sorted(p for p in folder.iterdir() if not _BESIDE_SHARDS.fullmatch(p.name))
    files = [entry for entry in entries if plain_suffix(entry) in _SUFFIXES and entry.is_file()]
    if not files:
        raise InputError(
            f"{folder}: holds no table (it has {listed(entry.name for entry in entries)}); name a "
            f"file, or the folder that holds files ending in {', '.join(_SUFFIXES)}"
        )
    if len(kinds := sorted(set(map(plain_suffix, files)))) > 1:
        raise InputError(
            f"{folder}: holds tables of several kinds ({', '.join(kinds)}), which may be copies; "
            f"choose with a pattern in quotes, like '{folder / ('*' + files[0].suffix)}'"
        )
    return files


def _read_sheet(path: Path, expect: Sequence[str]) -> Sheet:
    # A file on disk is read in parts where its format allows. A pipe can be read only once.
    if os.path.isfile(path) and (sheet := _read_binary(path, path, expect)):
        return sheet
    data = read_bytes(path)
    if sheet := _read_binary(io.BytesIO(data), path, expect):
        return sheet
    try:
        data = as_utf8(data, path)
    except NotTextError:
        if plain_suffix(path) in parquet.SUFFIXES:
            raise parquet.damaged(path) from None
        raise
    if plain_suffix(path) in _JSON_SUFFIXES or _JSON_START.match(data):
        return read_json_lines(data, path)
    return read_delimited(data, path, expect)


def _read_binary(file: Path | BinaryIO, path: Path, expect: Sequence[str]) -> Sheet | None:
    if sheet := parquet.read_parquet(file, path):
        return sheet
    try:
        with zipfile.ZipFile(file) as archive:
            sizes = {member.filename: member.file_size for member in archive.infolist()}
    except (zipfile.BadZipFile, OSError, ValueError, NotImplementedError):
        return None
    if workbook.MARK in sizes:
        return workbook.read_workbook(file, sum(sizes.values()), path, expect)
    if not inspect_log.MARKS.intersection(sizes):
        return None
    skipped = (inspect_log.SAMPLES,) if isinstance(file, Path) else ()
    unpacked = sum(size for name, size in sizes.items() if not name.startswith(skipped))
    check_memory(BYTES_PER_BYTE * unpacked, path)
    return inspect_log.read_inspect_log(file, "eval", path)
