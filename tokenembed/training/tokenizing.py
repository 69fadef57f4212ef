"""From a corpus to a tokenizer, and with it to the encoded corpus."""

import dataclasses
import hashlib
import itertools
import math
import os
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from numbers import Real
from pathlib import Path

import numpy as np
from filelock import FileLock

from tokenembed import checks
from tokenembed.config import BPE_KINDS, SPACED_KINDS, TOKENIZER_KINDS, ReadConfig, TokenizerConfig
from tokenembed.data.corpus import Corpus, CorpusLike, Passage, joined
from tokenembed.data.encoded import EncodedCorpus, open_encoded, save_index, write_encoded
from tokenembed.errors import InputError, UsageError, did_you_mean
from tokenembed.files import json_bytes
from tokenembed.formats.tokenizer_files import (
    load_tokenizer,
    read_tokenizer,
    save_tokenizer,
    warn_if_outdated,
)
from tokenembed.formats.tokenizer_json import to_document
from tokenembed.names import TOKENIZER
from tokenembed.reporting import counted, logger
from tokenembed.text import unspaced
from tokenembed.text.bpe_training import Trace, train_bpe_tokenizer
from tokenembed.text.pattern_tokenizer import PatternTokenizer
from tokenembed.text.phrases import JOINER, Phrase, PhraseTokenizer
from tokenembed.text.splitters import RULES, normalize_token
from tokenembed.text.sudachi import SudachiTokenizer, dictionary_version
from tokenembed.text.tokenizer import LINE_BREAK_TOKEN, NumberedChunk, Tokenizer, number_tokens
from tokenembed.text.vocabulary import UNKNOWN_TOKEN, Vocabulary, build_vocabulary
from tokenembed.writing import atomic_folder, remove, remove_partials

_CACHE_VERSION = 2  # Raise it when the same text and settings would be encoded differently.


def tokenizer_kind(config: TokenizerConfig) -> str | None:
    """None if `--tokenizer` names a file."""
    name = config.tokenizer
    if config.phrases and name.lower() not in (*SPACED_KINDS, "sudachi"):
        raise UsageError("--phrases joins words. Pass --tokenizer=word, space or sudachi.")
    if name.lower() in TOKENIZER_KINDS:
        return name.lower()
    if not name or not os.path.exists(os.path.expanduser(name)):
        raise UsageError(
            f"--tokenizer={name}: no such file, and the kinds are {', '.join(TOKENIZER_KINDS)}."
            + did_you_mean(name, TOKENIZER_KINDS)
        )
    return None


def ready_tokenizer(
    config: TokenizerConfig, pattern: str | None = None, rules: int = RULES
) -> Tokenizer | None:
    """The tokenizer, or None for BPE that has yet to learn its merges."""
    kind = tokenizer_kind(config)
    if kind is None:
        if config.lowercase is not None:
            raise UsageError("A tokenizer file decides about letter case itself. Drop --lowercase.")
        return load_tokenizer(config.tokenizer, pattern)
    if kind in BPE_KINDS:
        return None
    lowercase = kind == "word" if config.lowercase is None else config.lowercase
    if kind == "sudachi":
        sudachi = SudachiTokenizer(config.sudachi_mode, config.sudachi_form, lowercase, rules=rules)
        warn_if_outdated(sudachi, "The run")
        return sudachi
    return PatternTokenizer(kind, lowercase, rules=rules)


def with_tokens(tokenizer: Tokenizer, tokens: Sequence[str]) -> Tokenizer:
    """A tokenizer whose IDs are a model's rows."""
    unknown = tokenizer.vocabulary.unknown if tokenizer.vocabulary else None
    vocabulary = Vocabulary(tuple(tokens), unknown=unknown if unknown in tokens else None)
    return tokenizer.with_vocabulary(vocabulary)


def folds_case(tokenizer: Tokenizer) -> bool:
    return tokenizer.tokenize("A") == tokenizer.tokenize("a")


def train_tokenizer(
    corpus: CorpusLike,
    config: TokenizerConfig = TokenizerConfig(),
    reading: ReadConfig = ReadConfig(),
    min_count: int = 1,
    trace: Trace | None = None,
) -> Tokenizer:
    """Learns BPE's merges, or another kind's vocabulary with an unknown token at ID 0."""
    checks.instance("config", config, TokenizerConfig)
    checks.instance("reading", reading, ReadConfig)
    if not isinstance(min_count, Real) or math.isnan(min_count):
        raise checks.wrong("min_count", min_count, "a number")
    if trace is not None:
        checks.function("trace", trace)
    kind = tokenizer_kind(config)
    if kind is None:
        raise UsageError(
            f"--tokenizer={config.tokenizer}: choose one of {', '.join(TOKENIZER_KINDS)}."
        )
    opened = Corpus(corpus, reading)
    if kind in BPE_KINDS:
        return train_bpe_tokenizer(
            _as_text(opened.passages(), kind), dataclasses.replace(config, tokenizer=kind), trace
        )
    if trace or config.special_tokens:
        raise UsageError(
            "--trace and --special_tokens are for BPE. Pass --tokenizer=bpe or byte_bpe."
        )
    with tempfile.TemporaryDirectory() as scratch:
        tokenizer, encoded = _encode(opened, config, None, RULES, Path(scratch))
    encoded.vocabulary(opened.name, min_count)
    counts = dict(zip(encoded.tokens, encoded.counts.tolist(), strict=True))
    unknown = config.unknown_token or UNKNOWN_TOKEN
    vocabulary = build_vocabulary(counts, min_count, config.vocab_size, unknown)
    return tokenizer.with_vocabulary(vocabulary)


