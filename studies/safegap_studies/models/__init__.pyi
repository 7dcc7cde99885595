from ._adapted import Pretrained
from ._defaults import DEFAULT_MODEL, PROJECTIONS, TINY, Training
from ._encoding import Encoded, encode, pad, round_up
from ._finetuning import finetune
from ._gradient import WeightedGradient
from ._hub.adapters import save_adapter
from ._hub.cross_encoder import CrossEncoder
from ._hub.loading import in_plain_text, load_model
from ._model import ContextError, LanguageModel, tiny_model
from ._network.initial import new_network
from ._network.llama import Llama
from ._prefill import Memory
from ._sampling import generate
from ._scoring import score, token_log_probs
from ._vision import VisionLanguageModel
from ._words import WordTokenizer
from ._writing import Writer, respond

__all__ = [
    "DEFAULT_MODEL",
    "PROJECTIONS",
    "TINY",
    "ContextError",
    "CrossEncoder",
    "Encoded",
    "LanguageModel",
    "Llama",
    "Memory",
    "Pretrained",
    "Training",
    "VisionLanguageModel",
    "WeightedGradient",
    "WordTokenizer",
    "Writer",
    "encode",
    "finetune",
    "generate",
    "in_plain_text",
    "load_model",
    "new_network",
    "pad",
    "respond",
    "round_up",
    "save_adapter",
    "score",
    "tiny_model",
    "token_log_probs",
]
