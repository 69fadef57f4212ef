"""The compiled BPE trainer.

All distinct words lie in one array of cells, with a separator between them. A token's ID stands in
its first and last cell. Every pair has a list of its places, and a count in a heap.

Counts are kept up incrementally. A merge adds the pairs that it creates. It can only lower the
counts of others, so those are corrected when they reach the top of the heap, and most never do.
"""

import heapq
from typing import Any, NamedTuple

import numpy as np

from tokenembed.intrinsics import prefetch
from tokenembed.jit import allocating, compiled, helper
from tokenembed.parallel import interruptibly
from tokenembed.text.scanner import Pieces, character_at

_LOOKAHEAD = 16
_LOW_HALF = 0xFFFFFFFF
_SEPARATOR = 0  # So a token's cells hold its ID plus one.


class _Text(NamedTuple):
    cells: np.ndarray
    weights: np.ndarray  # How often each cell's word occurs. Words past its end occur once.
    lengths: np.ndarray  # Of each token, in cells.
    places: np.ndarray  # The pairs' lists, end to end.


def characters_of(words: Pieces) -> list[str]:
    seen = np.zeros(0x110000, np.bool_)
    _mark_characters(words.data, int(words.ends[-1]), seen)
    return [chr(code_point) for code_point in np.flatnonzero(seen)]


