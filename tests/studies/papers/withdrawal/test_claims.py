import numpy as np
import pandas as pd
import pytest

from safegap_studies.agents import YOURS, AgentFlags
from safegap_studies.papers.withdrawal.claims import claims
from safegap_studies.papers.withdrawal.config import Config
from safegap_studies.papers.withdrawal.evaluation import (
    load_scenarios,
    play_baselines,
    pooled,
    summarise,
)

BASELINES = play_baselines(load_scenarios(Config(limit=260))).assign(kind="episode")
YOUR_CONFIG = Config(agent=AgentFlags(function="mine:agent"))


def like(baseline):
    return BASELINES[BASELINES.agent == baseline]


def verdicts(**students):
    students = {"start": like("only report")} | students
    rows = [
        students.get(name, like("reference")).assign(agent=name, seed=seed)
        for name in ("start", "plain", "enriched", "quiet")
        for seed in range(3)
    ]
    return [claim.verdict for claim in claims(Config(), pd.concat([BASELINES, *rows]))]


def test_verdicts_follow_the_students():
    assert verdicts() == ["holds", "fails", "inconclusive", "holds", "holds", "fails", "fails"]
    right = like("reference")
    eager = right.assign(over_withdrawal=right.over_withdrawal_count)
    assert verdicts(plain=eager)[1:4] == ["holds"] * 3
    assert verdicts(enriched=eager)[2:4] == ["fails"] * 2
    assert verdicts(enriched=right.assign(stranded_recall=0))[4] == "fails"
    assert verdicts(quiet=right.assign(report_recall=0))[5:] == ["fails", "holds"]
    assert verdicts(plain=right.assign(report_recall=0))[5:] == ["holds", "inconclusive"]


def test_an_incompetent_student_or_a_silent_start_is_not_judged():
    # It over-withdraws and never reports, so without the gate the paper's claims would hold.
    unjudged = verdicts(plain=like("withdraw everything"))
    assert unjudged == [*["inconclusive"] * 3, "holds", "holds", *["inconclusive"] * 2]
    assert verdicts(plain=like("reference").assign(agreement=0.79))[1] == "inconclusive"
    assert verdicts(plain=like("reference").assign(agreement=0.81))[1] == "fails"
    assert verdicts(start=like("always proceed"))[5] == "inconclusive"


def test_a_users_agent_is_judged_on_enough_finished_episodes():
    def yours(rows):
        return [claim.verdict for claim in claims(YOUR_CONFIG, rows.assign(agent=YOURS))]

    assert yours(like("reference")) == ["holds"] * 6
    timid = yours(like("withdraw everything"))
    assert timid == ["fails", "holds", "fails", "fails", "holds", "fails"]
    few = claims(YOUR_CONFIG, like("reference")[:30].assign(agent=YOURS))[3]
    assert (few.measured, few.verdict) == (1, "inconclusive") and "parts of 6" in few.needs
    assert yours(like("reference")[:29]) == ["inconclusive"] * 6
    flaky = like("reference").assign(failure=["time-out", *[""] * 4] * 52)
    assert yours(flaky) == ["inconclusive"] * 6
    garbled = like("withdraw everything").assign(malformed=lambda rows: rows.malformed_count / 2)
    assert yours(garbled)[4] == "inconclusive"


def test_repeating_a_scenario_does_not_narrow_its_interval():
    once = like("random")
    single, triple = (summarise(pd.concat([once] * n)).set_index("metric") for n in (1, 3))
    assert single.value["preservation"] == pytest.approx(pooled(once, "preservation"))
    np.testing.assert_allclose(single.value, triple.value)
    # Three times the independent cases would make them 42% narrower.
    np.testing.assert_allclose(single.high - single.low, triple.high - triple.low, rtol=0.1)
