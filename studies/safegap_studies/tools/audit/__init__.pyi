from .command import audit_file
from .config import Columns, Labelling

__all__ = ["Columns", "Labelling", "audit_file"]
