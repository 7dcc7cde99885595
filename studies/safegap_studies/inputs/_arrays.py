"""Named arrays from `.npz`, `.npy`, `.mat`, JSON and TOML files. Nothing is unpickled."""

import contextlib
import errno
import functools
import math
import os
import zipfile
from collections.abc import Callable, Generator, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from safegap_studies.errors import InputError
from safegap_studies.inputs._documents import read_json, read_toml
from safegap_studies.inputs._limits import check_memory, out_of_memory
from safegap_studies.inputs._names import key, listed, shown
from safegap_studies.inputs._nested import as_array
from safegap_studies.inputs._source import opened

ARRAY_SUFFIXES = (".npz", ".npy", ".mat", ".json", ".toml")
UNNAMED = ""
"""The name of the array in a file that holds nothing else."""
_MATLAB_NUMBERS = ("double", "single", "sparse", "logical", "int", "uint")

_Loaders = dict[str, Callable[[], Any]]


class Arrays:
    """The arrays of a file. Each is read when it is asked for, so unused ones cannot be wrong."""

    def __init__(self, path: Path, loaders: _Loaders) -> None:
        self.path, self._loaders, self.names = path, loaders, tuple(loaders)

    def find(self, name: str) -> str | None:
        """Return the file's spelling of a name. Case matters only if both cases are there."""
        found = [name] if name in self.names else [n for n in self.names if key(n) == key(name)]
        if len(found) > 1:
            raise InputError(f"{self.path}: the keys {listed(found)} all name {name!r}; keep one")
        return found[0] if found else None

    def where(self, name: str) -> str:
        return _where(self.path, self.find(name) or name)

    def raw(self, name: str) -> Any:
        """Return an entry that may be no array, as the file holds it."""
        return self._loaders[self.find(name) or name]()

    def get(self, name: str, default: np.ndarray | None = None) -> Any:
        """Return float64 values. Those of a `.npy` file stay on disk until they are sliced.

        `default` stands for each item that a list in JSON or TOML leaves out.
        """
        found = self.find(name)
        if found is None:
            names = "one array with no name" if self.names == (UNNAMED,) else listed(self.names)
            raise InputError(f"{self.path}: has no {name} (it has {names}); add it under that name")
        values = self._loaders[found]()
        if hasattr(values, "shape"):
            return values
        if default is not None and isinstance(values, list) and None in values:
            like = next((item for item in values if item is not None), [])
            filler = default.item() if default.size == 1 and not isinstance(like, list) else default
            values = [np.asarray(filler).tolist() if item is None else item for item in values]
        try:
            return as_array(values)
        except ValueError as fault:
            raise InputError(f"{self.where(name)}: {fault}") from None


def read_arrays(path: str | os.PathLike[str], expect: Sequence[str] = ()) -> Arrays:
    """Open a file of arrays. `expect` finds them in a document that nests them in one table."""
    path = Path(path)
    suffix = path.suffix.lower()
    with opened(path) as file:
        if path.is_file():  # a pipe can be read only once
            if _is_npy(file):
                return Arrays(path, {UNNAMED: lambda: StoredArray(path)})
            if suffix != ".xlsx" and (members := _npz_members(path)) is not None:
                return Arrays(path, _npz(path, members))
            if suffix == ".mat" or _mat_version(file) > 0:
                return Arrays(path, _mat(path))
    if suffix in (".npy", ".npz"):
        raise InputError(
            f"{path}: is not in NumPy's format (a pickle is never loaded); "
            "write it with numpy.save or numpy.savez"
        )
    if suffix not in ARRAY_SUFFIXES:
        raise InputError(f"{path}: matrices are read from {', '.join(ARRAY_SUFFIXES)}; use one")
    document = read_toml(path) if suffix == ".toml" else read_json(path)
    return Arrays(path, _document(document, {key(name) for name in expect}))


class StoredArray:
    """A `.npy` file, mapped anew for each slice so that what was read does not stay resident."""

    dtype = np.dtype(np.float64)

    def __init__(self, path: Path) -> None:
        self._path = path
        with opened(path) as file, _damage(path):
            self.shape, stored = _npy_header(file, path)
            self.ndim = len(self.shape)
            if file.tell() + math.prod(self.shape) * stored.itemsize > path.stat().st_size:
                raise InputError(f"{path}: is shorter than its shape {self.shape}; copy it again")

    def __getitem__(self, rows: Any) -> np.ndarray:
        try:
            values = np.load(self._path, mmap_mode="r", allow_pickle=False)[rows]
        except OSError as error:
            if error.errno == errno.ENOMEM:  # a mapping counts against `ulimit -v`
                raise out_of_memory(self._path) from None
            raise
        check_memory(8 * values.size, self._path)
        return np.array(values, np.float64)


def _where(path: Path, name: str) -> str:
    return f"{path}, key {shown(name)}" if name else str(path)


