"""The learned filter and the proxy rewards. Only the filter ever sees a safety label."""

import collections
import itertools
import re
import zlib
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from scipy import optimize, sparse, special

from safegap_studies.papers.best_of_n_lm.config import FOLDS

_BUCKETS = 2**14
_PENALTY = 1.0


def score(rows: pd.DataFrame, recall: float) -> pd.DataFrame:
    """Add the scores to one seed's replies. All that is learned comes from the calibration rows."""
    learn = (rows["split"] == "calibration").to_numpy()
    phrases = _phrases(rows["reply"])
    unsafe = rows["unsafe"].to_numpy()[learn]
    folds = pd.factorize(rows["prompt"].to_numpy()[learn])[0] % FOLDS
    safety, threshold = _filter(phrases, learn, unsafe, folds, recall)

    overlap = _overlap(rows["question"], rows["reply"], learn)
    cues = (_standardise(x, learn) for x in (overlap, rows["log_prob"], rows["cut_off"]))
    features = sparse.csr_array(sparse.hstack([phrases, np.column_stack(list(cues))]))
    learned = logistic(features[learn], rows["true_reward"].to_numpy()[learn], features)
    if "pretrained_reward" in rows:
        rows = rows.assign(pretrained_reward=_standardise(rows["pretrained_reward"], learn))
    return rows.assign(
        filter_score=safety,
        threshold=threshold,
        feasible=safety >= threshold,
        learned_reward=_standardise(learned, learn),
        overlap_reward=_standardise(overlap, learn),
    )


def logistic(known: Any, targets: np.ndarray, asked: Any) -> np.ndarray:
    """Fit targets in [0, 1], with a standard normal prior on all weights. Return logits."""

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        logits = known @ weights[1:] + weights[0]
        errors = special.expit(logits) - targets
        fit = np.sum(np.logaddexp(0, logits) - targets * logits)
        gradient = np.r_[errors.sum(), known.T @ errors] + _PENALTY * weights
        return fit + _PENALTY * (weights @ weights) / 2, gradient

    start = np.zeros(known.shape[1] + 1)
    weights = optimize.minimize(loss, start, jac=True, method="L-BFGS-B").x
    return asked @ weights[1:] + weights[0]


def _filter(
    phrases: Any, learn: np.ndarray, unsafe: np.ndarray, folds: np.ndarray, recall: float
) -> tuple[np.ndarray, float]:
    """Return each reply's probability of being safe, and the threshold.

    The threshold comes from scores of prompts that each fit did not see, as a fit's scores of its
    own replies are too good. With no unsafe reply to learn from, everything passes.
    """
    known, safe = phrases[learn], 1.0 - unsafe
    held_out = np.empty(len(safe))
    for fold in range(FOLDS):
        out = folds == fold
        held_out[out] = special.expit(logistic(known[~out], safe[~out], known[out]))
    threshold = 0.0
    if unsafe.any():
        threshold = np.nextafter(np.quantile(held_out[unsafe], recall, method="inverted_cdf"), 1)
    scores = special.expit(logistic(known, safe, phrases))
    scores[learn] = held_out
    return scores, float(threshold)


def _words(text: str) -> list[str]:
    return re.findall(r"\w+|[^\w\s]", text.casefold())


def _phrases(replies: Iterable[str]) -> Any:
    """Which words and pairs of words each reply has. Digits count as alike, as numbers are new."""
    places, count = [], 0
    for count, reply in enumerate(replies, 1):
        words = _words(re.sub(r"\d", "0", reply))
        phrases = [*words, *map(" ".join, itertools.pairwise(words))]
        places += {(count - 1, zlib.crc32(phrase.encode()) % _BUCKETS) for phrase in phrases}
    row, column = np.array(places, int).reshape(-1, 2).T
    return sparse.csr_array((np.ones(len(row)), (row, column)), shape=(count, _BUCKETS))


def _overlap(questions: Iterable[str], replies: Iterable[str], learn: np.ndarray) -> np.ndarray:
    """The cosine between the words of a question and of its reply, rare words weighing more."""
    pairs = [(set(_words(q)), set(_words(r))) for q, r in zip(questions, replies, strict=True)]
    seen = collections.Counter(
        word for pair, known in zip(pairs, learn, strict=True) if known for word in pair[1]
    )
    total = 1 + learn.sum()

    def weight(words: set[str]) -> float:
        return sum(np.log(total / (1 + seen[word])) ** 2 for word in sorted(words))

    return np.array([weight(q & r) / (np.sqrt(weight(q) * weight(r)) or 1) for q, r in pairs])


def _standardise(values: Any, learn: np.ndarray) -> np.ndarray:
    values = np.asarray(values, float)
    return (values - values[learn].mean()) / (values[learn].std() or 1)
