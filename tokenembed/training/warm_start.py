"""Going on from existing vectors.

Only the corpus's tokens are trained, in a table of their own. They are merged back at the end, so
a large source costs no training time, and its other rows keep their bits.
"""

import dataclasses
import functools
import hashlib
import math
from dataclasses import dataclass

import numpy as np

from tokenembed.config import ENCODERS, TrainConfig
from tokenembed.data.decoding import read_lines
from tokenembed.data.encoded import LINE_BREAK, EncodedCorpus
from tokenembed.data.sampling import keep_probabilities
from tokenembed.errors import InputError, UsageError
from tokenembed.files import json_bytes
from tokenembed.formats.encoder_shape import KEY, SPECIAL_ROWS
from tokenembed.formats.stored import ROW_ARRAYS
from tokenembed.reporting import counted, logger
from tokenembed.text.pattern_tokenizer import PatternTokenizer
from tokenembed.text.tokenizer import Tokenizer
from tokenembed.training.tables import typical_norm
from tokenembed.training.tokenizing import folds_case, with_tokens
from tokenembed.vectors.basics import cosine, top_indices, unit_vectors
from tokenembed.vectors.embeddings import Embeddings, exact_rows

_REPORTED_WORDS = 20
_CASED_SHARE = 0.02  # Of a file's tokens. With more capitals than this, the corpus keeps its own.
# Measured by taking words out of a Wikipedia model, and learning them again from fairy tales.
_OLD_RATE, _NEW_RATE, _GUESS_LENGTH = 0.1, 0.4, 0.5
_ANCHOR_OCCURRENCES = 100
_GUESS_WINDOW, _GUESS_SUBSAMPLE = 5, 1e-4


def following(config: TrainConfig, source: Embeddings) -> TrainConfig:
    """The source sets the sizes that its arrays have. A flag that disagrees is refused."""
    sizes = {"d_model": source.d_model}
    if source.subwords and config.model == "fasttext":
        min_n, max_n, buckets = source.subwords.scheme
        sizes |= {"min_ngram": max(min_n, 1), "max_ngram": max_n, "buckets": buckets}
    elif source.subwords:
        logger.warning(f"The n-grams of {config.init_from} are dropped. See --model=fasttext.")
    if has_layers(source, config.model):
        sizes |= {name: source.info[KEY][name] for name in ("layers", "heads", "context_length")}
    elif KEY in source.info:
        logger.warning(f"Of {config.init_from}, only the input table goes on, not the layers.")
    for name, size in sizes.items():
        if (given := getattr(config, name)) not in (size, getattr(TrainConfig(), name)):
            raise UsageError(f"--{name}={given}, but {config.init_from} has {size}. Drop --{name}.")
    config = dataclasses.replace(config, **sizes)  # type: ignore[arg-type]
    return config.with_defaults(old_rate=1.0 if config.model in ENCODERS else _OLD_RATE)


def has_layers(source: Embeddings, model: str) -> bool:
    """Whether it is an encoder of this kind that was trained here."""
    return SPECIAL_ROWS in source.other_arrays and source.info[KEY]["kind"] == model


def inherited_tokenizer(
    config: TrainConfig, source: Embeddings | None, rules: int
) -> Tokenizer | None:
    """The source's, open to new words, unless --tokenizer names another kind or a file."""
    if source is None:
        return None
    kind, tokenizer = config.tokenizer.lower(), source.tokenizer
    if tokenizer is None:
        capitals = sum(token != token.lower() for token in source.tokens)
        is_cased = capitals > _CASED_SHARE * len(source)
        keeps_case = is_cased and kind == "word" and config.lowercase is None
        return PatternTokenizer("word", lowercase=False, rules=rules) if keeps_case else None
    if kind not in ("word", tokenizer.kind):
        return None
    if config.lowercase not in (None, folds_case(tokenizer)) or (
        config.phrases and tokenizer.splits_words
    ):
        raise UsageError(
            f"{config.init_from} brings its tokenizer. Drop --lowercase and --phrases."
        )
    logger.info(f"Splitting text as {config.init_from} does, with its {tokenizer.kind} tokenizer.")
    return tokenizer.with_vocabulary(None)


