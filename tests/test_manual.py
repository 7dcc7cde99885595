"""The manual's examples run for a user, its links resolve, and its API reference is current."""

import ast
import importlib
import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import jax
import pytest

ROOT = Path(__file__).parent.parent
API = ROOT / "docs/reference/api.md"
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
EXAMPLE = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
DOCTEST = re.compile(r"^```pycon\n(.*?)\n```", re.MULTILINE | re.DOTALL)
CODE = re.compile(r"^```.*?^```|`[^`\n]*`", re.MULTILINE | re.DOTALL)
LINK = re.compile(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)")


def name(page):
    return page.relative_to(ROOT).as_posix()


@pytest.fixture
def jax_defaults():
    """A user's JAX starts in float32 and promotes ranks, unlike that of the other tests."""
    before = jax.config.jax_enable_x64
    jax.config.update("jax_enable_x64", False)
    with jax.numpy_rank_promotion("allow"):
        yield
    jax.config.update("jax_enable_x64", before)


@pytest.mark.usefixtures("jax_defaults")
@pytest.mark.filterwarnings("error:JAX narrows")
@pytest.mark.parametrize("page", [p for p in PAGES if EXAMPLE.search(p.read_text())], ids=name)
def test_a_page_runs_from_top_to_bottom(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    namespace = {"__name__": "manual"}
    for example in EXAMPLE.findall(page.read_text()):
        exec(compile(example, page.name, "exec"), namespace)


def paste(examples, folder):
    files = [folder / f"{number}.txt" for number in range(len(examples))]
    for file, example in zip(files, examples, strict=True):
        file.write_text(example, encoding="utf-8")
    settings = {"JAX_ENABLE_X64": "0", "JAX_DISABLE_MOST_OPTIMIZATIONS": "1"}
    command = [sys.executable, ROOT / "tests/paste.py", *files]
    return subprocess.run(
        command, cwd=folder, env=os.environ | settings, capture_output=True, text=True
    )


def examples_in(folder):
    for file in folder.rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef):
                blocks = (ast.get_docstring(node) or "").split("\n\n")
                yield from (block for block in blocks if block.startswith(">>>"))


def test_every_example_of_the_api_runs_when_pasted(tmp_path):
    """This is the one run of core's doctests, so it takes those of private names too."""
    examples = {*DOCTEST.findall(API.read_text()), *examples_in(ROOT / "core/safegap")}
    assert len(examples) >= 38
    done = paste(sorted(examples), tmp_path)
    assert done.returncode == 0, done.stdout + done.stderr


def test_a_pasted_example_gets_nothing_from_an_earlier_one(tmp_path):
    first = ">>> import jax\n>>> jax.config.update('jax_enable_x64', True)"
    needs_import = ">>> jax.__name__\n'jax'"
    needs_float64 = ">>> import jax\n>>> jax.config.jax_enable_x64\nTrue"
    done = paste([first, needs_import, needs_float64], tmp_path)
    assert done.returncode == 1
    assert done.stderr.endswith(f"failed: {tmp_path / '1.txt'} {tmp_path / '2.txt'}\n")


def anchors(page):
    text = re.sub(r"^```.*?^```", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)
    headings = re.findall(r"^#+ (.*)", text, re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_links_resolve_and_the_readme_lists_every_page():
    broken = []
    for page in PAGES:
        for target, anchor in LINK.findall(CODE.sub("", page.read_text())):
            file = page.parent / target if target else page
            if not file.exists() or (anchor and anchor not in anchors(file)):
                broken.append(f"{name(page)}: {target}#{anchor}")
    assert broken == []
    assert [name(page) for page in PAGES[1:] if name(page) not in PAGES[0].read_text()] == []


def test_the_api_reference_is_current_and_its_names_import():
    """A change to a public signature shows up here, as a change to the page."""
    script = runpy.run_path(str(ROOT / "docs/make_api.py"))
    assert script["page"]() == API.read_text(), "run docs/make_api.py"
    for public in script["PUBLIC"]:
        module = importlib.import_module(public)
        assert [member for member in module.__all__ if not hasattr(module, member)] == []
