"""The optional dependencies, and the one line that a missing one gives."""

import importlib.util

from safegap_studies.errors import InputError

_MODULES = {
    "quadcopter": ("brax",),
    "lm": ("huggingface_hub", "llguidance", "openai", "safetensors", "tokenizers"),
    "inspect": ("inspect_ai",),
}


def require_extra(extra: str) -> None:
    for module in _MODULES[extra]:
        if importlib.util.find_spec(module) is None:
            raise InputError(f"this needs {module}; in the clone, run: pip install '.[{extra}]'")