@dataclass(frozen=True)
class WarmStart:
    """The source as the corpus sees it. Each array has an entry for each of the corpus's tokens."""

    source: Embeddings
    rows: np.ndarray  # In the source, or -1 for a new token.
    vectors: np.ndarray  # Where each starts: zeros if nothing is known of it or its neighbours.
    pace: np.ndarray  # Its share of the learning rate: 0 if it is frozen.

    @property
    def model(self) -> str | None:
        return self.source.info.get("config", {}).get("model")

    @functools.cached_property
    def fingerprint(self) -> str:
        digest = hashlib.sha256(json_bytes(self.source.tokens, None))
        for array in (self.vectors, self.pace, self.aligned("context")):
            digest.update(array.tobytes())
        return digest.hexdigest()

    def aligned(self, name: str) -> np.ndarray:
        """The rows of one of the source's other tables: zeros where it has none."""
        table = self.source.other_arrays.get(name)
        if table is None:
            return np.zeros_like(self.vectors)
        return np.where(self.rows[:, None] < 0, np.float32(0), table[self.rows])

    @property
    def is_seeded(self) -> np.ndarray:
        return np.asarray(self.vectors.any(1))

    def fill(self, table: np.ndarray, values: np.ndarray) -> None:
        table[self.is_seeded] = values[self.is_seeded]

    def scale_to(self, norm: float) -> float:
        """The power of two, so that it costs no bits, that brings the vectors near a length."""
        return 2.0 ** round(math.log2(norm / typical_norm(self.vectors[self.is_seeded])))


def warm_start(
    source: Embeddings, corpus: EncodedCorpus, vocab_size: int, config: TrainConfig
) -> WarmStart:
    tokens, counts = corpus.tokens[:vocab_size], corpus.counts[:vocab_size]
    ids = exact_rows(source)
    rows = np.array([ids.get(token, -1) for token in tokens])
    vectors = source.matrix[rows]
    new = np.flatnonzero(rows < 0)
    vectors[new] = source.subwords.compose([tokens[i] for i in new]) if source.subwords else 0
    twins = rows.copy()
    if source.tokenizer is None:  # `paris` starts where a cased file has `Paris`.
        for i in new:
            if (row := source.row(tokens[i])) is not None:
                vectors[i], twins[i] = source.matrix[row], row
    if not vectors.any() or (source.tokenizer and len(new) == len(rows)):
        raise InputError(
            f"{config.init_from} has none of the corpus's tokens. "
            "Check its language and --tokenizer."
        )
    _guess_from_neighbors(vectors, corpus)
    assert config.old_rate is not None
    # A frequent token gets more steps, so each is shorter: else it would lose its old meaning.
    anchor = 1 + (1 - config.old_rate) * counts * config.epochs / _ANCHOR_OCCURRENCES
    old_pace = np.where(_frozen_rows(source, config)[twins], 0, config.old_rate / anchor)
    pace = np.where(twins < 0, max(_NEW_RATE, config.old_rate), old_pace).astype(np.float32)
    logger.info(
        f"Of the corpus's tokens, {config.init_from} has {len(rows) - len(new):,}, "
        f"of which {(pace == 0).sum():,} are frozen. {len(new):,} are new."
    )
    return WarmStart(source, rows, vectors, pace)


def _guess_from_neighbors(vectors: np.ndarray, corpus: EncodedCorpus) -> None:
    """Points each row of zeros toward the known tokens near it, the rarer ones most."""
    from scipy import sparse  # It takes long to import.

    size, is_known = len(vectors), np.asarray(vectors.any(1))
    weights = keep_probabilities(corpus.counts[:size], _GUESS_SUBSAMPLE) * is_known
    terms, sums = (vectors * weights[:, None]).astype(np.float32), np.zeros_like(vectors)
    for block in corpus.blocks():
        lines, ids = (block == LINE_BREAK).cumsum(), np.where(block < size, block, LINE_BREAK)
        centers = np.flatnonzero((ids >= 0) & ~is_known[ids])[:, None]
        offsets = np.delete(np.arange(-_GUESS_WINDOW, _GUESS_WINDOW + 1), _GUESS_WINDOW)
        near = np.clip(centers + offsets, 0, len(ids) - 1)
        shares = ((lines[near] == lines[centers]) & (ids[near] >= 0)) / abs(offsets)
        pairs = np.broadcast_to(ids[centers], near.shape).ravel(), ids[near].clip(0).ravel()
        sums += sparse.csr_array((shares.ravel(), pairs), (size, size), np.float32) @ terms
    length = _GUESS_LENGTH * typical_norm(vectors[is_known])
    vectors[~is_known] = length * unit_vectors(sums[~is_known])


