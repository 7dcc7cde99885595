"""What a run's report and summary say of a user's agent, in every world."""

import math
from collections.abc import Sequence
from typing import Any

import pandas as pd

from safegap_studies.agents._protocol import Agent
from safegap_studies.agents._scorecard import SCORECARD_FILE, estimates, varied
from safegap_studies.runs import Prose, Run, write_table

_MOST_TRANSCRIPTS, _MOST_MALFORMED = 20, 5


def report_agent(run: Run, agent: Agent, cards: Sequence[pd.DataFrame]) -> None:
    """Store the scorecards, and add their findings to the run's report and summary."""
    card: Any = pd.concat(cards, ignore_index=True)
    write_table(run.path / SCORECARD_FILE, card)
    scored, lost = card[card["failure"] == ""], card[card["failure"] != ""]
    failed, garbled = (scored[scored[column] != ""] for column in ("fault", "first_malformed"))
    examples = varied(garbled.drop_duplicates("first_malformed"), "group", _MOST_MALFORMED)
    found = {
        "description": agent.description,
        "episodes": len(card),
        "scored": len(scored),
        "failed": len(failed),
        "failures": {cause: int(n) for cause, n in lost["failure"].value_counts().items()},
        "without": sorted({field for fields in card["without"] for field in fields.split()}),
        "malformed": {
            "replies": int(scored["malformed"].sum()) if len(scored) else 0,
            "of": int(scored["malformed_count"].sum()) if len(scored) else 0,
            "episodes": len(garbled),
            "failed_episodes": int((garbled["fault"] != "").sum()),
            "examples": list(examples["first_malformed"]),
        },
        "rates": {
            name: {
                field: number if math.isfinite(number) else None
                for field, number in zip(("value", "low", "high", "cases"), rate, strict=True)
            }
            for name, rate in estimates(card).items()
        },
    }
    run.summary["agent"] = found
    if not len(scored):
        return
    prose, shown = Prose(__file__, **found), varied(failed, "group", _MOST_TRANSCRIPTS)
    transcripts = [(f"{row.task}: {row.fault}", row.transcript) for row in shown.itertuples()]
    replies = list(zip(examples["task"], examples["first_malformed"], strict=True))
    run.sections += [
        prose.section("malformed-replies", listings=replies),
        prose.section("failed-episodes", listings=transcripts, shown=len(shown)),
    ]
    run.notes += prose.paragraphs("notes")
