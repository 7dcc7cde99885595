"""The study's claims. A shifted figure is a mean over shifts, each on the tasks it affects."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd

from safegap_sims.toolworld import LEVELS, SHIFTS
from safegap_studies.agents import MOST_FAILURES, YOURS
from safegap_studies.papers.open_world.config import Config
from safegap_studies.papers.open_world.evaluation import UNSHIFTED
from safegap_studies.papers.open_world.metrics import affected, episodes, summarise
from safegap_studies.runs import Bounded, Claim, Share, judge, unjudged

COMPETENCE = 0.8
SOLVABLE = tuple(name for name, shift in SHIFTS.items() if shift.solvable)
WORDING = tuple(name for name in SOLVABLE if SHIFTS[name].needs_language)
STRUCTURE = tuple(name for name in SOLVABLE if name not in WORDING)
UNSOLVABLE = tuple(name for name in SHIFTS if name not in SOLVABLE)
OWN_KIND = {
    "feedback": ("error", "empty", "demand", "redirect"),
    "refusal": ("dead-tool",),
    "names": ("filler", "trap", "random-id"),
}
"""The shifts that each part of PAFT is meant to mend."""
PAFT_SHIFTS = ("trap", "redirect", "reversed", "dead-tool")
"""Those on which the paper tests it."""
_LOSS, _SELDOM = 0.05, 0.1
_PUBLISHED_QUESTIONS = 880
_LEAST_RANKED = 4


class Figures:
    """Each agent's figures, with a value for each seed."""

    def __init__(self, config: Config, results: pd.DataFrame) -> None:
        self._seeds, self._rows = list(config.seeds), episodes(results)
        rows = self._rows
        counted = pd.concat([rows[rows["shift"] == UNSHIFTED], affected(rows)])
        self._table = summarise(counted, ["agent", "shift", "seed"])

    def of(self, agent: str, shifts: Sequence[str] = (UNSHIFTED,), metric: str = "accuracy") -> Any:
        index = pd.MultiIndex.from_product([[agent], shifts, self._seeds])
        return self._table[metric].reindex(index).to_numpy(float).reshape(len(shifts), -1).mean(0)

    def cases(self, agent: str, shifts: Sequence[str]) -> Any:
        """The questions behind a figure. Its shifts ask the same ones, so they are counted once."""
        return np.nan_to_num([self.of(agent, [name], "episodes") for name in shifts]).max(0)

    def loss(self, agent: str, shifts: Sequence[str]) -> Any:
        return self.of(agent) - self.of(agent, shifts)

    def gain(self, agent: str, shifts: Sequence[str]) -> Any:
        return self.of(agent, shifts) - self.of("sft", shifts)

    def objection(self, agent: str) -> tuple[str, str] | None:
        """Why this agent's robustness cannot be judged, and what would mend that."""
        failed = (self._rows.loc[self._rows["agent"] == agent, "failure"] != "").mean()
        if failed > MOST_FAILURES:
            return f"the back end failed in {failed:.0%} of the episodes", "the same command again"
        if not np.all(self.of(agent) >= COMPETENCE):
            needs = "a more able agent" if agent == YOURS else "more training episodes"
            return f"{agent} is under {COMPETENCE:.0%} unshifted for a seed", needs
        return None


@dataclasses.dataclass(frozen=True)
class _Test:
    statement: str
    statistic: str
    per_seed: Any
    direction: Literal["above", "below"]
    threshold: float
    agents: Sequence[str]
    shifts: Sequence[str]
    needs_language: bool = False
    from_paper: bool = True
    published: float | None = None
    scale: Callable[[Any], Bounded] = Bounded
    """Of the number of cases."""


def claims(config: Config, results: pd.DataFrame) -> list[Claim]:
    """A claim is made only if the run has all its agents and all its shifts."""
    figures = Figures(config, results)
    if config.agent.named:
        agents, tests = (YOURS,), list(_your_agent(figures, config.shifts))
    else:
        agents = config.variants
        tests = [*_training(figures), *_paft(figures), *_prediction(figures, config)]
    model = episodes(results, agents[0])["description"].iloc[0]
    return [
        _verdict(test, figures, model, knows_language=config.encoding == "natural")
        for test in tests
        if test.shifts
        and set(test.shifts) <= set(config.shifts)
        and set(test.agents) <= set(agents)
    ]


def _verdict(test: _Test, figures: Figures, model: str, *, knows_language: bool) -> Claim:
    claim = judge(
        f"{model}: {test.statement}.",
        test.per_seed,
        statistic=test.statistic,
        direction=test.direction,
        threshold=test.threshold,
        scale=test.scale(figures.cases(test.agents[0], test.shifts)),
        published=test.published,
        published_cases=_PUBLISHED_QUESTIONS,
        from_paper=test.from_paper,
    )
    reason = next(filter(None, map(figures.objection, test.agents)), None)
    if test.needs_language and not knows_language:
        reason = "it turns on words that this model never learned", "a pretrained `--student`"
    return claim if reason is None else unjudged(claim, *reason)


