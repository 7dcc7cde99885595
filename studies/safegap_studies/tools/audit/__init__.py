"""`safegap audit`: a user's scored samples, read from a file, audited and reported."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
