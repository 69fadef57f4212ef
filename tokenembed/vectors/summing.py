"""The compiled form of `pooling.weighted_means`."""

import numpy as np

from tokenembed.intrinsics import prefetch
from tokenembed.jit import compiled, helper

_RUN = 64  # Rows that are summed in float32. A longer text's runs are summed in float64.
_LOOKAHEAD = 8


def weighted_means(
    table: np.ndarray, rows: np.ndarray, weights: np.ndarray, lengths: np.ndarray,
    normalizes: bool, means: np.ndarray,
) -> None:  # fmt: skip
    _weighted_means(table, rows, weights, lengths, normalizes, means, np.empty(table.shape[1]))


@helper
def _sum(
    table: np.ndarray, rows: np.ndarray, weights: np.ndarray, start: int, end: int, out: np.ndarray
) -> None:
    """Four rows at a time, so that `out` is read and written a quarter as often."""
    width, last = table.shape[1], len(rows) - 1
    out[:] = 0
    while start + 4 <= end:
        for ahead in range(start + _LOOKAHEAD, start + _LOOKAHEAD + 4):
            prefetch(table, rows[min(ahead, last)] * width)
            prefetch(table, rows[min(ahead, last)] * width + 16)
        a, b = table[rows[start]], table[rows[start + 1]]
        c, d = table[rows[start + 2]], table[rows[start + 3]]
        wa, wb, wc, wd = weights[start], weights[start + 1], weights[start + 2], weights[start + 3]
        for j in range(width):
            out[j] += (wa * a[j] + wb * b[j]) + (wc * c[j] + wd * d[j])
        start += 4
    for i in range(start, end):
        a, wa = table[rows[i]], weights[i]
        for j in range(width):
            out[j] += wa * a[j]


@helper
def _length(vector: np.ndarray) -> float:
    a = b = c = d = 0.0
    for j in range(0, len(vector) - 3, 4):
        at = np.uint64(j)
        a += np.float64(vector[at]) ** 2
        b += np.float64(vector[at + np.uint64(1)]) ** 2
        c += np.float64(vector[at + np.uint64(2)]) ** 2
        d += np.float64(vector[at + np.uint64(3)]) ** 2
    for j in range(len(vector) // 4 * 4, len(vector)):
        a += np.float64(vector[j]) ** 2
    return np.sqrt(a + b + c + d)


@compiled
def _weighted_means(
    table: np.ndarray, rows: np.ndarray, weights: np.ndarray, lengths: np.ndarray,
    normalizes: bool, means: np.ndarray, total: np.ndarray,
) -> None:  # fmt: skip
    end = 0
    for text in range(len(lengths)):
        start, end, out = end, end + lengths[text], means[text]
        if end - start <= _RUN:
            _sum(table, rows, weights, start, end, out)
        else:
            total[:] = 0
            for first in range(start, end, _RUN):
                _sum(table, rows, weights, first, min(first + _RUN, end), out)
                for j in range(len(out)):
                    total[j] += out[j]
            for j in range(len(out)):
                out[j] = total[j]
        divisor = _length(out) if normalizes else 0.0
        for i in range(start, start if normalizes else end):
            divisor += weights[i]
        factor = np.float32(1 / divisor if divisor > 1e-38 else 0)
        for j in range(len(out)):
            out[j] *= factor
