"""The gradients of one block, by hand. `models.word2vec` is the definition that they are held to.

A block names table rows in slots: its 16 centres, then its contexts, then its noise. A *query* is
what predicts (a centre's row, or CBOW's mean context), and a *key* is what it is scored against.
"""

import math
from typing import NamedTuple

import numpy as np

from tokenembed.data.sampling import BLOCK_LENGTH
from tokenembed.jit import helper
from tokenembed.kernel import simd
from tokenembed.kernel.sampling import Stream
from tokenembed.kernel.simd import LANES, load, store
from tokenembed.kernel.tiles import claim_row, dot_tile, mix_tile, prefetch_row

_TILE = 4


class Layout(NamedTuple):
    is_cbow: bool
    d_model: int
    window: int
    first_noise: int  # The slot after the contexts, which are padded to whole tiles.
    slots: int
    noise_weight: float  # Negatives for each prediction, over the noise tokens drawn.
    band: np.ndarray  # (contexts, 16): `window_weights`.
    in_order: np.ndarray  # 0…15: the row list of a scratch matrix.


class Scratch(NamedTuple):
    """One thread's matrices. Those with a column for each centre have a row for each slot."""

    weights: np.ndarray  # Of the pairs. In a noise slot, of the noise.
    scores: np.ndarray
    slopes: np.ndarray  # The loss's derivatives by the scores.
    means: np.ndarray  # (16, width): CBOW's queries.
    query_gradients: np.ndarray


@helper
def _weigh_pairs(lines: np.ndarray, start: int, layout: Layout, weights: np.ndarray) -> None:
    contexts, first_noise = BLOCK_LENGTH + 2 * layout.window, layout.first_noise
    for i in range(0, BLOCK_LENGTH, LANES):
        total = simd.splat(0.0)
        for j in range(contexts):
            line = lines[np.uint64(start + j)]
            same_line = line if line >= 0 else -2  # Padding pairs with nothing, not even padding.
            weight = simd.where_equal(
                lines, start + layout.window + i, same_line, load(layout.band, j, i)
            )
            store(weights, BLOCK_LENGTH + j, i, weight)
            total = simd.add(total, weight)
        store(weights, first_noise, i, simd.multiply(total, simd.splat(layout.noise_weight)))


@helper
def _weigh_means(draws: np.ndarray, start: int, layout: Layout, weights: np.ndarray) -> None:
    """Turns the pairs' weights into each context's share of its centre's mean."""
    for i in range(BLOCK_LENGTH):
        middle, draw = BLOCK_LENGTH + layout.window + i, draws[start + i]
        count = 0
        for slot in range(middle - layout.window, middle + layout.window + 1):
            count += weights[np.uint64(slot), i] > draw
        share = np.float32(1) / np.float32(count if count else 1)
        for slot in range(middle - layout.window, middle + layout.window + 1):
            is_in_reach = weights[np.uint64(slot), i] > draw
            weights[np.uint64(slot), i] = share * is_in_reach
        weights[i, i] = count > 0
        weights[layout.first_noise, i] = layout.noise_weight * (count > 0)


@helper
def _key_slots(layout: Layout) -> tuple[int, int, int]:
    """The true keys' first and end slots, and how many more than one of them a query meets."""
    if layout.is_cbow:
        return 0, BLOCK_LENGTH, 0
    return BLOCK_LENGTH, layout.first_noise, 2 * layout.window


@helper
def block_gradients(
    table: np.ndarray, rows: np.ndarray, next_rows: np.ndarray,
    stream: Stream, start: int,
    layout: Layout, scratch: Scratch, gradients: np.ndarray,
) -> None:  # fmt: skip
    """Writes a row of `gradients` for each slot. Meanwhile it prefetches `next_rows`."""
    weights, scores, slopes, means, query_gradients = scratch
    first_noise, slots, width = layout.first_noise, layout.slots, 2 * layout.window
    first_key, end_key, reach = _key_slots(layout)
    _weigh_pairs(stream.lines, start, layout, weights)

    queries, query_rows = table, rows
    if layout.is_cbow:
        _weigh_means(stream.draws, start, layout, weights)
        queries, query_rows = means, layout.in_order
        for i in range(0, BLOCK_LENGTH, _TILE):
            near = (BLOCK_LENGTH + i, BLOCK_LENGTH + i + _TILE + width, 0, 0)
            mix_tile(means, i, weights, i, 1, BLOCK_LENGTH, table, rows, near)
    else:
        query_gradients = gradients

    fetched = 0
    for i in range(0, BLOCK_LENGTH, _TILE):
        slot = first_key + i
        while slot < slots:
            for _ in range(1 + layout.is_cbow):  # Spread out, prefetches do not stall.
                if fetched < slots:
                    prefetch_row(table, next_rows[fetched])
                    fetched += 1
            tile = dot_tile(queries, query_rows, i, table, rows, slot, layout.d_model)
            simd.store_halves(scores, slot, i, tile)
            slot = first_noise if slot + 2 == first_key + i + _TILE + reach else slot + 2

    for i in range(0, BLOCK_LENGTH, LANES):
        for slot in range(first_key + i, first_key + i + LANES + reach):
            weight = load(weights, slot, i)
            slope = simd.subtract(simd.scaled_sigmoid(weight, load(scores, slot, i)), weight)
            store(slopes, slot, i, slope)
        weight = load(weights, first_noise, i)
        for slot in range(first_noise, slots):
            store(slopes, slot, i, simd.scaled_sigmoid(weight, load(scores, slot, i)))

    for i in range(0, BLOCK_LENGTH, _TILE):
        keys = (first_key + i, first_key + i + _TILE + reach, first_noise, slots)
        for row in range(i + slots, i + slots + _TILE):
            claim_row(gradients, row)
        mix_tile(query_gradients, i, slopes, i, 1, BLOCK_LENGTH, table, rows, keys)

    for slot in range(first_key, slots, _TILE):
        factors, source, source_rows = slopes, queries, query_rows
        first, end = 0, BLOCK_LENGTH
        if slot < end_key:
            first, end = slot - first_key - reach, slot - first_key + _TILE
        elif slot < first_noise:  # CBOW's contexts share in the gradients of their means.
            factors, source = weights, query_gradients
            first, end = slot - BLOCK_LENGTH - width, slot - BLOCK_LENGTH + _TILE
        for row in range(slot + slots, slot + slots + _TILE):
            claim_row(gradients, row)
        near = (max(first, 0), min(end, BLOCK_LENGTH), 0, 0)
        origin = slot * BLOCK_LENGTH
        mix_tile(gradients, slot, factors, origin, BLOCK_LENGTH, 1, source, source_rows, near)


@helper
def _softplus(x: float) -> float:
    return (x if x > 0 else 0.0) + math.log1p(math.exp(-abs(x)))


@helper
def block_loss(layout: Layout, scratch: Scratch) -> tuple[float, float]:
    """The summed loss and the predictions' weight of the block whose gradients came last."""
    first_key, _, reach = _key_slots(layout)
    loss = predictions = 0.0
    for i in range(BLOCK_LENGTH):
        for slot in range(first_key + i, first_key + i + reach + 1):
            loss += scratch.weights[slot, i] * _softplus(-scratch.scores[slot, i])
            predictions += scratch.weights[slot, i]
        for slot in range(layout.first_noise, layout.slots):
            loss += scratch.weights[layout.first_noise, i] * _softplus(scratch.scores[slot, i])
    return loss, predictions
