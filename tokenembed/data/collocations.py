"""Finding the pairs of words that belong together."""

import numpy as np

from tokenembed.data.cooccurrence import count_cooccurrences
from tokenembed.data.encoded import EncodedCorpus
from tokenembed.text.phrases import Phrase


def find_phrases(
    corpus: EncodedCorpus, threshold: float, min_count: int, threads: int | None
) -> tuple[Phrase, ...]:
    """Neighbours with a normalised mutual information above `threshold`, most frequent first.

    That measure is 0 for words that meet by chance, and 1 for words that never part. Punctuation
    joins nothing.
    """
    size, total = corpus.vocabulary_size(min_count), corpus.counts.sum()
    if not size:
        return ()
    is_word = np.array([any(map(str.isalnum, token)) for token in corpus.tokens[:size]])
    found: list[tuple[float, int, int]] = []
    for rows in count_cooccurrences(corpus, size, 1, corpus.folder, threads, only_next=True):
        left = rows.first + np.repeat(np.arange(len(rows.lengths)), rows.lengths)
        right, count = rows.entries["column"], rows.entries["count"].astype(np.float64)
        information = np.log(count * total / corpus.counts[left] / corpus.counts[right])
        is_phrase = (count >= min_count) & (information > threshold * np.log(total / count))
        is_phrase &= is_word[left] & is_word[right]
        found += zip(*(v[is_phrase].tolist() for v in (-count, left, right)), strict=True)
    return tuple((corpus.tokens[left], corpus.tokens[right]) for _, left, right in sorted(found))
