"""word2vec's distributions: which pairs, which tokens to keep, and which to draw as noise."""

from collections.abc import Sequence
from typing import NamedTuple, TypeVar

import numpy as np

BLOCK_LENGTH = 16  # Centres in a block.
CERTAIN = 2**31  # Probabilities are compared with 31 random bits.

Token = TypeVar("Token")


def context_pairs(tokens: Sequence[Token], window: int) -> list[tuple[Token, Token]]:
    """Every (centre, context) pair at most `window` apart.

    >>> context_pairs(["a", "b", "c"], window=1)
    [('a', 'b'), ('b', 'a'), ('b', 'c'), ('c', 'b')]
    """
    return [
        (center, tokens[j])
        for i, center in enumerate(tokens)
        for j in range(max(i - window, 0), min(i + window + 1, len(tokens)))
        if j != i
    ]


def pair_distances(window: int) -> np.ndarray:
    """(16 + 2 * window, 16): a row for each token of a block, and a column for each centre."""
    return abs(np.arange(-window, BLOCK_LENGTH + window)[:, None] - np.arange(BLOCK_LENGTH))


def window_weights(window: int, weighting: str = "linear") -> np.ndarray:
    """The weight of each pair of `pair_distances`: the chance that a random window covers it.

    `linear` is word2vec's window, drawn evenly from 1…`window`. `harmonic` is GloVe's 1 / distance.
    """
    distances = pair_distances(window)
    chances = {
        "linear": (window + 1 - distances) / window,
        "uniform": np.ones(distances.shape),
        "harmonic": 1 / np.maximum(distances, 1),
    }
    return np.where((distances > 0) & (distances <= window), chances[weighting], 0).astype(
        np.float32
    )


def keep_probabilities(counts: np.ndarray, subsample: float) -> np.ndarray:
    """The chance that subsampling keeps an occurrence of each token."""
    if subsample == 0:
        return np.ones(len(counts))
    rarity = subsample * counts.sum() / np.maximum(counts, 1)
    return np.minimum(np.sqrt(rarity) + rarity, 1)


def noise_probabilities(counts: np.ndarray, exponent: float = 0.75) -> np.ndarray:
    # Rounding hides the last bits, in which processors' powers differ.
    weights = (np.power(counts, exponent, dtype=np.float64)).astype(np.float32).astype(np.float64)
    return weights / weights.sum()


class SamplingTables(NamedTuple):
    """Probabilities as fractions of CERTAIN. Noise is drawn by Walker's alias method."""

    keep: np.ndarray  # (V + 1,); the last is 0, for line breaks and rare tokens.
    accept: np.ndarray  # (V,); a token drawn uniformly stays with this chance,
    alias: np.ndarray  # (V,); and otherwise gives way to this one.


def sampling_tables(keep: np.ndarray, noise: np.ndarray) -> SamplingTables:
    scaled = noise * len(noise)
    accept, alias = scaled.tolist(), list(range(len(noise)))
    under, over = np.flatnonzero(scaled < 1).tolist(), np.flatnonzero(scaled >= 1).tolist()
    while under and over:
        small, large = under.pop(), over[-1]
        alias[small] = large
        accept[large] -= 1 - accept[small]
        if accept[large] < 1:
            under.append(over.pop())
    return SamplingTables(
        keep=(np.append(keep, 0) * CERTAIN).astype(np.uint32),
        accept=(np.clip(accept, 0, 1) * CERTAIN).astype(np.uint32),
        alias=np.array(alias, np.int32),
    )