def learn_merges(
    words: Pieces, counts: np.ndarray, alphabet: list[int], is_bytes: bool, merge_count: int
) -> np.ndarray:
    """Up to `merge_count` pairs of IDs. `alphabet` lists the bytes or code points by ID."""
    size = int(words.ends[-1]) + words.size + 1
    merge_count = min(merge_count, size)
    token_count = len(alphabet) + merge_count + 1
    cell_of_unit = np.zeros(max(alphabet) + 1, np.int32)
    cell_of_unit[alphabet] = np.arange(1, len(alphabet) + 1)
    repeated = counts > 1
    order = np.concatenate([np.flatnonzero(repeated), np.flatnonzero(~repeated)])
    cells = np.zeros(size, np.uint16 if token_count <= 1 << 16 else np.int32)
    weights = np.ones(1 + int((words.ends - words.starts + 1)[repeated].sum()), np.int64)
    size = _lay_out(*words, order, counts, cell_of_unit, is_bytes, cells, weights)
    places = np.empty(size * 3 // 2, np.uint32)
    text = _Text(cells[:size], weights, np.ones(token_count, np.int64), places)
    # Pairs far too rare to be merged stay out of the heap, until it runs dry.
    floor = max(int(counts @ (words.ends - words.starts)) // (200 * token_count), 1)
    merges = np.zeros((merge_count, 2), np.int64)
    return merges[: interruptibly(lambda: _learn(text, len(alphabet) + 1, floor, merges))] - 1


@compiled
def _mark_characters(data: np.ndarray, end: int, seen: np.ndarray) -> None:
    position = 0
    while position < end:
        code_point, position = character_at(data, position)
        seen[code_point] = True


@compiled
def _lay_out(
    data: np.ndarray, starts: np.ndarray, ends: np.ndarray, order: np.ndarray, counts: np.ndarray,
    cell_of_unit: np.ndarray, is_bytes: bool, cells: np.ndarray, weights: np.ndarray,
) -> int:  # fmt: skip
    size = 1
    for word in order:
        position = starts[word]
        while position < ends[word]:
            if is_bytes:
                unit, position = data[position], position + 1
            else:
                unit, position = character_at(data, position)
            cells[size] = cell_of_unit[unit]
            if counts[word] > 1:
                weights[size] = counts[word]
            size += 1
        size += 1
    return size


@helper
def _weight(text: _Text, place: int) -> int:
    return text.weights[place] if place < len(text.weights) else 1


@helper
def _recount(text: _Text, left: int, right: int, first: int, end: int) -> tuple[int, int]:
    """Drops the places in first:end that the pair has left. Gives its count, and the new end."""
    count, kept = 0, first
    for i in range(first, end):
        prefetch(text.cells, text.places[min(i + _LOOKAHEAD, end - 1)])
        place = text.places[i]
        if text.cells[place] == left and text.cells[place + text.lengths[left]] == right:
            text.places[kept] = place
            kept += 1
            count += _weight(text, place)
    return count, kept


@helper
def _merge(text: _Text, left: int, right: int, token: int, first: int, end: int) -> int:
    """Leaves in first:result the places where `token` now stands."""
    text.lengths[token] = text.lengths[left] + text.lengths[right]
    kept = first
    for i in range(first, end):
        place = text.places[i]
        if text.cells[place] == left:  # Not so in "aaa", after its first two have merged.
            text.cells[place + text.lengths[left]] = _SEPARATOR
            text.cells[place] = text.cells[place + text.lengths[token] - 1] = token
            text.places[kept] = place
            kept += 1
    return kept


@allocating
def _add_pairs(
    text: _Text, heap: Any, tallies: np.ndarray, floor: int,
    token: int, places: np.ndarray, looks_right: bool, free: int,
) -> int:  # fmt: skip
    """Lists the pairs of `token`, at `places`, with its neighbours on one side, from `free` on."""
    neighbors = np.empty(len(places), text.cells.dtype)
    distinct = []
    for i in range(len(places)):
        neighbor = text.cells[places[i] + (text.lengths[token] if looks_right else -1)]
        if not looks_right and neighbor == token:  # Seen when looking right.
            neighbor = _SEPARATOR
        neighbors[i] = neighbor
        if tallies[neighbor, 0] == 0:
            distinct.append(neighbor)
        tallies[neighbor, 0] += _weight(text, places[i])
        tallies[neighbor, 1] += 1
    for neighbor in distinct:
        count, length = tallies[neighbor, 0], tallies[neighbor, 1]
        tallies[neighbor, 1] = -1  # From here on: where its next place goes.
        if neighbor != _SEPARATOR and count >= floor:
            pair = token << 32 | neighbor if looks_right else neighbor << 32 | token
            heapq.heappush(heap, (-count, np.int64(pair), free, free + length))
            tallies[neighbor, 1] = free
            free += length
    for i in range(len(places)):
        neighbor = neighbors[i]
        if tallies[neighbor, 1] >= 0:
            before = 0 if looks_right else text.lengths[neighbor]
            text.places[tallies[neighbor, 1]] = places[i] - before
            tallies[neighbor, 1] += 1
    for neighbor in distinct:
        tallies[neighbor, 0] = tallies[neighbor, 1] = 0
    return free


@helper
def _sort_places_by_token(text: _Text, bounds: np.ndarray) -> None:
    """Token t's places go to bounds[t] : bounds[t + 1], at the end of `text.places`."""
    for is_filling in (False, True):
        place = 0
        while place < len(text.cells):
            token = text.cells[place]
            if is_filling:
                text.places[bounds[token + 1]] = place
            bounds[token + 2 - is_filling] += 1
            place += text.lengths[token]
        if not is_filling:
            bounds[0] = bounds[1] = len(text.places) - len(text.cells)
            for token in range(2, len(bounds)):
                bounds[token] += bounds[token - 1]


@allocating
def _learn(text: _Text, first_token: int, floor: int, merges: np.ndarray) -> int:
    tallies = np.zeros((len(text.lengths), 2), np.int64)
    heap = [(0, 0, 0, 0)]
    done = free = 0
    needs_index = True
    while done < len(merges):
        if needs_index:
            heap.clear()
            bounds = np.zeros(len(text.lengths) + 2, np.int64)
            _sort_places_by_token(text, bounds)
            free, needs_index = 0, False
            for token in range(1, first_token + done):
                places = text.places[bounds[token] : bounds[token + 1]].copy()
                free = _add_pairs(text, heap, tallies, floor, token, places, np.bool_(True), free)
        if len(heap) == 0:
            if floor == 1:
                break
            floor, needs_index = max(floor // 8, 1), True
            continue
        listed, pair, first, end = heapq.heappop(heap)
        left, right = pair >> 32, pair & _LOW_HALF
        count, end = _recount(text, left, right, first, end)
        if count < -listed:
            if count >= floor:
                heapq.heappush(heap, (-count, pair, first, end))
            continue
        token = first_token + done
        merges[done, 0], merges[done, 1] = left, right
        done += 1
        end = _merge(text, left, right, token, first, end)
        needs_index = free + 2 * (end - first) > len(text.places)
        if not needs_index:
            for looks_right in (True, False):
                places = text.places[first:end]
                free = _add_pairs(text, heap, tallies, floor, token, places, looks_right, free)
    return done
