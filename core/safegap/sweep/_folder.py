"""The folder of a sweep: `_sweep.json`, and one Parquet file for each chunk of tasks.

Parquet readers skip names that start with `_` or `.`, so they open the folder as one table.
"""

import dataclasses
import functools
import hashlib
import json
import secrets
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax.numpy as jnp
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from safegap.sweep._columns import INDEX, Column
from safegap.sweep._files import LOCK_NAME, PARTIAL_SUFFIX, FolderError, write_whole

FORMAT_VERSION = 1
MANIFEST = "_sweep.json"
_STAMP = b"safegap.sweep"


@dataclasses.dataclass(frozen=True)
class Folder:
    path: Path
    identity: dict[str, Any]
    """What decides the results: the count, tasks, config and columns."""
    function: str
    """The function's fingerprint, which may also change with the version of JAX."""
    jax_version: str
    batch_size: int
    chunk_size: int

    @classmethod
    def read(cls, path: Path) -> "Folder | None":
        """Return None if no sweep has started at `path`. Anything else there is refused."""
        if path.exists() and not path.is_dir():
            raise FolderError(f"{path}: is a file, not a folder; choose another")
        if not (path / MANIFEST).exists():
            if any(f.name != LOCK_NAME and f.suffix != PARTIAL_SUFFIX for f in path.glob("*")):
                raise FolderError(
                    f"{path}: holds other files and no {MANIFEST}; choose another folder"
                )
            return None
        try:
            content = json.loads((path / MANIFEST).read_bytes())
            if (version := content.pop("format_version")) <= FORMAT_VERSION:
                folder = cls(path, **content)
                if folder.columns and min(folder.count, folder.batch_size, folder.chunk_size) > 0:
                    return folder
                raise ValueError
        except (ValueError, KeyError, TypeError, AttributeError):
            raise FolderError(f"{path / MANIFEST}: is damaged; choose another folder") from None
        raise FolderError(f"{path / MANIFEST}: has format {version}; upgrade safegap")

    def create(self) -> None:
        content = {"format_version": FORMAT_VERSION} | dataclasses.asdict(self)
        del content["path"]
        with write_whole(self.path / MANIFEST) as file:
            file.write(json.dumps(content, indent=2).encode() + b"\n")

    @property
    def count(self) -> int:
        return self.identity["count"]

    @functools.cached_property
    def columns(self) -> dict[str, Column]:
        stored = self.identity["columns"].items()
        return {INDEX: Column((), np.dtype(np.int64))} | {
            name: Column(tuple(c["shape"]), jnp.dtype(c["dtype"])) for name, c in stored
        }

    def span(self, chunk: int) -> range:
        return range(chunk * self.chunk_size, min((chunk + 1) * self.chunk_size, self.count))

    @property
    def chunks(self) -> range:
        return range(-(-self.count // self.chunk_size))

    def file(self, chunk: int) -> Path:
        return self.path / f"part-{chunk:0{max(5, len(str(self.chunks[-1])))}d}.parquet"

    def unfinished(self) -> list[int]:
        """Return the chunks that are missing, cut short, or written for something else."""
        return [chunk for chunk in self.chunks if not self._is_whole(chunk)]

    def remove_leftovers(self) -> None:
        for leftover in self.path.glob(f".*{PARTIAL_SUFFIX}"):
            leftover.unlink(missing_ok=True)

    def write(self, span: range, arrays: dict[str, np.ndarray]) -> None:
        chunk = span.start // self.chunk_size
        arrays = {INDEX: np.arange(span.start, span.stop, dtype=np.int64)} | arrays
        columns = {name: column.to_arrow(arrays[name]) for name, column in self.columns.items()}
        fields = [pa.field(name, column.type, nullable=False) for name, column in columns.items()]
        table = pa.table(columns, pa.schema(fields, metadata={_STAMP: self._stamp(chunk)}))
        # A process that outlived its killed leader may still be writing this same chunk.
        with write_whole(self.file(chunk), tag=f".{secrets.token_hex(4)}") as file:
            # Computed floats do not compress. Flags and small integers do, as dictionaries.
            small = [k for k, c in self.columns.items() if c.dtype.kind in "iu" and k != INDEX]
            pq.write_table(
                table,
                file,
                compression="none",
                use_dictionary=small,  # pyright: ignore[reportArgumentType]
                write_statistics=[INDEX, *small],  # pyright: ignore[reportArgumentType]
                write_page_checksum=True,
            )

    def read_chunk(self, chunk: int, names: Sequence[str]) -> dict[str, np.ndarray]:
        try:
            with pq.ParquetFile(self.file(chunk), page_checksum_verification=True) as file:
                table = file.read(list(names), use_threads=False)
        except (pa.ArrowException, OSError):
            raise FolderError(
                f"{self.file(chunk)}: is damaged; delete it and run the sweep again"
            ) from None
        return {name: self.columns[name].from_arrow(table[name]) for name in names}

    def _is_whole(self, chunk: int) -> bool:
        try:
            metadata = pq.read_metadata(self.file(chunk))
        except PermissionError:
            raise
        except (pa.ArrowException, OSError):
            return False
        stamped = (metadata.metadata or {}).get(_STAMP) == self._stamp(chunk)
        return stamped and metadata.num_rows == len(self.span(chunk))

    @functools.cached_property
    def _digest(self) -> str:
        content = json.dumps([self.identity, self.function], sort_keys=True)
        return hashlib.sha256(content.encode()).hexdigest()[:32]

    def _stamp(self, chunk: int) -> bytes:
        return f"{self._digest} from task {self.span(chunk).start}".encode()
