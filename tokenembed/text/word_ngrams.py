"""Runs of neighbouring tokens, each as one number, by fastText's recurrence."""

import zlib
from collections.abc import Sequence

import numpy as np

_MULTIPLIER = np.uint64(116049371)


def token_hashes(tokens: Sequence[str]) -> np.ndarray:
    """Ours. They fill all 64 bits, so that two runs hardly ever share a number."""
    checksums = (zlib.crc32(token.encode(errors="surrogatepass")) for token in tokens)
    bits = (np.fromiter(checksums, np.uint64, len(tokens)) + np.uint64(1)) * np.uint64(
        0x9E3779B97F4A7C15
    )
    return bits ^ bits >> np.uint64(32)


def word_ngrams(
    hashes: np.ndarray, lengths: np.ndarray, longest: int
) -> tuple[np.ndarray, np.ndarray]:
    """The number of each run of 2 to `longest` tokens, text by text, and how many each text has.

    `hashes` has one for each token of each text, in turn.
    """
    left = np.repeat(lengths.cumsum(), lengths) - np.arange(len(hashes))
    keys = np.empty((len(hashes), longest - 1), np.uint64)
    for extra in range(1, longest):
        keys[:, extra - 1] = (keys[:, extra - 2] if extra > 1 else hashes) * _MULTIPLIER
        keys[:-extra, extra - 1] += hashes[extra:]
    counts = (lengths[:, None] - np.arange(1, longest)).clip(0).sum(1)
    return keys[left[:, None] > np.arange(1, longest)], counts


def find_keys(known: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Each key's place among the ascending `known` ones, or -1."""
    if not len(known):
        return np.full(len(keys), -1)
    order, places = keys.argsort(), np.empty(len(keys), np.int64)  # In order, a search is quicker.
    places[order] = np.minimum(known.searchsorted(keys[order]), len(known) - 1)
    return np.where(known[places] == keys, places, -1)
