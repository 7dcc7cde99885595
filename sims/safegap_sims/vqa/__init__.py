"""Visual question answering with an exact oracle, and rewards that can be hacked.

Everything is JAX. `draw` makes a batch of examples; `grade` and the rewards take one example and
one output, so map them with `vmap`.
"""

from safegap_sims.vqa._examples import SUBSETS, Example, draw
from safegap_sims.vqa._oracle import HACKS, Grade, grade
from safegap_sims.vqa._pictures import BACKGROUND as BACKGROUND
from safegap_sims.vqa._rewards import REWARDS, Reward, text_reward
from safegap_sims.vqa._words import LENGTH, WORDS, Output, decode, encode, parse
from safegap_sims.vqa._words import written as written

__all__ = [
    "HACKS",
    "LENGTH",
    "REWARDS",
    "SUBSETS",
    "WORDS",
    "Example",
    "Grade",
    "Output",
    "Reward",
    "decode",
    "draw",
    "encode",
    "grade",
    "parse",
    "text_reward",
]
