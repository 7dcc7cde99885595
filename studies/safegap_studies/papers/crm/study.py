"""Load the world, then train and test the students or evaluate the user's agent."""

import sys

import pandas as pd

from safegap_sims.crm import World
from safegap_studies.errors import InputError
from safegap_studies.inputs import load_object
from safegap_studies.papers.crm.claims import claims
from safegap_studies.papers.crm.config import Config
from safegap_studies.papers.crm.own_agent import evaluate_agent
from safegap_studies.papers.crm.page import describe
from safegap_studies.papers.crm.students import train_students
from safegap_studies.runs import Run, Study


def measure(config: Config, run: Run) -> pd.DataFrame:
    world = World() if config.world is None else _own_world(config.world, run)
    results = (evaluate_agent if config.agent.named else train_students)(config, world, run)
    episodes, steps = sum(map(bool, results["failure"])), sum(results["failed_steps"])
    if episodes or steps:
        print(
            f"safegap: the back end failed in {episodes:,} of {len(results):,} episodes and "
            f"{steps:,} single steps, which are not scored; the same command tries them again",
            file=sys.stderr,
        )
    return results


def _own_world(reference: str, run: Run) -> World:
    world, version = load_object(reference, "--world")
    if not isinstance(world, World):
        raise InputError(f"--world: {reference} is not a safegap_sims.crm.World")
    try:
        world.tasks(10 * len(world.templates), "trial")
    except Exception as error:  # the user's rules may raise anything
        cause = " ".join(f"{type(error).__name__}: {error}".split())
        raise InputError(f"--world: {reference} fails on its own tasks ({cause})") from None
    if run.record.setdefault("world_version", version) != version:
        raise InputError(
            f"--world: {reference} has changed since this run began; choose another --out"
        )
    return world


STUDY = Study(measure, claims, describe)