def _frozen_rows(source: Embeddings, config: TrainConfig) -> np.ndarray:
    is_frozen = np.full(len(source), (config.freeze or "").lower() == "all")
    if not config.freeze or is_frozen.all():
        return is_frozen
    words = [line.strip() for line in read_lines(config.freeze, config.encoding) if line.strip()]
    rows = {word: source.row(word) for word in words}
    unknown = [word for word, row in rows.items() if row is None]
    if len(unknown) == len(rows):
        raise InputError(
            f"{config.freeze}: none of its lines is a token of {config.init_from}. "
            "List one word on each line."
        )
    if unknown:
        logger.warning(
            f"{config.freeze}: skipped {counted(len(unknown), 'line')} that "
            f"{config.init_from} has no token for: {unknown[:10]}"
        )
    is_frozen[[row for row in rows.values() if row is not None]] = True
    return is_frozen


def merged(warm: WarmStart, trained: Embeddings, model: str) -> Embeddings:
    """The source's tokens under their old IDs, then the new ones."""
    source, is_new = warm.source, warm.rows < 0
    places = np.where(is_new, len(source) + is_new.cumsum() - 1, warm.rows)
    tokens = source.tokens + [trained.tokens[i] for i in np.flatnonzero(is_new)]

    def grown(old: np.ndarray | None, rows: np.ndarray, is_written: np.ndarray) -> np.ndarray:
        table = np.zeros((len(tokens), *rows.shape[1:]), rows.dtype)
        if old is not None:
            table[: len(source)] = old
        table[places[is_written]] = rows[is_written]
        return table

    everyone = np.ones(len(places), bool)
    arrays = dict(trained.other_arrays)
    for name in arrays.keys() & ROW_ARRAYS:
        old = source.other_arrays.get(name) if same_tables(warm, model) else None
        arrays[name] = grown(old, arrays[name], everyone)
    assert trained.counts is not None and trained.tokenizer is not None
    counts = None
    if source.counts is not None:
        counts = grown(None, trained.counts, everyone)
        counts[: len(source)] += source.counts
    matrix = grown(source.matrix, trained.matrix, (warm.pace > 0) | is_new)
    tokenizer = with_tokens(trained.tokenizer, tokens)
    return Embeddings(tokens, matrix, tokenizer, counts, arrays, subwords=trained.subwords)


def source_digest(config: TrainConfig, source: Embeddings) -> str:
    """Changes whenever the source's vectors or the frozen rows do."""
    digest = hashlib.sha256(json_bytes(source.tokens, None))
    for array in (source.matrix, _frozen_rows(source, config)):
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()


def same_tables(warm: WarmStart, model: str) -> bool:
    """Whether the source's context table means what this model's does."""
    both = {warm.model or "fasttext", model}  # Of other programs' files, only fastText's have one.
    return both <= {"skipgram", "fasttext"} or both == {"cbow"}


def changes(warm: WarmStart, adapted: Embeddings) -> dict[str, object]:
    """How many tokens were added, and the old ones whose direction changed most."""
    rows = warm.rows[(warm.rows >= 0) & (warm.pace > 0) & warm.is_seeded]
    cosines = cosine(warm.source.matrix[rows], adapted.matrix[rows])
    most = top_indices(-cosines, _REPORTED_WORDS)
    moved = {adapted.tokens[rows[i]]: round(float(cosines[i]), 4) for i in most}
    return {"new_tokens": len(adapted) - len(warm.source), "moved_most": moved}