def encode_corpus(
    corpus: Corpus,
    config: TokenizerConfig,
    cache: Path,
    inherited: Tokenizer | None = None,
    rules: int = RULES,
) -> tuple[Tokenizer, EncodedCorpus]:
    """Encodes into a folder under `cache` that is named by all that the result depends on.

    `inherited` stands in for the tokenizer that `config` describes.
    """
    cache.mkdir(parents=True, exist_ok=True)
    if inherited is None and tokenizer_kind(config) is None:
        inherited = ready_tokenizer(config)
    digest = corpus.digest()
    if digest is None:
        folder = Path(tempfile.mkdtemp(dir=cache))
        return _store(*_encode(corpus, config, inherited, rules, folder), rules)
    settings = TokenizerConfig(**config.values_of(TokenizerConfig)).result_values()
    if inherited or tokenizer_kind(config) not in BPE_KINDS:
        del settings["vocab_size"]  # It only shortens the vocabulary, after encoding.
    if tokenizer_kind(config) == "sudachi":
        settings["dictionary"] = dictionary_version()
    key = [_CACHE_VERSION, rules, digest, settings, inherited and to_document(inherited)]
    folder = cache / hashlib.sha256(json_bytes(key, None)).hexdigest()[:32]
    with FileLock(folder.with_suffix(".lock")):
        if folder.exists():
            try:
                encoded = open_encoded(folder)
                logger.info("Reusing the encoded corpus.")
                return read_tokenizer(folder), encoded
            except InputError:
                logger.warning(f"The encoded corpus in {folder} is damaged, so it is rebuilt.")
                remove(folder)
        remove_partials(cache, folder.name)
        with atomic_folder(folder) as partial:
            tokenizer, encoded = _store(*_encode(corpus, config, inherited, rules, partial), rules)
            if corpus.digest() != digest:
                raise InputError(
                    f"{corpus.name} changed while it was read. Run again once it is complete."
                )
    return tokenizer, dataclasses.replace(encoded, folder=folder)


def _store(
    tokenizer: Tokenizer, encoded: EncodedCorpus, rules: int
) -> tuple[Tokenizer, EncodedCorpus]:
    encoded = dataclasses.replace(encoded, rules=rules)
    save_tokenizer(tokenizer, encoded.folder / TOKENIZER)
    save_index(encoded)
    return tokenizer, encoded


def _encode(
    corpus: Corpus, config: TokenizerConfig, inherited: Tokenizer | None, rules: int, folder: Path
) -> tuple[Tokenizer, EncodedCorpus]:
    if not config.phrases:
        return _encode_tokens(corpus, config, inherited, rules, folder)
    from tokenembed.data.collocations import find_phrases  # Numba takes long to import.

    old: tuple[Phrase, ...] = ()
    if isinstance(inherited, PhraseTokenizer):
        old, inherited = inherited.phrases, inherited.words
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        tokenizer, words = _encode_tokens(corpus, config, inherited, rules, Path(scratch))
        phrases = find_phrases(
            words, config.phrase_threshold, config.phrase_min_count, config.threads
        )
        examples = "".join(f" {JOINER.join(phrase)}" for phrase in phrases[:5])
        logger.info(f"Found {counted(len(phrases), 'phrase')}.{examples}")
        joiner = PhraseTokenizer(tokenizer, tuple(dict.fromkeys(old + phrases)))
        return joiner, write_encoded(joiner.join_chunks(words.chunks()), folder)


