"""`safegap bench`: how fast a device runs each kernel, and whether its answers are right.

`kernels` defines what is timed, each with a check on the host. `series` times one at rising batch
sizes, and `measure` times them all. `results` holds the outcome, which `report` presents.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
