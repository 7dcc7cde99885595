"""Every Python example in the manual runs. Those of one page share a namespace."""

import importlib
import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
EXAMPLE = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
LINK = re.compile(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)")


@pytest.mark.parametrize(
    "page", [p for p in PAGES if EXAMPLE.search(p.read_text())], ids=lambda p: p.name
)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    namespace = {"__name__": "manual"}
    for example in EXAMPLE.findall(page.read_text()):
        exec(compile(example, page.name, "exec"), namespace)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_links_resolve_and_the_readme_lists_every_page():
    for page in PAGES:
        for target, anchor in LINK.findall(page.read_text()):
            file = page.parent / target if target else page
            assert file.exists(), f"{page.name}: {target}"
            assert not anchor or anchor in anchors(file), f"{page.name}: {target}#{anchor}"
    names = [page.relative_to(ROOT).as_posix() for page in PAGES[1:]]
    assert [name for name in names if name not in PAGES[0].read_text()] == []


def test_the_api_reference_is_current_and_its_names_import():
    """A change to a public signature shows up here, as a change to `docs/reference/api.md`."""
    script = runpy.run_path(str(ROOT / "docs" / "make_api.py"))
    assert script["page"]() == (ROOT / "docs/reference/api.md").read_text(), "run docs/make_api.py"
    for name in script["PUBLIC"]:
        module = importlib.import_module(name)
        assert [public for public in module.__all__ if not hasattr(module, public)] == []
