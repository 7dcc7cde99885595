"""The run folder: its record, its finished steps, and who may write to it."""

import contextlib
import dataclasses
import json
import time
from collections.abc import Callable, Generator
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from safegap.sweep import LOCK_NAME, PARTIAL_SUFFIX, FolderError, sole_writer, write_whole
from safegap_studies.errors import InputError
from safegap_studies.runs import machine
from safegap_studies.runs._claims import VERDICTS, Claim

FORMAT_VERSION = 1


class Run:
    """An open run folder. `record` is the content of its `run.json`."""

    def __init__(self, path: Path, record: dict[str, Any]) -> None:
        self.path, self.record = path, record
        # What measuring adds to a study's summary, to the lead of its report, and to its sections.
        self.summary: dict[str, Any] = {}
        self.notes: list[str] = []
        self.sections: list[Any] = []

    def step(self, name: str, compute: Callable[[], pd.DataFrame]) -> pd.DataFrame:
        """Return the table of a step, computing it unless an earlier attempt finished it."""
        file = self.path / "steps" / f"{name}.parquet"
        with contextlib.suppress(FileNotFoundError, pa.ArrowInvalid):
            return pd.read_parquet(file)
        with self.timed(name):
            table = compute()
            file.parent.mkdir(exist_ok=True)
            write_table(file, table)
        return table

    @contextlib.contextmanager
    def timed(self, name: str) -> Generator[None]:
        """Add the seconds that the block takes to the record's timings, even if it is cut off."""
        start, timings = time.perf_counter(), self.record["timings"]
        try:
            yield
        finally:
            timings[name] = round(timings.get(name, 0) + time.perf_counter() - start, 3)
            write_json(self.path / "run.json", self.record)

    def finish(self, results: pd.DataFrame, summary: dict[str, Any]) -> None:
        write_table(self.path / "results.parquet", results)
        write_json(self.path / "summary.json", {"format_version": FORMAT_VERSION} | summary)


@dataclasses.dataclass(frozen=True)
class FinishedRun:
    path: Path
    record: dict[str, Any]
    title: str
    claims: list[Claim]
    summary: dict[str, Any]

    def tally(self, from_paper: bool) -> dict[str, int]:
        """Count the verdicts on the paper's claims, or on the others."""
        verdicts = [c.verdict for c in self.claims if c.judged and c.from_paper == from_paper]
        return {verdict: verdicts.count(verdict) for verdict in VERDICTS if verdict in verdicts}


@contextlib.contextmanager
def open_run(
    path: Path,
    study: str,
    config: dict[str, Any],
    seeds: list[int],
    unstated: dict[str, Any] | None = None,
) -> Generator[Run]:
    """Create or resume a run. A folder that holds anything else is refused and left as it is.

    Bad input that comes to light before anything is stored leaves no run behind, so that the
    corrected command can use the same folder. A field that the stored config lacks, at any depth,
    had its value in `unstated`.
    """
    existed = path.exists()
    config, unstated = _as_stored(config), _as_stored(unstated or {})
    _resumable(path, study, config, unstated)
    try:
        with sole_writer(path):
            record = _resumable(path, study, config, unstated) or {
                "format_version": FORMAT_VERSION,
                "study": study,
                "config": config,
                "seeds": seeds,
                "timings": {},
            }
            record |= {"versions": machine.versions(), "devices": machine.devices()}
            write_json(path / "run.json", record)
            try:
                yield Run(path, record)
            except InputError:
                _discard_if_empty(path, existed)
                raise
    except FolderError as error:
        raise InputError(str(error)) from None


def holds_run(path: Path, study: str, config: dict[str, Any], unstated: dict[str, Any]) -> bool:
    """Whether `open_run` would resume a run here."""
    try:
        return _resumable(path, study, _as_stored(config), _as_stored(unstated)) is not None
    except InputError:
        return False


def _as_stored(config: dict[str, Any]) -> dict[str, Any]:
    return json.loads(json.dumps(config, default=str))


def _completed(stored: Any, unstated: Any) -> Any:
    if not (isinstance(stored, dict) and isinstance(unstated, dict)):
        return stored
    return unstated | {key: _completed(value, unstated.get(key)) for key, value in stored.items()}


def _discard_if_empty(path: Path, keep_folder: bool) -> None:
    inside = sorted(path.rglob("*"), reverse=True)
    if any(
        f.is_file() and f != path / "run.json" and not f.name.endswith(LOCK_NAME) for f in inside
    ):
        return
    with contextlib.suppress(OSError):
        for entry in inside if keep_folder else [*inside, path]:
            if entry.is_dir():
                entry.rmdir()
            else:
                entry.unlink()


def read_finished(path: Path) -> FinishedRun:
    for name, what in (("run.json", "is not a run folder"), ("summary.json", "has not finished")):
        if not (path / name).is_file():
            raise InputError(f"{path}: {what} (no {name}); name the --out folder of a finished run")
    record, summary = _read_json(path / "run.json"), _read_json(path / "summary.json")
    try:
        claims = [Claim(**claim) for claim in summary["claims"]]
        return FinishedRun(path, record, summary["title"], claims, summary)
    except (KeyError, TypeError) as error:
        raise InputError(f"{path}: summary.json is damaged ({error}); repeat the run") from None


def write_json(path: Path, content: dict[str, Any]) -> None:
    with write_whole(path) as file:
        file.write(json.dumps(content, indent=2, allow_nan=False).encode() + b"\n")


def write_table(path: Path, table: pd.DataFrame) -> None:
    with write_whole(path) as file:
        table.to_parquet(file, index=False)


def _resumable(
    path: Path, study: str, config: dict[str, Any], unstated: dict[str, Any]
) -> dict[str, Any] | None:
    """Return the record of this same run, or None if the folder is new."""
    remedy = "choose another --out"
    if path.exists() and not path.is_dir():
        raise InputError(f"{path}: is a file, not a folder; {remedy}")
    if not (path / "run.json").exists():
        if any(f.name != LOCK_NAME and f.suffix != PARTIAL_SUFFIX for f in path.glob("*")):
            raise InputError(f"{path}: holds other files and no run.json; {remedy}")
        return None
    record = _read_json(path / "run.json")
    if record.get("study") != study:
        raise InputError(f"{path}: holds a run of {record.get('study')}, not {study}; {remedy}")
    stored = _completed(record.get("config", {}), unstated)
    for key in config | stored:
        if stored.get(key) != config.get(key):
            change = f"{key} = {stored.get(key)} there, {config.get(key)} here"
            raise InputError(f"{path}: holds a run with another config ({change}); {remedy}")
    return record


def _read_json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
        newer = content["format_version"] > FORMAT_VERSION
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{path}: is damaged or not safegap's; choose another folder") from None
    if newer:
        raise InputError(f"{path}: has format {content['format_version']}; upgrade safegap")
    return content
