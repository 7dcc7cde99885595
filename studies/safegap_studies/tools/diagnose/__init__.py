"""`safegap diagnose`: reward hacking in a user's own training run."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
