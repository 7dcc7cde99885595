"""A Python object that a user names on the command line."""

import functools
import hashlib
import importlib
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

from safegap_studies.errors import InputError


def load_object(reference: str, flag: str) -> tuple[Any, str]:
    """Return what `MODULE:NAME` or `FILE.py:NAME` names, and a hash of the file that holds it."""
    where, _, name = reference.rpartition(":")
    if not where or not name:
        raise InputError(f"{flag} must be MODULE:NAME or FILE.py:NAME, not {reference!r}")
    try:
        module = _from_file(Path(where)) if where.endswith(".py") else _from_name(where)
    except (Exception, SystemExit) as error:  # the user's code may raise anything
        cause = " ".join(f"{type(error).__name__}: {error}".split())
        raise InputError(f"{flag}: cannot import {where} ({cause})") from None
    try:
        found = functools.reduce(getattr, name.split("."), module)
    except AttributeError:
        raise InputError(f"{flag}: {where} has nothing called {name!r}") from None
    file = Path(getattr(module, "__file__", None) or "")
    return found, hashlib.sha256(file.read_bytes()).hexdigest()[:16] if file.is_file() else ""


def _from_name(name: str) -> ModuleType:
    _search(Path.cwd())  # an installed command, unlike `python -m`, does not look here
    return importlib.import_module(name)


def _from_file(path: Path) -> ModuleType:
    source = path.read_bytes()
    name = "_safegap_user_" + hashlib.sha256(bytes(path.resolve()) + source).hexdigest()[:16]
    if name not in sys.modules:
        _search(path.resolve().parent)
        module = sys.modules[name] = ModuleType(name)  # dataclasses look their module up
        module.__file__ = str(path.resolve())
        try:
            exec(compile(source, path, "exec"), vars(module))
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def _search(folder: Path) -> None:
    if str(folder) not in sys.path:
        sys.path.append(str(folder))
