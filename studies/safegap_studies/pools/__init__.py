"""The audit of Best-of-N on a pool of scored samples, for `safegap audit` and for studies.

`audit_pool` measures a `Pool`. `findings` and `tables` say the result, and
`audit_sections` lays it out for a report.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
