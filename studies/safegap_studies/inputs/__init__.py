"""The one reader of users' files. Every fault in a file is an `InputError` of one line."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
