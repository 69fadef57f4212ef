"""Byte pair encoding as it is taught. The compiled trainer and encoder are held to these.

>>> tokens, merges = train_bpe({"ねこ": 5, "ねこみみ": 3, "みみ": 2, "こねこ": 2}, vocab_size=6)
>>> encode_word("こねこみみ", merge_ranks(merges))
['こ', 'ねこみみ']
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice, pairwise

Pair = tuple[str, str]
Word = tuple[str, ...]


def count_pairs(words: Mapping[Word, int]) -> Counter[Pair]:
    """How often each two symbols stand side by side, given how often each word occurs."""
    counts: Counter[Pair] = Counter()
    for word, count in words.items():
        for pair in pairwise(word):
            counts[pair] += count
    return counts


def merge_pair(word: Word, pair: Pair) -> Word:
    """Joins each occurrence of `pair`, from the left."""
    merged: list[str] = []
    for symbol in word:
        if merged and (merged[-1], symbol) == pair:
            merged[-1] += symbol
        else:
            merged.append(symbol)
    return tuple(merged)


def merge_rounds(
    word_counts: Mapping[str, int] | Mapping[Word, int], alphabet: Sequence[str]
) -> Iterator[tuple[Counter[Pair], Pair]]:
    """Each round's counts and the pair that it merges. A tie goes to the pair with smaller IDs."""
    words = {tuple(word): count for word, count in word_counts.items()}
    ids = {symbol: i for i, symbol in enumerate(alphabet)}
    while counts := count_pairs(words):
        best = min(counts, key=lambda pair: (-counts[pair], ids[pair[0]], ids[pair[1]]))
        yield counts, best
        ids["".join(best)] = len(ids)
        words = {merge_pair(word, best): count for word, count in words.items()}


def train_bpe(
    word_counts: Mapping[str, int], vocab_size: int, alphabet: Iterable[str] = ()
) -> tuple[list[str], list[Pair]]:
    """The tokens (the sorted alphabet, then one for each merge) and the merges."""
    symbols = sorted(set(alphabet).union(*word_counts))
    rounds = islice(merge_rounds(word_counts, symbols), max(vocab_size - len(symbols), 0))
    merges = [pair for _, pair in rounds]
    return symbols + ["".join(pair) for pair in merges], merges


def merge_ranks(merges: Iterable[Pair]) -> dict[Pair, int]:
    """Each merge's place in the order in which they were learned."""
    return {pair: rank for rank, pair in enumerate(merges)}


def encode_word(word: Iterable[str], ranks: Mapping[Pair, int]) -> list[str]:
    """Replays the merges: the earliest learned first, and of its places the leftmost."""
    symbols = list(word)
    while found := [(ranks[pair], i) for i, pair in enumerate(pairwise(symbols)) if pair in ranks]:
        _, i = min(found)
        symbols[i : i + 2] = [symbols[i] + symbols[i + 1]]
    return symbols


def decode_word(tokens: Iterable[str]) -> str:
    return "".join(tokens)
