"""Compiled splitting: finds the pieces of UTF-8 text that a pattern of `splitters` would match."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import regex

from tokenembed.jit import compiled, helper
from tokenembed.text.splitters import (
    CHARACTER_PATTERN,
    GPT2_PATTERN,
    RAW_WORD_PATTERN,
    SPACE_PATTERN,
    WORD_PATTERN,
)

PADDING = 16  # Zero bytes after the text, so that words of 8 bytes can be read anywhere in it.

# Characters of one class form a run. A gap belongs to no piece, and an ALONE character is one.
_GAP, _LETTER, _NUMBER, _OTHER, _ALONE = range(5)
_CLASSES = {
    WORD_PATTERN: {_LETTER: WORD_PATTERN},
    RAW_WORD_PATTERN: {_LETTER: RAW_WORD_PATTERN},
    SPACE_PATTERN: {_LETTER: SPACE_PATTERN},
    CHARACTER_PATTERN: {_ALONE: SPACE_PATTERN},
    GPT2_PATTERN: {_OTHER: SPACE_PATTERN, _LETTER: r"\p{L}+", _NUMBER: r"\p{N}+"},
}


class Pieces(NamedTuple):
    """Piece i is data[starts[i] : ends[i]]."""

    data: np.ndarray
    starts: np.ndarray
    ends: np.ndarray

    @property
    def size(self) -> int:
        return len(self.starts)


def padded(parts: Sequence[bytes]) -> tuple[np.ndarray, np.ndarray]:
    """The parts as one array for compiled code, and the place where each ends."""
    data = np.frombuffer(b"".join([*parts, bytes(PADDING)]), np.uint8)
    return data, np.fromiter(map(len, parts), np.int64, len(parts)).cumsum()


def as_pieces(parts: Sequence[bytes]) -> Pieces:
    data, ends = padded(parts)
    return Pieces(data, np.append(0, ends)[:-1], ends)


def can_scan(pattern: str) -> bool:
    return pattern in _CLASSES


def scan(data: np.ndarray, limits: np.ndarray, pattern: str, line_breaks: bool = False) -> Pieces:
    """Splits each of the texts that end at `limits`. With `line_breaks`, each LF is a piece."""
    starts, ends = np.empty(len(data), np.int64), np.empty(len(data), np.int64)
    find = _scan_gpt2 if pattern == GPT2_PATTERN else _scan_runs
    count = find(data, limits, _class_table(pattern, line_breaks), starts, ends)
    return Pieces(data, starts[:count], ends[:count])


@functools.cache
def _class_table(pattern: str, line_breaks: bool) -> np.ndarray:
    """Every code point's class, read from `regex`, so that both know the same Unicode."""
    characters = np.arange(0x110000, dtype="<u4").tobytes().decode("utf-32-le", "surrogatepass")
    table = np.full(len(characters), _GAP, np.uint8)
    for character_class, members in _CLASSES[pattern].items():
        for run in regex.finditer(members, characters):
            table[run.start() : run.end()] = character_class
    if line_breaks:
        table[ord("\n")] = _ALONE
    return table


@helper
def character_at(data: np.ndarray, position: int) -> tuple[int, int]:
    """The code point at a position of valid UTF-8, and the next position."""
    lead = data[np.uint64(position)] + 0
    if lead < 0x80:
        return lead, position + 1
    second = data[np.uint64(position + 1)] & 63
    if lead < 0xE0:
        return (lead & 31) << 6 | second, position + 2
    third = data[np.uint64(position + 2)] & 63
    if lead < 0xF0:
        return (lead & 15) << 12 | second << 6 | third, position + 3
    fourth = data[np.uint64(position + 3)] & 63
    return (lead & 7) << 18 | second << 12 | third << 6 | fourth, position + 4


@helper
def _class_at(data: np.ndarray, position: int, classes: np.ndarray) -> tuple[int, int]:
    code_point, after = character_at(data, position)
    return classes[np.uint64(code_point)], after


@helper
def _run_end(data: np.ndarray, position: int, limit: int, classes: np.ndarray, run: int) -> int:
    while position < limit:
        found, after = _class_at(data, position, classes)
        if found != run:
            break
        position = after
    return position


@compiled
def _scan_runs(
    data: np.ndarray, limits: np.ndarray, classes: np.ndarray, starts: np.ndarray, ends: np.ndarray
) -> int:
    count = position = 0
    for limit in limits:
        while position < limit:
            found, end = _class_at(data, position, classes)
            if found != _GAP:
                if found != _ALONE:
                    end = _run_end(data, end, limit, classes, found)
                starts[count], ends[count] = position, end
                count += 1
            position = end
    return count


@helper
def _contraction_end(data: np.ndarray, apostrophe: int, limit: int) -> int:
    """Where 's, 't, 'm, 'd, 're, 've or 'll ends, or 0."""
    first, second = data[apostrophe + 1], data[apostrophe + 2]
    if apostrophe + 2 <= limit and (first == 115 or first == 116 or first == 109 or first == 100):
        return apostrophe + 2
    is_long = second == 101 if first == 114 or first == 118 else first == 108 and second == 108
    return apostrophe + 3 if is_long and apostrophe + 3 <= limit else 0


@helper
def _gpt2_piece_end(data: np.ndarray, start: int, limit: int, classes: np.ndarray) -> int:
    lead = data[np.uint64(start)]
    if lead == 39:
        end = _contraction_end(data, start, limit)
        if end:
            return end
    takes_space = lead == 32 and start + 1 < limit
    found, end = _class_at(data, start + takes_space, classes)
    end = _run_end(data, end, limit, classes, found)
    if found != _GAP or end == limit:
        return end
    last = end - 1  # A run of whitespace leaves its last character to the next piece.
    while data[last] & 0xC0 == 0x80:
        last -= 1
    return last if last > start else end


@compiled
def _scan_gpt2(
    data: np.ndarray, limits: np.ndarray, classes: np.ndarray, starts: np.ndarray, ends: np.ndarray
) -> int:
    count = position = 0
    for limit in limits:
        while position < limit:
            starts[count] = position
            ends[count] = position = _gpt2_piece_end(data, position, limit, classes)
            count += 1
    return count
