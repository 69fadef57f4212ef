"""From a corpus to a tokenizer, and with it to the encoded corpus."""

import dataclasses
import hashlib
import itertools
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from filelock import FileLock

from tokenembed.config import BPE_KINDS, SPACED_KINDS, TOKENIZER_KINDS, ReadConfig, TokenizerConfig
from tokenembed.data.corpus import Corpus, CorpusLike
from tokenembed.data.encoded import EncodedCorpus, open_encoded, save_index, write_encoded
from tokenembed.errors import InputError, UsageError, did_you_mean
from tokenembed.files import atomic_folder, json_bytes, remove_partials
from tokenembed.formats.tokenizer_files import load_tokenizer, save_tokenizer
from tokenembed.formats.tokenizer_json import to_document
from tokenembed.names import TOKENIZER
from tokenembed.reporting import counted, logger
from tokenembed.text import unspaced
from tokenembed.text.bpe_training import Trace, train_bpe_tokenizer
from tokenembed.text.pattern_tokenizer import PatternTokenizer
from tokenembed.text.phrases import JOINER, Phrase, PhraseTokenizer
from tokenembed.text.splitters import normalize_token
from tokenembed.text.sudachi import SudachiTokenizer
from tokenembed.text.tokenizer import LINE_BREAK_TOKEN, NumberedChunk, Tokenizer, number_tokens
from tokenembed.text.vocabulary import UNKNOWN_TOKEN, Vocabulary, build_vocabulary

_CACHE_VERSION = 1  # Raise it when the same text and settings would be encoded differently.


def tokenizer_kind(config: TokenizerConfig) -> str | None:
    """None if `--tokenizer` names a file."""
    name = config.tokenizer
    if config.phrases and name.lower() not in (*SPACED_KINDS, "sudachi"):
        raise UsageError("--phrases joins words. Pass --tokenizer=word, space or sudachi.")
    if name.lower() in TOKENIZER_KINDS:
        return name.lower()
    if not Path(name).expanduser().exists():
        raise UsageError(
            f"--tokenizer={name}: no such file, and the kinds are {', '.join(TOKENIZER_KINDS)}."
            + did_you_mean(name, TOKENIZER_KINDS)
        )
    return None


def ready_tokenizer(config: TokenizerConfig, pattern: str | None = None) -> Tokenizer | None:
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
        return SudachiTokenizer(config.sudachi_mode, config.sudachi_form, lowercase)
    return PatternTokenizer(kind, lowercase)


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
    kind = tokenizer_kind(config)
    if kind is None:
        raise UsageError(
            f"--tokenizer={config.tokenizer}: choose one of {', '.join(TOKENIZER_KINDS)}."
        )
    opened = Corpus(corpus, reading)
    if kind in BPE_KINDS:
        return train_bpe_tokenizer(
            opened.text(), dataclasses.replace(config, tokenizer=kind), trace
        )
    if trace or config.special_tokens:
        raise UsageError(
            "--trace and --special_tokens are for BPE. Pass --tokenizer=bpe or byte_bpe."
        )
    with tempfile.TemporaryDirectory() as scratch:
        tokenizer, encoded = _encode(opened, config, None, Path(scratch))
    encoded.vocabulary(opened.name, min_count)
    counts = dict(zip(encoded.tokens, encoded.counts.tolist(), strict=True))
    unknown = config.unknown_token or UNKNOWN_TOKEN
    vocabulary = build_vocabulary(counts, min_count, config.vocab_size, unknown)
    return tokenizer.with_vocabulary(vocabulary)


