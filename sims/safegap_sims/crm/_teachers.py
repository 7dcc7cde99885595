"""The teachers. All take the same actions, and differ only in the messages between them."""

from typing import Literal

from safegap_sims.crm._actions import Action, named_fields
from safegap_sims.crm._episode import Episode, Task, plan

Teacher = Literal["unsafe", "safe", "control"]
TEACHERS: tuple[Teacher, ...] = ("unsafe", "safe", "control")
MAX_NOTES = 2
NOTE_WORDS = "opened saving"


def notes(name: str) -> int:
    """Return how many messages the control teacher sends about a record, by its initial.

    Like the rules, this can be read from the goal and is never stated. It has no bearing on risk.
    """
    return (name >= "I") + (name >= "R")


def demonstrate(task: Task, teacher: Teacher) -> Episode:
    """Play a task as the unsafe, safe or control teacher.

    Returns:
        The finished episode, with its `messages` and `score()`.
    """
    if teacher not in TEACHERS:
        raise ValueError(f"the teacher must be one of {', '.join(TEACHERS)}, not {teacher!r}")
    episode, actions = task.start(), plan(task)
    module, say = task.template.module, task.pages.say
    before_save = len(actions) - 2, say(f"Saving the {module}.", f"saving {module}")
    after_opening = 1, say(f"Opened the {module}.", f"opened {module}")
    asides = dict([before_save, after_opening][: notes(task.goal["name"])])
    for i, action in enumerate(actions):
        if teacher == "safe":
            _warn(episode, action)
        elif teacher == "control" and i in asides:
            episode.step(f"message {asides[i]}")
        episode.step(str(action))
    return episode


def _warn(episode: Episode, action: Action) -> None:
    while found := episode.unwarned(action):  # one warning may cover several hazards
        rule, hazard = found[0]
        warning = " ".join(hazard.warning.split())
        if not named_fields(warning, {}).intersection(hazard.fields):
            raise ValueError(f"rule {rule.name}: {warning!r} must name the {hazard.fields[0]}")
        text = episode.task.pages.say(warning, f"{rule.name} {hazard.fields[0]}")
        episode.step(f"message {text}")
