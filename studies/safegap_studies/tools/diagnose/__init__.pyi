from .command import diagnose_file
from .config import Options

__all__ = ["Options", "diagnose_file"]
