"""Finding the words that belong together."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from tokenembed.data.cooccurrence import count_cooccurrences
from tokenembed.data.encoded import IDS_AT_ONCE, LINE_BREAK, EncodedCorpus
from tokenembed.text.phrases import Phrase

MAX_CONNECTING_WORDS = 100
_MAX_GAP = 3  # Connecting words in a row.
_MAX_BRIDGED = 2_900_000  # The most frequent words. Two of them and a gap fit in 63 bits.

Counts = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]  # Left, gap, right, and how often.


def find_phrases(
    corpus: EncodedCorpus,
    threshold: float,
    min_count: int,
    connecting: Sequence[str],
    threads: int | None,
) -> tuple[Phrase, ...]:
    """Neighbours with a normalised mutual information above `threshold`, most frequent first.

    That measure is 0 for words that meet by chance, and 1 for words that never part. Punctuation
    joins nothing. `connecting` words may stand between the two, and are never one of them.
    """
    size, total = corpus.vocabulary_size(min_count), corpus.counts.sum()
    if not size:
        return ()
    tokens = corpus.tokens[:size]
    links = [i for i, token in enumerate(tokens) if token in connecting]
    is_word = np.array([any(map(str.isalnum, token)) for token in tokens])
    is_word[links] = False
    found: list[tuple[float, int, int, int]] = []
    bridged = [_count_bridged(corpus, min(size, _MAX_BRIDGED), links)] if links else []
    for left, gap, right, count in itertools.chain(_count_adjacent(corpus, size, threads), bridged):
        information = np.log(count * total / corpus.counts[left] / corpus.counts[right])
        is_phrase = (count >= min_count) & (information > threshold * np.log(total / count))
        is_phrase &= is_word[left] & is_word[right]
        found += zip(*(v[is_phrase].tolist() for v in (-count, left, gap, right)), strict=True)

    def between(gap: int) -> list[str]:
        rest, digit = divmod(gap, len(links) + 1)
        return [tokens[links[digit - 1]], *between(rest)] if gap else []

    return tuple((tokens[a], *between(gap), tokens[b]) for _, a, gap, b in sorted(found))


def _count_adjacent(corpus: EncodedCorpus, size: int, threads: int | None) -> Iterator[Counts]:
    for rows in count_cooccurrences(corpus, size, 1, corpus.folder, threads, only_next=True):
        left = rows.first + np.repeat(np.arange(len(rows.lengths)), rows.lengths)
        count = rows.entries["count"].astype(np.float64)
        yield left, np.zeros_like(left), rows.entries["column"], count


def _count_bridged(corpus: EncodedCorpus, size: int, links: list[int]) -> Counts:
    """Pairs with connecting words between them. A gap has a digit for each, the first lowest."""
    base = len(links) + 1
    digits = np.zeros(len(corpus.tokens) + 1, np.int64)  # The last is LINE_BREAK's.
    digits[links] = np.arange(1, base)
    shape = (size, base**_MAX_GAP, size)
    keys, counts, pending = np.empty(0, np.int64), np.empty(0), []
    step = IDS_AT_ONCE
    for start in range(0, corpus.length, step):
        ids = corpus.ids_at(start, step + _MAX_GAP + 1)
        words = np.flatnonzero(digits[ids] == 0)
        first, last = words[:-1], words[1:]
        is_pair = (first < step) & (last - first > 1) & (last - first <= _MAX_GAP + 1)
        for ends in (ids[first], ids[last]):
            is_pair &= (ends != LINE_BREAK) & (ends < size)
        first, last = first[is_pair], last[is_pair]
        gaps = sum(digits[ids[np.minimum(first + 1 + k, last)]] * base**k for k in range(_MAX_GAP))
        pending.append(np.ravel_multi_index((ids[first], gaps, ids[last]), shape))
        if sum(map(len, pending)) > len(keys) or start + step >= corpus.length:
            keys, places = np.unique(np.concatenate([keys, *pending]), return_inverse=True)
            weights = np.append(counts, np.ones(len(places) - len(counts)))
            counts, pending = np.bincount(places, weights, len(keys)).astype(np.float64), []
    left, gap, right = np.unravel_index(keys, shape)
    return left, gap, right, counts