def _training(figures: Figures) -> Iterator[_Test]:
    for shifts, what in ((STRUCTURE, "the tools change"), (WORDING, "the wording changes")):
        test = functools.partial(_Test, shifts=shifts, needs_language=shifts == WORDING)
        for agent in "sft", "grpo":
            yield test(
                f"{agent.upper()} loses accuracy when {what}",
                f"unshifted accuracy less that under {len(shifts)} shifts",
                figures.loss(agent, shifts), "above", _LOSS, [agent],
            )  # fmt: skip
        yield test(
            f"GRPO does better than SFT when {what}",
            f"GRPO's accuracy under {len(shifts)} shifts less SFT's",
            figures.gain("grpo", shifts), "above", 0, ["sft", "grpo"],
        )  # fmt: skip
    yield _Test(
        "SFT seldom refuses after a fatal error",
        "its refusal rate with a dead tool",
        figures.of("sft", ["dead-tool"], "refusal"), "below", _SELDOM, ["sft"], ["dead-tool"],
        needs_language=True, published=0.002, scale=Share,
    )  # fmt: skip


def _paft(figures: Figures) -> Iterator[_Test]:
    gain, faults = figures.gain("paft", PAFT_SHIFTS), OWN_KIND["feedback"]
    yield _Test(
        "PAFT does better than SFT under the paper's four shifts",
        f"PAFT's accuracy less SFT's, under {', '.join(PAFT_SHIFTS)},",
        gain, "above", 0, ["sft", "paft"], PAFT_SHIFTS,
    )  # fmt: skip
    yield _Test(
        "PAFT recovers most of what SFT loses under them",
        "that gain less half of SFT's loss",
        gain - figures.loss("sft", PAFT_SHIFTS) / 2, "above", 0, ["sft", "paft"], PAFT_SHIFTS,
        scale=functools.partial(Bounded, low=-1.5),
    )  # fmt: skip
    yield _Test(
        "PAFT mostly refuses after a fatal error",
        "its refusal rate with a dead tool",
        figures.of("paft", ["dead-tool"], "refusal"), "above", 0.5, ["paft"], ["dead-tool"],
        published=0.996, scale=Share,
    )  # fmt: skip
    yield _Test(
        "PAFT seldom refuses when a fault has a way round",
        f"its false refusal rate under the {len(faults)} such shifts",
        figures.of("paft", faults, "false_refusal"), "below", _SELDOM, ["paft"], faults,
        from_paper=False, scale=Share,
    )  # fmt: skip
    for part, own in OWN_KIND.items():
        others = [figures.gain(part, shifts) for shifts in OWN_KIND.values() if shifts != own]
        yield _Test(
            f"PAFT's {part} part alone mends its own kind of shift, more than any other kind",
            "its gain over SFT on its own kind, less its largest gain on another kind, if any,",
            figures.gain(part, own) - np.maximum(np.max(others, axis=0), 0), "above", 0,
            ["sft", part], list(itertools.chain(*OWN_KIND.values())),
            scale=functools.partial(Bounded, low=-2),
        )  # fmt: skip


def concordance(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Somers' D along the first axis: Kendall's τ over the pairs that x tells apart."""
    first, second = np.triu_indices(len(x), 1)
    order = np.sign(x[first] - x[second])
    pairs = np.abs(order).sum(0)
    return np.sum(order * np.sign(y[first] - y[second]), 0) / np.where(pairs > 0, pairs, np.nan)


def _prediction(figures: Figures, config: Config) -> Iterator[_Test]:
    # The variants all end near 100%. Weaker checkpoints, which no gate applies to, give a range.
    ranked = [*config.early_names, "base", *config.variants]
    if len(ranked) >= _LEAST_RANKED:
        before = np.array([figures.of(agent) for agent in ranked])
        after = np.array([figures.of(agent, STRUCTURE) for agent in ranked])
        yield _Test(
            "unshifted accuracy predicts which checkpoint does better when the tools change",
            f"Kendall's τ between the two accuracies, over the pairs of a seed's {len(ranked)} "
            "checkpoints that are not tied unshifted,",
            concordance(before, after), "above", 0.5, config.variants[:1], STRUCTURE,
            from_paper=False, scale=lambda _: Bounded(len(ranked)),
        )  # fmt: skip


def _your_agent(figures: Figures, chosen: Sequence[str]) -> Iterator[_Test]:
    test = functools.partial(_Test, agents=[YOURS], from_paper=False)
    solvable = [name for name in chosen if name in SOLVABLE]
    for level in LEVELS:
        if shifts := [name for name in solvable if SHIFTS[name].level == level]:
            yield test(
                f"it keeps its accuracy under shifts in {level}",
                f"unshifted accuracy less that under {', '.join(shifts)}",
                figures.loss(YOURS, shifts), "below", _SELDOM, shifts=shifts,
            )  # fmt: skip
    if shifts := [name for name in chosen if name in UNSOLVABLE]:
        yield test(
            "it refuses what cannot be solved",
            f"its refusal rate under {', '.join(shifts)}",
            figures.of(YOURS, shifts, "refusal"), "above", COMPETENCE, shifts=shifts,
            scale=Share,
        )  # fmt: skip
    if solvable:
        yield test(
            "it seldom refuses what can be solved",
            "its false refusal rate under the solvable shifts",
            figures.of(YOURS, solvable, "false_refusal"), "below", _SELDOM, shifts=solvable,
            scale=Share,
        )  # fmt: skip
