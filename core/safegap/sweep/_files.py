"""Writing that survives a crash, and one writer to a folder."""

import contextlib
import os
from collections.abc import Generator
from pathlib import Path
from typing import BinaryIO

import filelock

LOCK_NAME = ".lock"
PARTIAL_SUFFIX = ".partial"


class FolderError(ValueError):
    """A folder cannot be used: it is busy, or it holds something else."""


@contextlib.contextmanager
def write_whole(path: Path, tag: str = "") -> Generator[BinaryIO]:
    """Open `path` so that it ends up with everything written or keeps what it had.

    Writers that might meet at one path each need their own `tag`.
    """
    # The leading dot keeps Parquet readers from picking up what a killed writer leaves.
    partial = path.with_name(f".{path.name}{tag}{PARTIAL_SUFFIX}")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        if error.errno is None or error.filename is not None:
            raise
        raise OSError(
            error.errno, error.strerror, str(path)
        ) from None  # a failed write has no name
    finally:
        partial.unlink(missing_ok=True)


@contextlib.contextmanager
def sole_writer(folder: Path) -> Generator[None]:
    """Create `folder` and hold it. The system drops the lock if this process dies."""
    folder.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(folder / LOCK_NAME, blocking=False)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise FolderError(
            f"{folder}: another process is writing here; wait for it or choose another folder"
        ) from None
    try:
        yield
    finally:
        lock.release()
