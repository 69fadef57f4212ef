"""A compiled cache from short pieces to their IDs. Most pieces of a text have been seen before.

A row has 32 bytes: the piece, its length and its count of IDs in two words, then the IDs.
"""

import contextlib
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tokenembed.intrinsics import eight_bytes, prefetch
from tokenembed.jit import helper
from tokenembed.text.piece_table import HASH_MULTIPLIER

CACHED_BYTES = 15
CACHED_IDS = 4
LOOKAHEAD = 16
_SLOT_BITS = 18
_LENGTH_SHIFT, _COUNT_SHIFT = np.uint64(56), np.uint64(60)
# By length: the bits of a piece's two words that belong to it.
_MASKS = np.array([divmod((1 << 8 * n) - 1, 1 << 64)[::-1] for n in range(16)], np.uint64)


class Cache(NamedTuple):
    keys: np.ndarray
    ids: np.ndarray  # The same memory, as int32.


class Caches:
    """Each thread borrows one, and leaves it warm for the next."""

    def __init__(self) -> None:
        self._idle: list[Cache] = []

    @contextlib.contextmanager
    def borrowed(self) -> Iterator[Cache]:
        try:
            cache = self._idle.pop()
        except IndexError:
            words = np.zeros((4 << _SLOT_BITS) + 4, np.uint64)
            rows = words[-words.ctypes.data % 32 // 8 :][: 4 << _SLOT_BITS]  # Aligned.
            cache = Cache(rows, rows.view(np.int32))
        yield cache
        self._idle.append(cache)


@helper
def _key(data: np.ndarray, start: int, end: int) -> tuple[np.uint64, np.uint64, np.uint64]:
    """A piece's two words, and its slot. A long piece gets a key that no row has."""
    length = np.uint64(end - start if end - start <= CACHED_BYTES else 0)
    low = eight_bytes(data, start) & _MASKS[length, 0]
    high = eight_bytes(data, start + 8) & _MASKS[length, 1] | length << _LENGTH_SHIFT
    mixed = (low ^ high * HASH_MULTIPLIER ^ low >> np.uint64(29)) * HASH_MULTIPLIER
    return ~low, high, mixed >> np.uint64(64 - _SLOT_BITS)


@helper
def expect(cache: Cache, data: np.ndarray, start: int, end: int) -> None:
    """Starts to fetch the row of a piece that comes soon."""
    prefetch(cache.keys, np.uint64(4) * _key(data, start, end)[2])


@helper
def recall(
    cache: Cache, data: np.ndarray, start: int, end: int, ids: np.ndarray, written: int
) -> int:
    """Appends a known piece's IDs, and gives their count, or else 0. It needs room for four."""
    low, high, slot = _key(data, start, end)
    row, at, one = np.uint64(4) * slot, np.uint64(written), np.uint64(1)
    stored = cache.keys[row + one]
    if cache.keys[row] ^ low | (stored ^ high) << np.uint64(4):
        return 0
    first = np.uint64(8) * slot + np.uint64(4)
    a, b = cache.ids[first], cache.ids[first + one]
    c, d = cache.ids[first + np.uint64(2)], cache.ids[first + np.uint64(3)]
    ids[at], ids[at + one], ids[at + np.uint64(2)], ids[at + np.uint64(3)] = a, b, c, d
    return np.int64(stored >> _COUNT_SHIFT)  # type: ignore[return-value]


@helper
def remember(
    cache: Cache, data: np.ndarray, start: int, end: int, ids: np.ndarray, first: int, last: int
) -> None:
    """Stores ids[first:last] for a piece, if both are short."""
    if end - start <= CACHED_BYTES and last - first <= CACHED_IDS:
        low, high, slot = _key(data, start, end)
        row = np.int64(slot)
        cache.keys[4 * row] = low
        cache.keys[4 * row + 1] = high | np.uint64(last - first) << _COUNT_SHIFT
        for k in range(last - first):
            cache.ids[8 * row + 4 + k] = ids[first + k]
