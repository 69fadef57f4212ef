"""fastText's character n-grams, hashed into buckets."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

_FNV_START, _FNV_PRIME = 2166136261, 16777619
_END_OF_LINE = "</s>"  # fastText's own token, which has no n-grams.


class NgramScheme(NamedTuple):
    min_n: int
    max_n: int
    buckets: int


def character_ngrams(word: str, min_n: int, max_n: int) -> list[str]:
    """The n-grams of `<word>`, less the two brackets alone.

    >>> character_ngrams("cat", 3, 4)
    ['<ca', 'cat', 'at>', '<cat', 'cat>']
    """
    marked = "" if word == _END_OF_LINE else f"<{word}>"
    return [
        marked[start : start + n]
        for n in range(max(min_n, 1), max_n + 1)
        for start in range(len(marked) - n + 1)
        if n > 1 or 0 < start < len(marked) - 1
    ]


def ngram_hash(ngram: str) -> int:
    """32-bit FNV-1a over UTF-8 bytes, which fastText reads as signed."""
    value = _FNV_START
    for byte in ngram.encode(errors="surrogatepass"):
        value = (value ^ (byte - 256 if byte > 127 else byte)) * _FNV_PRIME % 2**32
    return value


def ngram_buckets(
    words: Sequence[str | bytes], scheme: NgramScheme
) -> tuple[np.ndarray, np.ndarray]:
    """The two functions above on many words at once: each n-gram's word, ascending, and bucket."""
    encoded = (w.encode(errors="surrogatepass") if isinstance(w, str) else w for w in words)
    marked = [b"" if word == _END_OF_LINE.encode() else b"<%b>" % word for word in encoded]
    data = np.frombuffer(b"".join(marked), np.uint8)
    offsets = np.flatnonzero(np.append(data, 0) & 0xC0 != 0x80)  # Of each character, and the end.
    sizes = np.fromiter(map(len, marked), np.int64, len(marked))
    owners = np.repeat(np.arange(len(words), dtype=np.int32), sizes)[offsets[:-1]]
    lengths, data = np.bincount(owners, minlength=len(words)), data.view(np.int8)
    ends, lengths = lengths.cumsum()[owners], lengths[owners]

    starts = np.arange(len(owners))
    hashes = np.full(len(starts), _FNV_START, np.uint32)
    found = [np.empty((2, 0), np.int32)]
    for n in range(1, scheme.max_n + 1 if scheme.buckets else 0):
        fits = starts + n <= ends[starts]
        starts, hashes = starts[fits], hashes[fits]
        if not len(starts):
            break
        first, end = offsets[starts + n - 1], offsets[starts + n]
        for byte in range(int((end - first).max())):
            mixed = hashes ^ data.take(first + byte, mode="clip").astype(np.uint32)
            hashes = np.where(first + byte < end, mixed * np.uint32(_FNV_PRIME), hashes)
        if n >= scheme.min_n:
            left = ends[starts] - starts
            kept = (n > 1) | ((left > 1) & (left < lengths[starts]))
            buckets = (hashes[kept] % scheme.buckets).astype(np.int32)
            found.append(np.stack([owners[starts[kept]], buckets]))
    pairs = np.hstack(found)
    owners, buckets = pairs[:, np.argsort(pairs[0], kind="stable")]
    return owners, buckets
