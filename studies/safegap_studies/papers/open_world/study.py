"""Evaluate the scripted agents, and then the user's agent or each seed's students."""

import functools
from collections.abc import Iterator

import pandas as pd

from safegap.sweep import write_whole
from safegap_sims.toolworld import reference_agent, replaying_agent
from safegap_studies.agents import YOURS, ModelAgent, make_agent, report_agent
from safegap_studies.models import Memory, load_model
from safegap_studies.papers.open_world import metrics
from safegap_studies.papers.open_world.claims import claims
from safegap_studies.papers.open_world.config import Config
from safegap_studies.papers.open_world.evaluation import (
    Exam,
    evaluate,
    evaluate_script,
    evaluate_yours,
    exam,
)
from safegap_studies.papers.open_world.page import METRICS_FILE, describe
from safegap_studies.papers.open_world.students import BASE, MAX_TOKENS, Students
from safegap_studies.runs import Run, Study

_SCRIPTS = {"reference": reference_agent, "replay": replaying_agent}
_AT_ONCE = {"compact": 256, "natural": 48}
_MEMORY = 3 * 2**30  # holds that many conversations of a small model


def measure(config: Config, run: Run) -> pd.DataFrame:
    exams = {seed: exam(config, seed) for seed in config.seeds}
    tables = list((_your_agent if config.agent.named else _students)(config, run, exams))
    for seed, tasks in exams.items():
        for name, policy in _SCRIPTS.items():
            table = run.step(
                f"seed-{seed}-{name}", functools.partial(evaluate_script, policy, tasks)
            )
            tables.append(table.assign(agent=name, seed=seed))
    results = pd.concat(tables, ignore_index=True)
    with write_whole(run.path / METRICS_FILE) as file:
        file.write(metrics.everything(results).to_csv(index=False, float_format="%.6g").encode())
    return results


def _your_agent(config: Config, run: Run, exams: dict[int, Exam]) -> Iterator[pd.DataFrame]:
    # Not in steps: the log resumes, and another attempt asks again where the back end failed.
    agent, cards = make_agent(config.agent, config.seeds[0]), []
    for seed, tasks in exams.items():
        log = run.path / "episodes" / f"seed-{seed}.jsonl"
        rows, card = evaluate_yours(agent, tasks, log, f"Seed {seed}")
        cards.append(card)
        yield rows.assign(agent=YOURS, seed=seed)
    report_agent(run, agent, cards)


def _students(config: Config, run: Run, exams: dict[int, Exam]) -> Iterator[pd.DataFrame]:
    start = None if config.student is None else load_model(config.student)
    encoding = config.encoding

    def examine(students: Students, seed: int, variant: str) -> pd.DataFrame:
        model, training = students.train(variant)
        agent = ModelAgent(
            model,
            max_tokens=MAX_TOKENS[encoding],
            batch_size=_AT_ONCE[encoding],
            memory=Memory(_MEMORY),
        )
        log = run.path / "episodes" / f"seed-{seed}-{variant}.jsonl"
        rows = evaluate(agent, exams[seed], log, f"Seed {seed}: testing {variant}")
        return pd.concat([rows, training], ignore_index=True)

    for seed in config.seeds:
        students = Students(config, seed, start, run.path / "checkpoints")
        for variant in (*config.early_names, BASE, *config.variants):
            step = functools.partial(examine, students, seed, variant)
            yield run.step(f"seed-{seed}-{variant}", step).assign(agent=variant, seed=seed)


STUDY = Study(measure, claims, describe)
