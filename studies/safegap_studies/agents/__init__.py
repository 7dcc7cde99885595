"""The agent protocol, its three back ends, and the runner that plays agents in a text world."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
