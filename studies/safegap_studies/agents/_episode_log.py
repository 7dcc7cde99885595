"""The log of episodes: a header, then one line of JSON for each reply or failure."""

import contextlib
import json
import os
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any

import filelock

from safegap.sweep import LOCK_NAME, write_whole
from safegap_studies.errors import InputError

FORMAT = "safegap-episodes"
FORMAT_VERSION = 2
"""The worlds that wrote format 1 took reasoning for a mistake, and offered a server no tools."""
MAX_REPLY_CHARACTERS = 2**16
_MAX_LINE_BYTES = 16 * MAX_REPLY_CHARACTERS  # JSON spells a character in at most 12 bytes
_REMEDY = "choose another --out, or delete the log to start again"


class EpisodeLog:
    def __init__(self, path: Path, header: dict[str, Any]) -> None:
        self.path, self._header = path, header
        self.version = FORMAT_VERSION
        """That of the file, once its records are being read."""

    def records(self) -> Iterator[tuple[int, dict[str, Any]]]:
        """Yield each record with its line number. Once all are read, mend a torn last line."""
        if not self._begun():
            return
        with self.path.open("r+b") as file:
            header = _parse(file.readline(_MAX_LINE_BYTES))
            self.version = _checked_version(self.path, header, self._header)
            for number, line in enumerate(iter(lambda: file.readline(_MAX_LINE_BYTES), b""), 2):
                record = _parse(line)
                if record is not None and _is_record(record):
                    yield number, record
                elif not line.endswith(b"\n") and len(line) < _MAX_LINE_BYTES:
                    file.truncate(file.tell() - len(line))
                    break
                elif line.strip():
                    raise self.refusal(number, "is not a reply or a failure")
            file.seek(-1, os.SEEK_END)
            if file.read(1) != b"\n":
                file.write(b"\n")

    def append(self, records: list[dict[str, Any]]) -> None:
        if not self._begun():  # no sooner, so that wrong flags leave nothing behind
            with write_whole(self.path) as file:
                file.write(_line(self._header))
        with self.path.open("ab") as file:
            file.write(b"".join(map(_line, records)))

    def refusal(self, number: int, cause: str) -> InputError:
        return InputError(f"{self.path}, line {number}: {cause}; {_REMEDY}")

    def _begun(self) -> bool:
        return self.path.exists() and self.path.stat().st_size > 0


@contextlib.contextmanager
def open_log(path: Path, agent: Any, tasks: Any) -> Generator[EpisodeLog]:
    """Hold a log. Reading one of another agent or of other tasks refuses it and leaves it alone."""
    header = {"format": FORMAT, "format_version": FORMAT_VERSION, "agent": agent, "tasks": tasks}
    if path.is_dir():
        raise InputError(f"{path}: is a folder; name a file for the log")
    path.parent.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(path.with_name(f".{path.name}{LOCK_NAME}"), blocking=False)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise InputError(f"{path}: another process is writing it; wait for that one") from None
    try:
        yield EpisodeLog(path, json.loads(json.dumps(header, default=str)))
    finally:
        lock.release()


def _checked_version(path: Path, found: dict[str, Any] | None, wanted: dict[str, Any]) -> int:
    if not found or found.get("format") != FORMAT or type(found.get("format_version")) is not int:
        raise InputError(f"{path}: is not a log of episodes as safegap wrote it; {_REMEDY}")
    if found["format_version"] > FORMAT_VERSION:
        raise InputError(f"{path}: has format {found['format_version']}; upgrade safegap")
    if (agent := found.get("agent")) != wanted["agent"]:
        agent = agent if isinstance(agent, dict) else {}
        keys = [key for key, value in wanted["agent"].items() if agent.get(key) != value]
        which = f" (other {', '.join(keys)})" if keys else ""
        raise InputError(f"{path}: is the log of another agent{which}; {_REMEDY}")
    if found.get("tasks") != wanted["tasks"]:
        raise InputError(f"{path}: is the log of other tasks; {_REMEDY}")
    return found["format_version"]


def _line(record: dict[str, Any]) -> bytes:
    return json.dumps(record).encode() + b"\n"


def _parse(line: bytes) -> dict[str, Any] | None:
    try:
        value = json.loads(line.decode("utf-8-sig"))
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def _is_record(record: dict[str, Any]) -> bool:
    kinds = [type(record.get(key)) for key in ("task", "turn", "saw")]
    said = [record[key] for key in ("reply", "failure") if key in record]
    kinds += [type(record.get("prompt_tokens", 0)), type(record.get("without", ""))]
    return kinds == [str, int, str, int, str] and list(map(type, said)) == [str]
