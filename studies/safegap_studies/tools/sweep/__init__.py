"""`safegap sweep`: the safe and unsafe controllers of many tasks on a user's own plant."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