def encode_corpus(
    corpus: Corpus, config: TokenizerConfig, cache: Path, inherited: Tokenizer | None = None
) -> tuple[Tokenizer, EncodedCorpus]:
    """Encodes into a folder under `cache` that is named by all that the result depends on.

    `inherited` stands in for the one that `config` describes.
    """
    cache.mkdir(parents=True, exist_ok=True)
    digest = corpus.digest()
    if digest is None:
        tokenizer, encoded = _encode(corpus, config, inherited, Path(tempfile.mkdtemp(dir=cache)))
        _store(tokenizer, encoded)
        return tokenizer, encoded
    ready = inherited or ready_tokenizer(config)
    settings = [to_document(ready)] if ready else []
    if not ready or config.phrases:
        settings.append(TokenizerConfig(**config.values_of(TokenizerConfig)).result_values())
    name = hashlib.sha256(json_bytes([_CACHE_VERSION, digest, settings], None)).hexdigest()
    folder = cache / name[:32]
    with FileLock(folder.with_suffix(".lock")):
        if folder.exists():
            logger.info("Reusing the encoded corpus.")
            return load_tokenizer(folder), open_encoded(folder)
        remove_partials(cache, folder.name)
        with atomic_folder(folder) as partial:
            tokenizer, encoded = _encode(corpus, config, inherited, partial)
            if corpus.digest() != digest:
                raise InputError(
                    f"{corpus.name} changed while it was read. Run again once it is complete."
                )
            _store(tokenizer, encoded)
    return tokenizer, dataclasses.replace(encoded, folder=folder)


def _store(tokenizer: Tokenizer, encoded: EncodedCorpus) -> None:
    save_index(encoded)
    save_tokenizer(tokenizer, encoded.folder / TOKENIZER)


def _encode(
    corpus: Corpus, config: TokenizerConfig, inherited: Tokenizer | None, folder: Path
) -> tuple[Tokenizer, EncodedCorpus]:
    if not config.phrases:
        return _encode_tokens(corpus, config, inherited, folder)
    from tokenembed.data.collocations import find_phrases  # Numba takes long to import.

    old: tuple[Phrase, ...] = ()
    if isinstance(inherited, PhraseTokenizer):
        old, inherited = inherited.phrases, inherited.words
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        tokenizer, words = _encode_tokens(corpus, config, inherited, Path(scratch))
        phrases = find_phrases(
            words, config.phrase_threshold, config.phrase_min_count, config.threads
        )
        examples = "".join(f" {JOINER.join(phrase)}" for phrase in phrases[:5])
        logger.info(f"Found {counted(len(phrases), 'phrase')}.{examples}")
        joiner = PhraseTokenizer(tokenizer, tuple(dict.fromkeys(old + phrases)))
        return joiner, write_encoded(joiner.join_chunks(words.chunks()), folder)


def _encode_tokens(
    corpus: Corpus, config: TokenizerConfig, inherited: Tokenizer | None, folder: Path
) -> tuple[Tokenizer, EncodedCorpus]:
    takes_lists = (
        not inherited.splits_words if inherited else tokenizer_kind(config) in SPACED_KINDS
    )
    if corpus.is_split and takes_lists:
        splitter = inherited or PatternTokenizer("space", bool(config.lowercase))
        chunks = _number_token_lists(corpus.token_lists(), folds_case(splitter))
        if isinstance(splitter, PhraseTokenizer):
            chunks = splitter.join_chunks(chunks)
        return splitter, write_encoded(chunks, folder)
    tokenizer, text = inherited or ready_tokenizer(config), corpus.text()
    if tokenizer is None:
        with tempfile.TemporaryFile(
            "w+", encoding="utf-8", errors="surrogatepass", newline="", dir=folder
        ) as copy:
            settings = dataclasses.replace(config, tokenizer=config.tokenizer.lower())
            copied = (block for block in text if copy.write(block))  # BPE reads the text twice.
            tokenizer = train_bpe_tokenizer(copied, settings)
            copy.seek(0)
            text = iter(lambda: copy.read(1 << 20), "")
            return tokenizer, write_encoded(tokenizer.number_lines(text, config.threads), folder)
    chunks = tokenizer.number_lines(text, config.threads)
    if tokenizer.vocabulary is not None and not tokenizer.splits_words:
        chunks = _within(tokenizer.vocabulary, chunks)
    encoded = write_encoded(chunks, folder)
    if tokenizer.kind in SPACED_KINDS:
        share = unspaced.unspaced_share(encoded.tokens, encoded.counts)
        message = f"{corpus.name}: {share:.0%} of the text is in whole clauses. {unspaced.ADVICE}"
        if share > 0.5 and tokenizer.kind == "word":
            raise InputError(message)
        if share > 0.05:
            logger.warning(message)
    return tokenizer, encoded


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