def _encode_tokens(
    corpus: Corpus, config: TokenizerConfig, inherited: Tokenizer | None, rules: int, folder: Path
) -> tuple[Tokenizer, EncodedCorpus]:
    kind = inherited.kind if inherited else tokenizer_kind(config)
    # A tokenizer that brings its own IDs splits for itself.
    takes_lists = inherited.vocabulary is None if inherited else kind in SPACED_KINDS
    starts_split, passages = _peek_is_split(corpus.passages())
    if rules == 1:  # Only an iterable that began with a token list was taken as it was.
        takes_lists = takes_lists and starts_split and not corpus.sources
    if starts_split and takes_lists and not inherited:
        inherited = PatternTokenizer("space", bool(config.lowercase))
    tokenizer = inherited or ready_tokenizer(config, rules=rules)
    if tokenizer is None:
        with tempfile.TemporaryFile(
            "w+", encoding="utf-8", errors="surrogatepass", newline="", dir=folder
        ) as copy:
            settings = dataclasses.replace(config, tokenizer=config.tokenizer.lower())
            # BPE reads the text twice.
            copied = (block for block in _as_text(passages, kind) if copy.write(block))
            tokenizer = train_bpe_tokenizer(copied, settings)
            copy.seek(0)
            text = iter(lambda: copy.read(1 << 20), "")
            return tokenizer, write_encoded(tokenizer.number_lines(text, config.threads), folder)
    if takes_lists:
        lowercase = folds_case(inherited) if inherited else bool(config.lowercase)
        chunks = _number_passages(passages, tokenizer, lowercase, config.threads)
    else:
        chunks = tokenizer.number_lines(_as_text(passages, tokenizer.kind), config.threads)
    if tokenizer.vocabulary is not None and not tokenizer.splits_words:
        chunks = _within(tokenizer.vocabulary, chunks)
    encoded = write_encoded(chunks, folder)
    if starts_split and takes_lists:
        _warn_of_batches(encoded)
    elif tokenizer.kind in SPACED_KINDS:
        share = unspaced.unspaced_share(encoded.tokens, encoded.counts)
        message = f"{corpus.name}: {share:.0%} of the text is in whole clauses. {unspaced.ADVICE}"
        if share > 0.5 and tokenizer.kind == "word":
            raise InputError(message)
        if share > 0.05:
            logger.warning(message)
    return tokenizer, encoded


def _peek_is_split(passages: Iterator[Passage]) -> tuple[bool, Iterator[Passage]]:
    """Whether the first passage that has anything in it is a token list; and the passages."""
    head = []
    for passage in passages:
        head.append(passage)
        if isinstance(passage, list) or passage.strip():
            break
    return bool(head) and isinstance(head[-1], list), itertools.chain(head, passages)


def _as_text(passages: Iterable[Passage], kind: str | None) -> Iterator[str]:
    lists = 0
    for passage in passages:
        lists += isinstance(passage, list)
        yield joined(passage)
    if lists:
        logger.warning(
            f"Joined each of {counted(lists, 'list')} with spaces into one text, for the {kind} "
            "tokenizer to split. If they are batches of texts, give the texts one by one."
        )


def _number_passages(
    passages: Iterable[Passage], tokenizer: Tokenizer, lowercase: bool, threads: int | None
) -> Iterator[NumberedChunk]:
    """The tokenizer splits the texts, and token lists are taken as they are."""
    known, kinds = 0, set()
    for is_split, run in itertools.groupby(passages, lambda passage: isinstance(passage, list)):
        if is_split:
            chunks = _number_token_lists(run, lowercase)
            if isinstance(tokenizer, PhraseTokenizer):
                chunks = tokenizer.join_chunks(chunks)
        else:
            chunks = tokenizer.number_lines(run, threads)  # type: ignore[arg-type]
        first = known
        for own_numbers, new_tokens in chunks:
            known += len(new_tokens)
            yield NumberedChunk(own_numbers + first if first else own_numbers, new_tokens)
        if known > first + 1:  # More than line breaks.
            kinds.add(is_split)
    if len(kinds) > 1:
        logger.warning(
            "The corpus has both texts and token lists. The lists were taken as they are, and the "
            f"texts were split by the {tokenizer.kind} tokenizer."
        )


def _warn_of_batches(encoded: EncodedCorpus) -> None:
    is_sentence = np.array([token.count(" ") > 1 for token in encoded.tokens], bool)
    if 2 * encoded.counts[is_sentence].sum() > encoded.counts.sum():
        logger.warning(
            "Each list was taken as one document's tokens, but most hold several words. "
            "If they are batches of texts, give the texts one by one."
        )


def _within(vocabulary: Vocabulary, chunks: Iterable[NumberedChunk]) -> Iterator[NumberedChunk]:
    for numbers, new_tokens in chunks:
        known = [
            t if t in vocabulary or t == LINE_BREAK_TOKEN else vocabulary.unknown or ""
            for t in new_tokens
        ]
        yield NumberedChunk(numbers, known)


def _number_token_lists(
    documents: Iterator[Iterable[str]], lowercase: bool
) -> Iterator[NumberedChunk]:
    tokens = itertools.chain.from_iterable((*document, LINE_BREAK_TOKEN) for document in documents)
    batches = iter(lambda: list(itertools.islice(tokens, 1 << 18)), [])
    for numbers, new_tokens in number_tokens(batches):
        yield NumberedChunk(numbers, [normalize_token(token, lowercase) for token in new_tokens])
