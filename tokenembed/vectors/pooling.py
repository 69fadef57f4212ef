"""One vector for each line of text, and the lines nearest to a query."""

import heapq
import itertools
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, Protocol, runtime_checkable

import numpy as np

from tokenembed import checks
from tokenembed.config import SPACED_KINDS, ReadConfig
from tokenembed.data.corpus import rows_of
from tokenembed.errors import InputError, UsageError
from tokenembed.formats import model2vec, sentence_settings
from tokenembed.reporting import brief, counted, logger
from tokenembed.text import unspaced
from tokenembed.text.documents import Document, as_text
from tokenembed.vectors.basics import cosine, unit_vectors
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
    if pooling == "mean":
        return np.ones(len(vectors), np.float32)
    counts = vectors.counts
    if counts is not None and len(counts) != len(vectors):
        logger.warning("The counts are from before rows were added or removed, so they are unused.")
    if counts is None or len(counts) != len(vectors):
        counts = 1 / np.arange(1, len(vectors) + 1)
    return (_SMOOTHING / (_SMOOTHING + counts / (counts.sum() or 1))).astype(np.float32)


def pool_lines(
    vectors: Embeddings,
    lines: Iterable[str],
    pooling: str = "mean",
    reading: ReadConfig = ReadConfig(),
) -> Iterator[np.ndarray]:
    """The weighted mean of each line's known tokens, (d_model,), or zeros if it has none.

    `lines` holds texts or token lists. It may be a column, a table or a file's `Path`, which
    `reading` says how to read. A missing value keeps its place, and gets zeros.
    """
    _check(vectors, pooling, reading)
    return _pool(vectors, rows_of(lines, "lines", reading), pooling)


def nearest_lines(
    vectors: Embeddings,
    query: str,
    lines: Iterable[str],
    top_k: int = 10,
    pooling: str = "mean",
    reading: ReadConfig = ReadConfig(),
) -> list[tuple[int, str, float]]:
    """The number (from 1), text and cosine of the best lines, in one pass."""
    _check(vectors, pooling, reading)
    top_k = checks.whole_number("top_k", top_k, 0)
    documents, to_pool = itertools.tee(rows_of(lines, "lines", reading))
    if not vectors.look_up(vectors.tokenize(checks.text("query", query)))[1].any():
        fix = (
            unspaced.ADVICE
            if unspaced.is_clause(query) and not vectors.tokenizer
            else "Try other words."
        )
        raise InputError(f"No token of {brief(query)} is in the vocabulary. {fix}")
    (target,) = _pool(vectors, [query], pooling)
    pooled = _pool(vectors, to_pool, pooling)
    batches = iter(lambda: list(itertools.islice(pooled, _BATCH_LINES)), [])
    cosines = (score for batch in batches for score in cosine(batch, target).tolist())
    scored = zip(itertools.count(1), map(as_text, documents), cosines)
    return heapq.nlargest(top_k, scored, key=lambda line: line[2])


def _check(vectors: Embeddings, pooling: str, reading: ReadConfig) -> None:
    checks.instance("vectors", vectors, Embeddings)
    checks.instance("reading", reading, ReadConfig)
    if checks.choice("pooling", pooling, POOLINGS) != "mean" and isinstance(vectors, InContext):
        raise UsageError(f"--pooling={pooling} is for static vectors. Drop it.")


def _pool(vectors: Embeddings, documents: Iterable[Document], pooling: str) -> Iterator[np.ndarray]:
    if isinstance(vectors, InContext):
        yield from vectors.embed_lines(map(as_text, documents))
        return
    if sentence_settings.KEY in vectors.info:
        logger.warning(
            "With --limit, a sentence model is its input table alone, so these are not "
            "sentence-transformers' vectors."
        )
    weights, owners_way = token_weights(vectors, pooling), vectors.info.get(model2vec.KEY)
    tally: Counter[str] = Counter()
    needs_spaces = vectors.tokenizer is None or vectors.tokenizer.kind in SPACED_KINDS
    for document in documents:
        # Memory must not follow a line's length.
        repeats = Counter(_tokens(vectors, document, owners_way, tally))
        tokens, counts = list(repeats), np.fromiter(repeats.values(), np.int64)
        rows, (matrix, is_found) = vectors.rows_of(tokens), vectors.look_up(tokens)
        line_weights = np.where(rows < 0, is_found, weights[rows]) * counts.astype(np.float32)
        tally["seen"] += repeats.total()
        tally["unknown"] += int(counts @ ~is_found)
        tally["composed"] += int(counts @ (is_found & (rows < 0)))
        tally["empty"] += not is_found.any()
        if needs_spaces:
            _count_clauses(tokens, rows, tally)
        mean = line_weights @ matrix / (line_weights.sum() or 1)
        yield unit_vectors(mean) if owners_way and owners_way["normalize"] else mean
    _notice_clauses(vectors, tally)
    seen = counted(tally["seen"], "token")
    if tally["composed"]:
        logger.info(f"Composed {tally['composed']:,} unseen of {seen} from n-grams.")
    if tally["unknown"]:
        logger.info(f"Skipped {tally['unknown']:,} unknown of {seen}.")
    if tally["cut"]:
        logger.info(f"Cut {counted(tally['cut'], 'line')} at max_length, as model2vec does.")
    if tally["empty"]:
        logger.info(
            f"{counted(tally['empty'], 'line')} had no known token, and so a vector of zeros."
        )


def _count_clauses(tokens: list[str], rows: np.ndarray, tally: Counter[str]) -> None:
    tally["characters"] += sum(map(len, tokens))
    tally["with rows"] += int((rows >= 0).sum())
    for token in itertools.compress(tokens, rows < 0):
        tally["in clauses"] += len(token) * unspaced.is_clause(token)
        tally["with hiragana"] += unspaced.has_hiragana(token)


def _notice_clauses(vectors: Embeddings, tally: Counter[str]) -> None:
    """Japanese that is not split would give zeros, or n-grams' guesses for whole clauses."""
    share = tally["in clauses"] / max(tally["characters"], 1)
    if tally["with hiragana"] and not tally["with rows"] and vectors.subwords is None:
        share = 1
    message = f"{share:.0%} of the text is in clauses that have no vector. {unspaced.ADVICE}"
    if share > 0.5 and vectors.tokenizer is None:
        raise InputError(message)
    if share > 0.05:
        logger.warning(message)


def _tokens(
    vectors: Embeddings, document: Document, owners_way: Any, tally: Counter[str]
) -> list[str]:
    tokenizer: Any = vectors.tokenizer
    text = as_text(document)
    if isinstance(document, list) and not (tokenizer and tokenizer.splits_words):
        # A token is taken as given, or else in the model's own spelling, such as lower case.
        rows = zip(document, map(vectors.row, document), strict=True)
        return [token if row is None else vectors.tokens[row] for token, row in rows]
    if not owners_way:
        return vectors.tokenize(text)
    head = text[: owners_way["max_characters"]]
    special = {"allow_special": True} if tokenizer.splits_words else {}
    tokens = tokenizer.tokenize(head, **special)
    kept = tokens[: owners_way["max_length"]]
    tally["cut"] += len(head) < len(text) or len(kept) < len(tokens)
    unknown = tokenizer.known_tokens.unknown if owners_way["skips_unknown"] else None
    known = [token for token in kept if token != unknown]
    tally.update(dict.fromkeys(("seen", "unknown"), len(kept) - len(known)))
    return known
