"""One vector for each line of text, and the lines nearest to a query."""

import heapq
import itertools
from collections.abc import Iterable, Iterator

import numpy as np

from tokenembed.errors import InputError, UsageError
from tokenembed.reporting import counted, logger
from tokenembed.vectors.basics import cosine
from tokenembed.vectors.embeddings import Embeddings

POOLINGS = ("mean", "frequency")
_SMOOTHING = 1e-3
_BATCH_LINES = 1024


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
    seen = unknown = empty = 0
    for line in lines:
        rows = vectors.rows_of(vectors.tokenize(line))
        known = rows[rows >= 0]
        seen, unknown, empty = (
            seen + len(rows),
            unknown + len(rows) - len(known),
            empty + (not len(known)),
        )
        if len(known) > len(vectors):  # Memory must not follow a line's length times d_model.
            known, repeats = np.unique(known, return_counts=True)
            line_weights = weights[known] * repeats.astype(np.float32)
        else:
            line_weights = weights[known]
        yield line_weights @ vectors.matrix[known] / (line_weights.sum() or 1)
    if unknown:
        logger.info(f"Skipped {unknown:,} unknown of {counted(seen, 'token')}.")
    if empty:
        logger.info(f"{counted(empty, 'line')} had no known token, and so a vector of zeros.")


def nearest_lines(
    vectors: Embeddings, query: str, lines: Iterable[str], top_k: int = 10, pooling: str = "mean"
) -> list[tuple[int, str, float]]:
    """The line number, text and cosine of the best lines, in one pass."""
    if not (vectors.rows_of(vectors.tokenize(query)) >= 0).any():
        raise InputError(f"No token of {query!r} is in the vocabulary. Try other words.")
    (target,) = pool_lines(vectors, [query], pooling)
    texts, to_pool = itertools.tee(lines)
    pooled = pool_lines(vectors, to_pool, pooling)
    batches = iter(lambda: list(itertools.islice(pooled, _BATCH_LINES)), [])
    cosines = (score for batch in batches for score in cosine(batch, target).tolist())
    scored = zip(itertools.count(1), texts, cosines)
    return heapq.nlargest(top_k, scored, key=lambda line: line[2])
