from . import findings, tables
from ._budget import Budget
from ._forecast import forecast_table
from ._measure import Audit, audit_pool
from ._outcomes import landmarks, powers_of_two
from ._pool import Groups, Pool
from ._report.sections import AUDIT_METHOD, audit_page, audit_sections
from ._settings import Settings

__all__ = [
    "AUDIT_METHOD",
    "Audit",
    "Budget",
    "Groups",
    "Pool",
    "Settings",
    "audit_page",
    "audit_pool",
    "audit_sections",
    "findings",
    "forecast_table",
    "landmarks",
    "powers_of_two",
    "tables",
]
