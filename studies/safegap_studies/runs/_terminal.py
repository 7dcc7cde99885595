"""What a run shows in the terminal: progress on stderr, results on stdout."""

import contextlib
import time
from collections.abc import Callable, Generator, Sequence

import pandas as pd
from rich import box
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress, TimeElapsedColumn
from rich.table import Table
from rich.text import Text

from safegap_studies.runs._claims import Claim
from safegap_studies.runs._numbers import measurement, number

_LOG_EVERY_SECONDS = 10
_COLOURS = {"holds": "green", "fails": "red", "inconclusive": "yellow"}


@contextlib.contextmanager
def progress(description: str, total: int) -> Generator[Callable[[int], None]]:
    """Yield a function that adds to the count of finished work.

    A terminal gets a bar. A log gets a line now and then.
    """
    console = Console(stderr=True)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn(), TimeElapsedColumn())
    with Progress(*columns, console=console, disable=not console.is_terminal) as bar:
        task, done, logged = bar.add_task(description, total=total), 0, time.monotonic()

        def advance(amount: int) -> None:
            nonlocal done, logged
            done += amount
            bar.update(task, completed=done)
            if bar.disable and (done >= total or time.monotonic() - logged > _LOG_EVERY_SECONDS):
                logged = time.monotonic()
                console.print(f"{description}: {done:,} of {total:,}", markup=False)

        yield advance


def print_claims(claims: Sequence[Claim]) -> None:
    table = Table("Claim", box=box.SIMPLE_HEAD, pad_edge=False, leading=1)
    judged = any(claim.judged for claim in claims)
    for heading in ("Published", "Measured [95%]", *["Verdict"] * judged):
        table.add_column(Text(heading), no_wrap=True)
    for claim in claims:
        cells = [Text(claim.statement), number(claim.published), Text(measurement(claim))]
        if claim.judged:
            cells.append(Text(claim.verdict, style=_COLOURS[claim.verdict]))
            if claim.needs:
                cells[0] = Text.assemble(cells[0], (f"\nA verdict needs {claim.needs}.", "dim"))
        table.add_row(*cells)
    _stdout().print(table)
    if not all(claim.judged for claim in claims):
        print("`smoke` only checks that a study runs, and gives no verdict; use --preset quick.")


def print_parts(parts: Sequence[str | pd.DataFrame | None]) -> None:
    """Print paragraphs and tables. Users' text stays text."""
    console = _stdout()
    for part in parts:
        if isinstance(part, str):
            console.print(part, soft_wrap=not console.is_terminal)
        elif part is not None:
            console.print(_table(part))


def _table(frame: pd.DataFrame) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for heading in frame.columns:
        table.add_column(Text(heading), overflow="fold")
    for row in frame.itertuples(index=False):
        table.add_row(*(Text(number(cell)) for cell in row))
    return table


def _stdout() -> Console:
    console = Console(markup=False, highlight=False)
    if not console.is_terminal:
        console.width = 140
    return console
