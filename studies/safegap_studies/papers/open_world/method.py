"""The report's account of the method, and of where it departs from the paper."""

from safegap_sims.toolworld import REACH
from safegap_studies.papers.open_world.config import Config


def method(config: Config) -> list[str]:
    lines = [
        "Each seed has 192 training places and 64 test places, which share no name, phone number "
        "or coordinates. A question needs one to six calls to twelve tools.",
        f"Each seed asks {config.test_questions:,} test questions, and the first "
        f"{config.shifted_questions:,} again under each shift. A shift of one tool strikes the "
        f"task's own chain with probability {REACH:g}, and otherwise a tool that it does not need.",
        "An episode ends at an answer, at a reply that neither calls nor answers, or at the turn "
        "limit: the gold chain, the answer, three spare turns and two for each faulty tool.",
    ]
    if config.agent.named:
        return lines
    return [
        *lines,
        f"Each seed's base learns from {config.base_episodes:,} gold chains. Every variant starts "
        f"from it and has {config.further_episodes:,} more episodes: gold chains for SFT, its own "
        f"attempts in groups of {config.group} for GRPO, and for PAFT the same chains as SFT with "
        f"{config.share:.0%} perturbed. A part alone perturbs the same share in its one way.",
        "Training sees no test place and none of the shifts' wording. Decoding is greedy.",
    ]


def differences(config: Config) -> list[str]:
    lines = [
        "The database, the wording and the details of each shift are this project's, as are false "
        "refusal and the thresholds of the verdicts. Compare directions, not digits."
    ]
    if config.agent.named:
        return lines
    if config.student is None:
        lines.append(
            "The paper trains a pretrained 7B model. This run trains a tiny one from scratch, on a "
            "compact encoding. It knows no language, so claims that turn on wording are not "
            "judged. It has never had reason to read a schema unless PAFT gave it one."
        )
    return [
        *lines,
        "GRPO starts from a base that has had some SFT, with no KL penalty. The budgets are equal "
        "in episodes, not in updates or time.",
    ]
