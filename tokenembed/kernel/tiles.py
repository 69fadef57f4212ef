"""The two small matrix products that a block's gradients are made of, in register-sized tiles.

Rows are named by index lists, so that a table's rows are used where they lie.
"""

from typing import Any

import numpy as np

from tokenembed.intrinsics import prefetch, prefetch_to_write
from tokenembed.jit import helper
from tokenembed.kernel.simd import (
    LANES,
    add_halves,
    add_neighbors,
    load,
    multiply_add,
    splat,
    splat_element,
    store,
)

LINE = 16  # Floats in a cache line. Every row is padded with zeros to whole lines.


@helper
def prefetch_row(table: np.ndarray, row: int) -> None:
    for column in range(0, table.shape[1], LINE):
        prefetch(table, row * table.shape[1] + column)


@helper
def claim_row(table: np.ndarray, row: int) -> None:
    """Prefetches for writing, which also has other cores drop their copies."""
    for column in range(0, table.shape[1], LINE):
        prefetch_to_write(table, row * table.shape[1] + column)


@helper
def dot_tile(
    left: np.ndarray, left_rows: np.ndarray, i: int,
    right: np.ndarray, right_rows: np.ndarray, j: int,
    d_model: int,
) -> Any:  # fmt: skip
    """Dot products of left rows i..i+3 with right row j (lanes 0-3) and j+1 (lanes 4-7)."""
    a, b, c, d = left_rows[i], left_rows[i + 1], left_rows[i + 2], left_rows[i + 3]
    x, y = right_rows[j], right_rows[j + 1]
    ax = bx = cx = dx = ay = by = cy = dy = splat(0.0)
    for column in range(0, d_model, LANES):
        xs, ys = load(right, x, column), load(right, y, column)
        lanes = load(left, a, column)
        ax, ay = multiply_add(lanes, xs, ax), multiply_add(lanes, ys, ay)
        lanes = load(left, b, column)
        bx, by = multiply_add(lanes, xs, bx), multiply_add(lanes, ys, by)
        lanes = load(left, c, column)
        cx, cy = multiply_add(lanes, xs, cx), multiply_add(lanes, ys, cy)
        lanes = load(left, d, column)
        dx, dy = multiply_add(lanes, xs, dx), multiply_add(lanes, ys, dy)
    return add_halves(
        add_neighbors(add_neighbors(ax, bx), add_neighbors(cx, dx)),
        add_neighbors(add_neighbors(ay, by), add_neighbors(cy, dy)),
    )


@helper
def _accumulate(
    sums: Any, weights: np.ndarray, at: int, stride: int, low: Any, high: Any
) -> tuple[Any, ...]:
    a, b = splat_element(weights, at), splat_element(weights, at + stride)
    c, d = splat_element(weights, at + 2 * stride), splat_element(weights, at + 3 * stride)
    return (
        multiply_add(a, low, sums[0]), multiply_add(a, high, sums[1]),
        multiply_add(b, low, sums[2]), multiply_add(b, high, sums[3]),
        multiply_add(c, low, sums[4]), multiply_add(c, high, sums[5]),
        multiply_add(d, low, sums[6]), multiply_add(d, high, sums[7]),
    )  # fmt: skip


@helper
def mix_tile(
    out: np.ndarray, out_row: int,
    weights: np.ndarray, origin: int, out_stride: int, term_stride: int,
    source: np.ndarray, source_rows: np.ndarray, terms: tuple[int, int, int, int],
) -> None:  # fmt: skip
    """Writes four rows of `out`, each a weighted sum of source rows.

    Row r is the sum of
        weights.flat[origin + r * out_stride + t * term_stride] * source[source_rows[t]]
    over t in two ranges, terms[0]:terms[1] and terms[2]:terms[3].
    """
    zero = splat(0.0)
    for column in range(0, out.shape[1], LINE):
        sums: Any = (zero, zero, zero, zero, zero, zero, zero, zero)
        for part in range(2):
            start, stop = terms[:2] if part == 0 else terms[2:]
            for term in range(start, stop):
                row = source_rows[np.uint64(term)]
                low, high = load(source, row, column), load(source, row, column + LANES)
                sums = _accumulate(
                    sums, weights, origin + term * term_stride, out_stride, low, high
                )
        store(out, out_row, column, sums[0])
        store(out, out_row, column + LANES, sums[1])
        store(out, out_row + 1, column, sums[2])
        store(out, out_row + 1, column + LANES, sums[3])
        store(out, out_row + 2, column, sums[4])
        store(out, out_row + 2, column + LANES, sums[5])
        store(out, out_row + 3, column, sums[6])
        store(out, out_row + 3, column + LANES, sums[7])
