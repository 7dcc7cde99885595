"""A user's file as bytes or as UTF-8 text."""

import contextlib
import gzip
import io
import json
import zlib
from collections.abc import Generator
from pathlib import Path
from typing import BinaryIO

from safegap_studies.errors import InputError
from safegap_studies.inputs._limits import check_memory

# Text is held as bytes, as decoded text and as parsed values at once.
_COPIES = 4
_GZIP, _PIECE_BYTES = b"\x1f\x8b", 2**26
_ADVICE = {
    (".xlsx",): "it is damaged or has a password, so save it again without one",
    (".eval",): "it is a damaged or unfinished log, so copy it again",
    (".xls", ".xlsb", ".ods"): "it is a workbook, so save it as .xlsx or CSV",
    (".zst", ".zip", ".bz2", ".xz", ".tar", ".tgz"): "it is compressed, so unpack it or use gzip",
    (".npy", ".npz", ".mat"): "it holds arrays, so save them as CSV or Parquet",
    (".pkl", ".pickle"): "safegap never loads a pickle, so save it as .npz or Parquet",
}
_ANY_ADVICE = "save it as UTF-8; if it is a workbook, save the sheet as CSV; if packed, unpack it"


class NotTextError(InputError):
    pass


@contextlib.contextmanager
def opened(path: Path) -> Generator[BinaryIO]:
    try:
        file = path.open("rb")
    except OSError as error:
        raise InputError(f"{path}: cannot be opened ({error.strerror}); check the path") from None
    with file:
        yield file


def plain_suffix(path: Path) -> str:
    """The suffix in lower case, less any `.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def read_bytes(path: Path) -> bytes:
    """Return a file's content, unpacked if it is gzipped."""
    with opened(path) as file:
        check_memory(_COPIES * path.stat().st_size, path)
        data = file.read()
    return _unpacked(data, path) if data.startswith(_GZIP) else data


def _unpacked(data: bytes, path: Path) -> bytes:
    try:
        with gzip.open(io.BytesIO(data)) as file:
            # gzip records its size only modulo 4 GB, so a first pass counts and keeps nothing.
            while file.read(_PIECE_BYTES):
                check_memory(_COPIES * file.tell(), path, more=bool(file.peek(1)))
            file.seek(0)
            return file.read()
    except (OSError, EOFError, zlib.error):
        raise InputError(f"{path}: is a damaged or unfinished gzip file; copy it again") from None


def as_utf8(data: bytes, path: Path, *, strict: bool = False) -> bytes:
    """Return text in UTF-8 with Unix line ends.

    Args:
        strict: Refuse what cannot be decoded. Otherwise it becomes U+FFFD.
    """
    errors = "strict" if strict else "replace"
    try:
        text = io.TextIOWrapper(io.BytesIO(data), json.detect_encoding(data), errors).read()
    except UnicodeDecodeError as error:
        as_utf8(data, path)  # a file that is no text at all has its own remedy
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line}: cannot be decoded; save it as UTF-8") from None
    data = text.encode().removesuffix(b"\x1a")  # the end-of-file mark that Windows' `copy` appends
    if not data or data.isspace():
        raise InputError(f"{path}: is empty; check that it was saved")
    if (at := data.find(b"\0")) >= 0:
        line, suffix = data.count(b"\n", 0, at) + 1, plain_suffix(path)
        advice = next((said for kinds, said in _ADVICE.items() if suffix in kinds), _ANY_ADVICE)
        raise NotTextError(f"{path}, line {line}: holds bytes that are not text; {advice}")
    return data
