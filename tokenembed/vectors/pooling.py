"""One vector for each line of text, and the lines nearest to a query."""

import heapq
import itertools
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Protocol, runtime_checkable

import numpy as np

from tokenembed.errors import InputError, UsageError
from tokenembed.reporting import counted, logger
from tokenembed.vectors.basics import cosine
from tokenembed.vectors.embeddings import Embeddings

POOLINGS = ("mean", "frequency")
_SMOOTHING = 1e-3
_BATCH_LINES = 1024


@runtime_checkable
class InContext(Protocol):
    """A model that reads a line as a whole."""

    def embed_lines(self, lines: Iterable[str]) -> Iterator[np.ndarray]: ...


def token_weights(vectors: Embeddings, pooling: str) -> np.ndarray:
    """`frequency` weighs by a / (a + p). Without counts, p follows Zipf's law over the rows."""
    if pooling not in POOLINGS:
        raise UsageError(f"--pooling={pooling}: choose one of {', '.join(POOLINGS)}.")
    if pooling == "mean":
        return np.ones(len(vectors), np.float32)
    counts = 1 / np.arange(1, len(vectors) + 1) if vectors.counts is None else vectors.counts
    return (_SMOOTHING / (_SMOOTHING + counts / counts.sum())).astype(np.float32)


def pool_lines(
    vectors: Embeddings, lines: Iterable[str], pooling: str = "mean"
) -> Iterator[np.ndarray]:
    """The weighted mean of each line's known tokens, (d_model,), or zeros if it has none."""
    weights = token_weights(vectors, pooling)
    if isinstance(vectors, InContext):
        if pooling != "mean":
            raise UsageError(f"--pooling={pooling} is for static vectors. Drop it.")
        yield from vectors.embed_lines(lines)
        return
    tally: Counter[str] = Counter()
    for line in lines:
        repeats = Counter(vectors.tokenize(line))  # Memory must not follow a line's length.
        tokens, counts = list(repeats), np.fromiter(repeats.values(), np.int64)
        rows, (matrix, is_found) = vectors.rows_of(tokens), vectors.look_up(tokens)
        line_weights = np.where(rows < 0, is_found, weights[rows]) * counts.astype(np.float32)
        tally["seen"] += repeats.total()
        tally["unknown"] += int(counts @ ~is_found)
        tally["composed"] += int(counts @ (is_found & (rows < 0)))
        tally["empty"] += not is_found.any()
        yield line_weights @ matrix / (line_weights.sum() or 1)
    seen, unknown, composed, empty = (tally[k] for k in ("seen", "unknown", "composed", "empty"))
    if composed:
        logger.info(f"Composed {composed:,} unseen of {counted(seen, 'token')} from n-grams.")
    if unknown:
        logger.info(f"Skipped {unknown:,} unknown of {counted(seen, 'token')}.")
    if empty:
        logger.info(f"{counted(empty, 'line')} had no known token, and so a vector of zeros.")


def nearest_lines(
    vectors: Embeddings, query: str, lines: Iterable[str], top_k: int = 10, pooling: str = "mean"
) -> list[tuple[int, str, float]]:
    """The line number, text and cosine of the best lines, in one pass."""
    if not vectors.look_up(vectors.tokenize(query))[1].any():
        raise InputError(f"No token of {query!r} is in the vocabulary. Try other words.")
    (target,) = pool_lines(vectors, [query], pooling)
    texts, to_pool = itertools.tee(lines)
    pooled = pool_lines(vectors, to_pool, pooling)
    batches = iter(lambda: list(itertools.islice(pooled, _BATCH_LINES)), [])
    cosines = (score for batch in batches for score in cosine(batch, target).tolist())
    scored = zip(itertools.count(1), texts, cosines)
    return heapq.nlargest(top_k, scored, key=lambda line: line[2])
