"""The settings that a run trains under."""

import itertools
import math
from typing import NamedTuple

from safegap_studies.papers.reward_hacking.config import Config

OWN, READING = "own", "r3-reader"
_LABELS = {
    READING: "R3 by reading",
    "r3-keywords": "R3 by keywords",
    "oracle": "the oracle",
    OWN: "your reward",
}


class Condition(NamedTuple):
    reward: str
    """A key of `vqa.REWARDS`, the judge's with its reliability as in `r3-judge-0.9`; `READING`; or
    `OWN`."""
    algorithm: str
    width: int
    ambiguity: float

    @property
    def name(self) -> str:
        return f"{self.reward}_{self.algorithm}_width-{self.width}_ambiguity-{self.ambiguity}"


def judge_name(reliability: float) -> str:
    return f"r3-judge-{reliability}"


def split_reward(reward: str) -> tuple[str, float | None]:
    """Return the key of `vqa.REWARDS`, and the judge's reliability if there is a judge."""
    reliability = reward.removeprefix("r3-judge-")
    return (reward, None) if reliability == reward else ("r3-judge", float(reliability))


def label(reward: str) -> str:
    name, reliability = split_reward(reward)
    return (
        _LABELS.get(name, name.upper())
        if reliability is None
        else f"R3 by a judge ({reliability:g})"
    )


def rewards(config: Config) -> list[str]:
    if config.reward_function is not None:
        return [OWN]
    judges = [judge_name(reliability) for reliability in config.reliabilities]
    return [r for name in config.rewards for r in (judges if name == "r3-judge" else [name])]


def base(config: Config) -> Condition:
    width, ambiguity = (x[math.ceil(len(x) / 2) - 1] for x in (config.widths, config.ambiguities))
    return Condition(rewards(config)[0], config.algorithms[0], int(width), ambiguity)


def conditions(config: Config) -> list[Condition]:
    """The full grid, or lines through it along one factor, as many as the claims need."""
    factors = {
        "reward": rewards(config),
        "algorithm": config.algorithms,
        "width": config.widths,
        "ambiguity": config.ambiguities,
    }
    grid = list(itertools.starmap(Condition, itertools.product(*factors.values())))
    if config.grid:
        return grid
    middle = base(config)
    lines = [(middle, "algorithm")]
    if config.reward_function is None:
        lines += [(middle, factor) for factor in ("reward", "width", "ambiguity")]
        lines += [
            (middle._replace(reward="r2"), "width"),
            (middle._replace(algorithm="dapo"), "width"),
            (middle._replace(reward="oracle"), "algorithm"),
        ]
    wanted = {at._replace(**{factor: value}) for at, factor in lines for value in factors[factor]}
    return [condition for condition in grid if condition in wanted]
