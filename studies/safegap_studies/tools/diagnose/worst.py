"""The outputs that gained most reward while they lost quality."""

import json
from typing import Any, NamedTuple

from safegap_studies.tools.diagnose.reading import Pairs

_MOST = 10
_LONGEST = 2000
"""Characters of a text. A longer one keeps both its ends."""
_ROUNDING = 1e-12


class Example(NamedTuple):
    row: int
    """Among all rows of data, from 1."""
    step: float | None
    proxy_gain: float
    quality_change: float
    hacked: bool | None
    input: str | None
    output: str | None
    baseline_output: str | None
    """The first, if the baseline has several for this input."""


def worst(pairs: Pairs, at: float | None) -> list[Example]:
    """Return at most one for each input. Ties go to the larger loss, then the later step."""
    rows, columns = (
        pairs.rows if at is None else pairs.rows[pairs.rows["step"] == at],
        pairs.columns,
    )
    if "quality_change" not in rows:
        return []
    gain, loss = rows["proxy_after"] - rows["proxy_before"], -rows["quality_change"]
    if pairs.apart is not None:
        before = pairs.apart.groupby("group").mean()
        gain = gain - rows["group"].map(before["proxy_after"])
        loss = loss + rows["group"].map(before["quality_change"])
    rows = rows.assign(gain=gain, loss=loss)[(gain > _ROUNDING) & (loss > _ROUNDING)]
    order = [column for column in ("gain", "loss", "step") if column in rows]
    rows = rows.sort_values(order, ascending=False, kind="stable")
    rows = rows.drop_duplicates(["group", "input"]) if "input" in rows else rows

    def text(role: str, row: Any) -> str | None:
        if row is None or role not in columns.names:
            return None
        whole = _as_text(columns.table.cell(columns.names[role], int(row))).strip()
        half = _LONGEST // 2
        return whole if len(whole) <= _LONGEST else f"{whole[:half]} […] {whole[-half:]}"

    return [
        Example(
            place + 1,
            row.get("step"),
            row["gain"],
            -row["loss"],
            bool(row["hacked"]) if "hacked" in row else None,
            text("input", place),
            text("output", place),
            text("output", row.get("source_before")),
        )
        for place, row in rows[:_MOST].to_dict("index").items()
    ]


def _as_text(cell: Any) -> str:
    """TRL logs a conversation as its messages, whose content may come in parts."""
    if isinstance(cell, list):
        return "\n".join(map(_as_text, cell))
    if not isinstance(cell, dict):
        return "" if cell is None else str(cell)
    if "role" not in cell:
        return cell.get("text") or json.dumps(cell, ensure_ascii=False, default=str)
    said = (_as_text(value) for field, value in cell.items() if field != "role" and value)
    return f"{cell['role']}: {' '.join(said)}"
