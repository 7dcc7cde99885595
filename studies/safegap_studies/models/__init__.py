"""The language models and the vision-language model: loading, sampling, scoring, fine-tuning."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
