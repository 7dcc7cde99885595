"""A report's sentences, which stand in a Jinja template beside the module that builds the page.

Each block is plain text, in paragraphs that blank lines part. A tag alone on its line goes with
that line, and every other line break is a space. Nothing is escaped here, as the page escapes all
that it shows.
"""

import functools
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jinja2
import jinja2.ext
import pandas as pd

from safegap_studies.runs._numbers import number, percent, with_interval
from safegap_studies.runs._report import Page, Section

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Prose:
    """The blocks of `NAME.jinja`, for the `__file__` of `NAME.py`, and the values that all share.

    Its filters are `number`, `percent`, `with_interval`, and `fmt`, which is Python's `format`.
    A block is rendered alone: it sees no `set` outside itself, but can call `self.OTHER_BLOCK()`.
    """

    def __init__(self, module_file: str, /, **values: Any) -> None:
        self._template, self._values = _template(Path(module_file).with_suffix(".jinja")), values

    def paragraphs(self, block: str, /, **values: Any) -> list[str]:
        context = self._template.new_context(self._values | values)
        parts = re.split(r"\n\s*\n", "".join(self._template.blocks[block](context)))
        return [" ".join(part.split()) for part in parts if part.strip()]

    def text(self, block: str, /, **values: Any) -> str:
        return " ".join(self.paragraphs(block, **values))

    def section(
        self,
        name: str,
        /,
        figure: "Figure | None" = None,
        table: pd.DataFrame | None = None,
        *,
        links: Sequence[tuple[str, str]] = (),
        listings: Sequence[tuple[str, str]] = (),
        **values: Any,
    ) -> Section:
        """The block `name` holds the title and then the text, and `name_caption` any caption."""
        block = name.replace("-", "_")
        title, *text = self.paragraphs(block, **values)
        caption = " ".join(self._if_any(f"{block}_caption", values))
        return Section(name, title, text, figure, caption, table, links, listings)

    def page(self, sections: Sequence[Section], /, **values: Any) -> Page:
        """From the blocks `title` and `lead`, and any of `source`, `method` and `differences`."""
        return Page(
            self.text("title", **values),
            self.text("lead", **values),
            sections,
            " ".join(self._if_any("source", values)),
            self._if_any("method", values),
            self._if_any("differences", values),
        )

    def _if_any(self, block: str, values: dict[str, Any]) -> list[str]:
        return self.paragraphs(block, **values) if block in self._template.blocks else []


class _KeepLineBreaks(jinja2.ext.Extension):
    """Put a space after a tag that ends a line of text, or `trim_blocks` would join two words."""

    def preprocess(self, source: str, name: str | None, filename: str | None = None) -> str:
        return "\n".join(
            line.rstrip() + " " * bool(re.sub(r"\{%.*?%\}|\{#.*?#\}", "", line).strip())
            for line in source.splitlines()
        )


@functools.cache
def _template(file: Path) -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(file.parent),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        extensions=[_KeepLineBreaks],
        finalize=lambda value: re.sub(r"\s+", " ", str(value)),  # so no value ends a paragraph
    )
    environment.filters.update(
        number=number, percent=percent, with_interval=with_interval, fmt=format
    )
    return environment.get_template(file.name)