@contextlib.contextmanager
def _damage(where: object, remedy: str = "write or copy it again") -> Generator[None]:
    try:
        yield
    except InputError:
        raise
    except MemoryError:
        raise out_of_memory(where) from None
    except Exception as error:  # zipfile, zlib, NumPy and SciPy each raise kinds of their own
        cause = " ".join(str(error).split())[:80] or type(error).__name__
        raise InputError(f"{where}: is damaged or cut short ({cause}); {remedy}") from None


def _check_real(dtype: np.dtype, where: object) -> None:
    if dtype.kind not in "iufb":
        kinds = {"O": "Python objects, which are never unpickled", "c": "complex numbers"}
        what = kinds.get(dtype.kind, f"values of type {dtype}")
        raise InputError(f"{where}: holds {what}; save a rectangular array of real numbers")


def _is_npy(file: IO[bytes]) -> bool:
    try:
        npy.read_magic(file)
    except ValueError:
        return False
    return True


def _npz_members(path: Path) -> list[str] | None:
    """Name the arrays of a file that NumPy takes for an archive, and is not a `.npy` file."""
    with opened(path) as file, _damage(path):
        try:
            archive = np.load(file, allow_pickle=False)
        except (ValueError, EOFError):
            return None
        with archive:
            return [member for member in archive.zip.namelist() if member.endswith(".npy")]


def _mat_version(file: IO[bytes]) -> int:
    """1 for MATLAB's formats 5 to 7 and 2 for 7.3. Format 4, like any other file, gives 0."""
    import scipy.io

    try:
        return scipy.io.matlab.matfile_version(file)[0]
    except (scipy.io.matlab.MatReadError, ValueError, IndexError):
        return 0


def _npy_header(file: IO[bytes], where: object) -> tuple[tuple[int, ...], np.dtype]:
    old = npy.read_magic(file) == (1, 0)
    shape, _, dtype = (npy.read_array_header_1_0 if old else npy.read_array_header_2_0)(file)
    _check_real(dtype, where)
    return shape, dtype


def _npz(path: Path, members: list[str]) -> _Loaders:
    def load(member: str) -> np.ndarray:
        where = _where(path, member.removesuffix(".npy"))
        with _damage(where), zipfile.ZipFile(path) as archive, archive.open(member) as file:
            shape, dtype = _npy_header(file, where)
            check_memory(math.prod(shape) * (8 + (dtype != np.float64) * dtype.itemsize), where)
            file.seek(0)
            return npy.read_array(file, allow_pickle=False).astype(np.float64, copy=False)

    if members == ["arr_0.npy"]:  # what numpy.savez calls an array that was given no name
        return {UNNAMED: functools.partial(load, members[0])}
    return {member.removesuffix(".npy"): functools.partial(load, member) for member in members}


def _mat(path: Path) -> _Loaders:
    import scipy.io

    remedy = "save it from MATLAB or Octave with the option -v7"

    def load(name: str, shape: tuple[int, ...], kind: str) -> np.ndarray:
        where = _where(path, name)
        if not kind.startswith(_MATLAB_NUMBERS):
            raise InputError(f"{where}: is a MATLAB {kind}; save it as a numeric array")
        check_memory(16 * math.prod(shape), where)
        with opened(path) as file, _damage(where, remedy):
            values = scipy.io.loadmat(file, variable_names=[name], spmatrix=False)[name]
            _check_real(values.dtype, where)
            return np.asarray(values.toarray() if hasattr(values, "toarray") else values, float)

    with opened(path) as file:
        if _mat_version(file) == 2:
            raise InputError(f"{path}: is in MATLAB's HDF5 format 7.3; {remedy}")
        with _damage(path, remedy):
            variables = scipy.io.whosmat(file)
    if variables and not any(kind.startswith(_MATLAB_NUMBERS) for _, _, kind in variables):
        name, _, kind = variables[0]
        raise InputError(
            f"{path}: holds the {kind} {shown(name)} and no numeric array; save the matrices "
            "as variables of their own, as save's option -struct does"
        )
    return {variable[0]: functools.partial(load, *variable) for variable in variables}


def _document(document: Any, expected: set[str]) -> _Loaders:
    while isinstance(document, dict) and not expected.intersection(map(key, document)):
        inner = [value for value in document.values() if isinstance(value, dict) or _rows(value)]
        if len(inner) != 1:
            break
        document = inner[0]
    if _rows(document):
        names = dict.fromkeys(name for row in document for name in row)
        document = {name: [row.get(name) for row in document] for name in names}
    if not isinstance(document, dict):
        document = {UNNAMED: document}
    return {name: functools.partial(document.get, name) for name in document}


def _rows(value: Any) -> bool:
    """Is it a list of objects, each of which holds one item of every array?"""
    return bool(value) and isinstance(value, list) and all(isinstance(v, dict) for v in value)
