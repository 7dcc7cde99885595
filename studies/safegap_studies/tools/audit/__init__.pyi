from .command import audit_file
from .config import Columns

__all__ = ["Columns", "audit_file"]
