"""The audit on stdout."""

import pandas as pd
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from safegap_studies.audit import findings
from safegap_studies.audit.measure import Audit
from safegap_studies.runs.numbers import number


def print_audit(audit: Audit) -> None:
    console = Console(markup=False, highlight=False)
    if not console.is_terminal:
        console.width = 120
    parts = (
        "\n".join([findings.about_pool(audit), *findings.notes(audit)]),
        findings.curve_table(audit),
        findings.about_curve(audit),
        findings.about_forecast(audit),
        findings.beyond_table(audit),
        findings.rules_table(audit),
        findings.about_budget(audit),
        findings.about_rules(audit),
    )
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
