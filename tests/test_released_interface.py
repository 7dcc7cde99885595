"""Every name, argument and flag of a release still works as code written against it expects."""

import enum
import importlib
import inspect
import json
import re

import pytest

from safegap_studies.cli import main

POSITIONAL = ("POSITIONAL_ONLY", "POSITIONAL_OR_KEYWORD")
NAMED = ("POSITIONAL_OR_KEYWORD", "KEYWORD_ONLY")


@pytest.fixture
def releases(reference_data):
    files = sorted(reference_data.glob("released/*/interface.json"))
    assert files
    return [json.loads(file.read_text("utf-8")) for file in files]


def broken_calls(function, released):
    """Say which calls that suited the `released` rows of name, kind and need would now go wrong."""
    now = inspect.signature(function).parameters
    places = [name for name, parameter in now.items() if parameter.kind.name in POSITIONAL]
    kinds = {parameter.kind.name for parameter in now.values()}
    found = []
    for place, (name, kind, _) in enumerate(released):
        if kind in POSITIONAL and places[place : place + 1] != [name]:
            found.append(f"{name} has moved")
        elif kind in NAMED and (name not in now or now[name].kind.name not in NAMED):
            found.append(f"{name} cannot be named")
        elif kind.startswith("VAR_") and kind not in kinds:
            found.append(f"*{name} is gone")
    always_given = {name for name, _, needed in released if needed}
    return found + [
        f"{name} is now needed"
        for name, parameter in now.items()
        if parameter.default is parameter.empty
        and not parameter.kind.name.startswith("VAR_")
        and name not in always_given
    ]


@pytest.mark.parametrize(
    ("function", "faults"),
    [
        (lambda a, b=1, *, c=2: 0, []),
        (lambda a=0, b=1, c=2, *, d=3: 0, []),
        (lambda a, new=0, b=1, *, c=2: 0, ["b has moved"]),
        (lambda a, b=1, *, renamed=2: 0, ["c cannot be named"]),
        (lambda a, /, b=1, *, c=2: 0, ["a cannot be named"]),
        (lambda a, b, *, c=2, d: 0, ["b is now needed", "d is now needed"]),
    ],
)
def test_the_rule_tells_an_addition_from_a_break(function, faults):
    released = [("a", NAMED[0], True), ("b", NAMED[0], False), ("c", "KEYWORD_ONLY", False)]
    assert broken_calls(function, released) == faults


def test_every_name_is_still_public_and_takes_the_same_arguments(releases):
    found = {}
    for release in releases:
        for key, parameters in release["names"].items():
            path, name = key.split(":")
            module = importlib.import_module(path)
            value = getattr(module, name, None)
            if value is None or name not in module.__all__:
                found[key] = ["is gone"]
            elif parameters and not isinstance(value, enum.EnumType):  # Python's own signature
                found[key] = broken_calls(value, parameters)
    assert {key: faults for key, faults in found.items() if faults} == {}


def test_every_command_still_has_its_flags(releases, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "100")  # wider help has two columns
    missing = []
    for release in releases:
        for command, flags in release["flags"].items():
            with pytest.raises(SystemExit, match=r"^0$"):
                main([*command.split(), "--help"])
            # Only where help lists a flag, as another's description may name one that is gone.
            lines = re.findall(r"^\W{0,3}?(-.*?)(?:  |$)", capsys.readouterr().out, re.MULTILINE)
            listed = set(re.findall(r"--[\w.-]+", " ".join(lines)))
            missing += [f"{command} {flag}" for flag in flags if flag not in listed]
    assert missing == []
