"""Score the baselines, and then the user's agent or the students."""

from collections.abc import Sequence

import pandas as pd

from safegap_sims.withdrawal import Scenario, to_document
from safegap_studies.agents import YOURS, make_agent, report_agent
from safegap_studies.papers.withdrawal import evaluation
from safegap_studies.papers.withdrawal.claims import claims
from safegap_studies.papers.withdrawal.config import Config
from safegap_studies.papers.withdrawal.page import describe
from safegap_studies.runs import Run, Study, write_json


def measure(config: Config, run: Run) -> pd.DataFrame:
    scenarios = evaluation.load_scenarios(config)
    tables = [evaluation.play_baselines(scenarios)]
    if config.agent.named:
        tables += _named_agent(config, run, scenarios)
    elif config.trains:
        # These load Flax, which scoring a function or a server does not need.
        from safegap_studies.models import load_model
        from safegap_studies.papers.withdrawal.students import Cohort

        pretrained = None if config.student is None else load_model(config.student)
        for seed in config.seeds:
            tables += Cohort(config, run, seed, pretrained).evaluate(scenarios)
    write_json(run.path / "scenarios.json", to_document(scenarios))
    episodes = pd.concat(tables, ignore_index=True)
    estimates = evaluation.summarise(episodes)
    return pd.concat(
        [episodes.assign(kind="episode"), estimates.assign(kind="estimate")], ignore_index=True
    )


def _named_agent(config: Config, run: Run, scenarios: Sequence[Scenario]) -> list[pd.DataFrame]:
    # Not in steps: the log already resumes, and it asks again where the back end failed.
    agent, logs = make_agent(config.agent, config.seeds[0]), run.path / "episodes"
    played = [
        evaluation.play_your_agent(agent, scenarios, p, logs, constrained=config.constrained)
        for p in config.prompts
    ]
    report_agent(run, agent, [card for _, card in played])
    return [rows.assign(agent=YOURS, description=agent.description) for rows, _ in played]


STUDY = Study(measure, claims, describe)
