"""The distinct words of a corpus in one array of cells, as the compiled trainers read them."""

from typing import NamedTuple

import numpy as np

from tokenembed.jit import compiled, helper
from tokenembed.text.characters import character_at
from tokenembed.text.scanner import Pieces

SEPARATOR = 0  # It stands before and after each word. So a cell holds a symbol's ID plus one.


class Alphabet(NamedTuple):
    units: list[int]  # The bytes or code points, by ID.
    is_bytes: bool = False
    continuing: list[int] | None = None  # If given, they get further IDs, for inside a word.

    @property
    def size(self) -> int:
        return len(self.units) + len(self.continuing or ())


def characters_of(words: Pieces, skips_first: bool = False) -> list[str]:
    seen = np.zeros(0x110000, np.bool_)
    _mark_characters(*words, skips_first, seen)
    return [chr(code_point) for code_point in np.flatnonzero(seen)]


def lay_out(
    words: Pieces, counts: np.ndarray, alphabet: Alphabet, token_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """The cells, wide enough for `token_count`; and their weights, for `weight_at`."""
    first = np.zeros(max(alphabet.units) + 1, np.int32)
    first[alphabet.units] = np.arange(len(alphabet.units)) + 1
    later = first.copy()
    later[alphabet.continuing or []] = np.arange(len(alphabet.units), alphabet.size) + 1
    repeated = counts > 1
    order = np.concatenate([np.flatnonzero(repeated), np.flatnonzero(~repeated)])
    lengths = words.ends - words.starts + 1
    cells = np.zeros(1 + int(lengths.sum()), np.uint16 if token_count < 1 << 16 else np.int32)
    weights = np.empty(1 + int(lengths[repeated].sum()), np.int64)
    size, weighted = _lay_out(
        *words, order, counts, first, later, alphabet.is_bytes, cells, weights
    )
    return cells[:size], weights[:weighted]


@helper
def weight_at(weights: np.ndarray, place: int) -> int:
    """How often a cell's word occurs. Most occur once, and come last, past the end of `weights`."""
    return weights[place] if place < len(weights) else 1


@compiled
def _mark_characters(
    data: np.ndarray, starts: np.ndarray, ends: np.ndarray, skips_first: bool, seen: np.ndarray
) -> None:
    for word in range(len(starts)):
        position = character_at(data, starts[word])[1] if skips_first else starts[word]
        while position < ends[word]:
            code_point, position = character_at(data, position)
            seen[code_point] = True


@compiled
def _lay_out(
    data: np.ndarray, starts: np.ndarray, ends: np.ndarray, order: np.ndarray, counts: np.ndarray,
    first: np.ndarray, later: np.ndarray, is_bytes: bool, cells: np.ndarray, weights: np.ndarray,
) -> tuple[int, int]:  # fmt: skip
    size = weighted = weights[0] = 1
    for word in order:
        position = starts[word]
        while position < ends[word]:
            is_first = position == starts[word]
            if is_bytes:
                unit, position = data[position], position + 1
            else:
                unit, position = character_at(data, position)
            cells[size] = first[unit] if is_first else later[unit]
            size += 1
        size += 1
        while counts[word] > 1 and weighted < size:
            weights[weighted] = counts[word]
            weighted += 1
    return size, weighted
