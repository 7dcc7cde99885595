"""The studies by name. Each is a package with a `config` module and a `study` module.

`config` holds the frozen dataclass `Config` and `PRESETS`, and imports nothing heavy, so that
`--help` is quick. `study` holds `STUDY`, a `safegap_studies.runs.study.Study`.
"""

import importlib
from types import ModuleType

STUDIES = {
    "lipschitz": "How much faster does the safe gain change with the task than the unsafe one?",
    "best-of-n": "When does picking the best of N filtered samples return an unsafe one?",
}


def module(study: str, part: str) -> ModuleType:
    """Import the `config` or `study` module of a study."""
    return importlib.import_module(f"safegap_studies.{study.replace('-', '_')}.{part}")
