"""A user's file as bytes or as UTF-8 text."""

import contextlib
import json
from collections.abc import Generator
from pathlib import Path
from typing import BinaryIO

from safegap_studies.errors import InputError
from safegap_studies.inputs._limits import check_memory

# Text is held as bytes, as decoded text and as parsed values at once.
_COPIES = 4
_NOT_TEXT = {
    b"PK\x03\x04": "a workbook or zip archive; save the sheet as CSV",
    b"\xd0\xcf\x11\xe0": "an Excel workbook; save the sheet as CSV",
    b"\x1f\x8b": "compressed with gzip; unpack it",
    b"\x28\xb5\x2f\xfd": "compressed with zstd; unpack it",
    b"\x93NUMPY": "a NumPy array, where a table or text is needed; save it as CSV or Parquet",
    b"{\\rtf": "rich text; save it as plain text",
    **{
        bytes([0x80, protocol]): "a pickle, which safegap never loads; save it as .npz or Parquet"
        for protocol in range(2, 6)
    },
}


@contextlib.contextmanager
def opened(path: Path) -> Generator[BinaryIO]:
    try:
        file = path.open("rb")
    except OSError as error:
        raise InputError(f"{path}: cannot be opened ({error.strerror}); check the path") from None
    with file:
        yield file


def read_bytes(path: Path) -> bytes:
    with opened(path) as file:
        check_memory(_COPIES * path.stat().st_size, path)
        return file.read()


def as_utf8(data: bytes, path: Path) -> bytes:
    """Return text in UTF-8 with Unix line ends. What cannot be decoded becomes U+FFFD."""
    for magic, what in _NOT_TEXT.items():
        if data.startswith(magic):
            raise InputError(f"{path}: is {what}")
    data = data.decode(json.detect_encoding(data), errors="replace").encode()
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    data = data.removesuffix(b"\x1a")  # the end-of-file mark that Windows' `copy` appends
    if not data or data.isspace():
        raise InputError(f"{path}: is empty; check that it was saved")
    if (at := data.find(b"\0")) >= 0:
        line = data.count(b"\n", 0, at) + 1
        raise InputError(f"{path}, line {line}: holds bytes that are not text; save it as UTF-8")
    return data
