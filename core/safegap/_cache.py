"""Where the user's compiled code is kept."""

import os
from pathlib import Path


def cache_folder() -> Path:
    """Return safegap's folder in the user's cache. It may not exist yet."""
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")) / "safegap"
