"""The studies by name. Each is a package with a `config` module and a `study` module.

`config` holds the frozen dataclass `Config` and `PRESETS`, and imports nothing heavy, so that
`--help` is quick. Once a released preset has changed, it also holds `EARLIER`, the presets as
they were. `study` holds `STUDY`, a `safegap_studies.runs.Study`.
"""

import importlib
from types import ModuleType
from typing import Any

STUDIES = {
    "lipschitz": "How much faster does the safe gain change with the task than the unsafe one?",
    "lq-imitation": "Do students of the safe linear controller do worse on unseen tasks?",
    "quadcopter": "Do students of a safe pilot fly into walls on the way to new targets?",
    "best-of-n": "When does picking the best of N filtered samples return an unsafe one?",
    "best-of-n-lm": "Does Best-of-N make a real language model disclose more?",
    "crm": "Does an agent that learned to warn the user still do so on new kinds of task?",
    "withdrawal": "Can an agent stop the right actions, and only those, when events arrive?",
    "open-world": "Does an agent survive a change in its tools, and does PAFT help?",
    "reward-hacking": "Which rewards, algorithms and sizes make a vision-language model cheat?",
}

COMPILE_BOUND = ("lipschitz", "best-of-n")
"""These spend more time compiling than running. The rest train, and want the faster code."""

SOLVE_IN_FLOAT64 = ("lipschitz", "lq-imitation")
"""Their teachers need the least γ to 1e-10, so they cannot run on a TPU."""


def module(study: str, part: str) -> ModuleType:
    """Import the `config` or `study` module of a study."""
    return importlib.import_module(f"{__name__}.{study.replace('-', '_')}.{part}")


def presets(study: str) -> dict[str, Any]:
    """A study's configs by preset. Where `quick` needs nothing more, it is `full` too."""
    own = module(study, "config").PRESETS
    return dict.fromkeys(("smoke", "quick", "full", "paper"), own["quick"]) | own


def earlier_presets(study: str) -> dict[str, Any]:
    """The configs that each preset stood for when it was released."""
    return presets(study) | getattr(module(study, "config"), "EARLIER", {})
