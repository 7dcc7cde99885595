"""The self-contained report page. All text is escaped, so users' text stays text."""

import base64
import dataclasses
import functools
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jinja2
import markupsafe
import pandas as pd

from safegap.sweep import write_whole
from safegap_studies.runs._claims import Claim
from safegap_studies.runs._folder import FinishedRun
from safegap_studies.runs._numbers import measurement, number

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclasses.dataclass(frozen=True)
class Section:
    name: str
    """The section's anchor, and the stem of its figure's files."""
    title: str
    text: Sequence[str]
    """Paragraphs."""
    figure: "Figure | None" = None
    caption: str = ""
    table: pd.DataFrame | None = None
    links: Sequence[tuple[str, str]] = ()
    """Pairs of a label and a path within the run folder."""
    listings: Sequence[tuple[str, str]] = ()
    """Pairs of a label and text to show as it is, such as a transcript."""


@dataclasses.dataclass(frozen=True)
class Page:
    title: str
    lead: str
    sections: Sequence[Section]
    source: str = ""
    method: Sequence[str] = ()
    differences: Sequence[str] = ()
    """Where the run differs from its paper."""


def write_report(folder: Path, page: Page, claims: Sequence[Claim], record: dict[str, Any]) -> None:
    """Write `report.html`, and each figure under `figures/` as PNG and PDF."""
    images = {
        section.name: _save(section.figure, folder / "figures", section.name)
        for section in page.sections
        if section.figure is not None
    }
    context = {"page": page, "claims": claims, "run": record, "images": images}
    _render("report.html", folder / "report.html", **context)


def write_scoreboard(
    path: Path, runs: Sequence[FinishedRun], sections: Sequence[Section] = ()
) -> None:
    """Write one page of the runs' claims, and then the sections.

    It is HTML, or Markdown without figures if `path` ends in .md.
    """
    links = [Path(os.path.relpath(run.path / "report.html", path.parent)) for run in runs]
    template = "scoreboard.md" if path.suffix.lower() == ".md" else "scoreboard.html"
    path.parent.mkdir(parents=True, exist_ok=True)
    linked = [(run, link.as_posix()) for run, link in zip(runs, links, strict=True)]
    images = {s.name: base64.b64encode(_png(s.figure)).decode() for s in sections if s.figure}
    _render(template, path, runs=linked, sections=sections, images=images)


def _save(figure: "Figure", folder: Path, name: str) -> str:
    """Write a figure's files, and return the PNG in base 64."""
    folder.mkdir(exist_ok=True)
    png = _png(figure)
    with write_whole(folder / f"{name}.png") as file:
        file.write(png)
    with write_whole(folder / f"{name}.pdf") as file:
        figure.savefig(file, format="pdf", metadata={"CreationDate": None})
    return base64.b64encode(png).decode()


def _png(figure: "Figure") -> bytes:
    from safegap_studies.runs._layout import as_png  # a page's sentences need no plotting stack

    return as_png(figure)


def _render(template: str, path: Path, **context: Any) -> None:
    text = _templates().get_template(template).render(context)
    with write_whole(path) as file:
        file.write(text.encode())


def _code(text: str) -> markupsafe.Markup:
    """Escape a text, and set what is between backticks as code."""
    escaped = str(markupsafe.escape(text))
    return markupsafe.Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", escaped))


def _markdown(text: str) -> str:
    """Escape what would end a cell, or start a tag, a link or emphasis."""
    return re.sub(r"[\\`*_\[\]<>|&]", r"\\\g<0>", " ".join(str(text).split()))


@functools.cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"),
        autoescape=jinja2.select_autoescape(disabled_extensions=("md",), default=True),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        number=number, measurement=measurement, code=_code, markdown=_markdown
    )
    return environment
