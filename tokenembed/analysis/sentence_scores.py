"""What a way of encoding texts achieves on each item of a set of sentences; and TF-IDF."""

import itertools
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from tokenembed.analysis.kinds import SentenceSet
from tokenembed.vectors.basics import top_indices, unit_vectors

BASELINE = "TF-IDF"
_RANKS = 10
_NGRAMS = (2, 3, 4)
_SCORES_AT_ONCE = 1 << 23


def tf_idf(texts: list[str]) -> sparse.csr_array:
    """Unit rows over the character 2- to 4-grams within words, with damped counts.

    Characters serve English and Japanese alike. The weights come from these same texts.
    """
    numbers: defaultdict[str, int] = defaultdict(itertools.count().__next__)
    by_text = [
        np.unique(
            np.fromiter(map(numbers.__getitem__, _ngrams(text)), np.int32), return_counts=True
        )
        for text in texts
    ]
    columns, counts = map(np.concatenate, zip(*by_text, strict=True))
    rows = np.repeat(np.arange(len(texts)), [len(own) for own, _ in by_text])
    rarity = 1 + np.log((1 + len(texts)) / (1 + np.bincount(columns)))
    values = (1 + np.log(counts)) * rarity[columns]
    values /= np.sqrt(np.bincount(rows, values**2))[rows]
    return sparse.csr_array((values, (rows, columns)), (len(texts), len(numbers) + 1))


def _ngrams(text: str) -> list[str]:
    words = [f" {word} " for word in text.lower().split()]
    return [word[i : i + n] for word in words for n in _NGRAMS for i in range(len(word) - n + 1)]


def ndcg(ranked: list[int], gains: dict[int, float]) -> float:
    """The discounted gain of the first ten passages, as a share of the best possible.

    >>> round(ndcg([7, 3], {3: 1}), 3)
    0.631
    """

    def discounted(values: list[float]) -> float:
        return float(sum(gain / np.log2(rank) for rank, gain in enumerate(values[:_RANKS], 2)))

    return discounted([gains.get(i, 0) for i in ranked]) / discounted(sorted(gains.values())[::-1])


def outcomes(
    benchmark: SentenceSet, encode: Callable[[list[str]], Any]
) -> tuple[np.ndarray, np.ndarray]:
    """Each pair's cosine, or each query's nDCG@10; and whether the item has a vector at all."""
    count = len(benchmark.items)
    others = benchmark.passages or [second for _, second in benchmark.items]
    vectors = encode([item[0] for item in benchmark.items] + others)
    vectors = vectors if sparse.issparse(vectors) else unit_vectors(vectors)
    first, second, is_known = vectors[:count], vectors[count:], abs(vectors).sum(1) > 0
    if not benchmark.passages:
        return (first * second).sum(1), is_known[:count] & is_known[count:]
    found, step = [], max(_SCORES_AT_ONCE // len(others), 1)
    for start in range(0, count, step):
        scores = first[start : start + step] @ second.T
        found += [
            top_indices(s, _RANKS)
            for s in (scores.toarray() if sparse.issparse(scores) else scores)
        ]
    values = [
        ndcg(ranked.tolist(), own) for ranked, own in zip(found, benchmark.gains, strict=True)
    ]
    return np.array(values) * is_known[:count], is_known[:count]
