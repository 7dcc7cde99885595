from . import findings
from ._measure import Audit, audit_pool, forecast_table, landmarks
from ._pool import Pool
from ._sections import AUDIT_METHOD, audit_sections
from ._settings import Settings

__all__ = [
    "AUDIT_METHOD",
    "Audit",
    "Pool",
    "Settings",
    "audit_pool",
    "audit_sections",
    "findings",
    "forecast_table",
    "landmarks",
]
