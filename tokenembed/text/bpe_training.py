"""From a stream of text to a BPE tokenizer, with the merges that Hugging Face's trainer learns."""

import itertools
from collections import Counter
from collections.abc import Callable, Iterable

import numpy as np
import regex

from tokenembed.config import TokenizerConfig
from tokenembed.errors import InputError, UsageError
from tokenembed.parallel import map_in_threads
from tokenembed.reporting import logger
from tokenembed.text import bpe
from tokenembed.text.bpe_tokenizer import MAX_BPE_TOKENS, BpeTokenizer
from tokenembed.text.byte_symbols import BYTE_SYMBOLS, to_symbols
from tokenembed.text.chunks import peek_is_small, utf8
from tokenembed.text.pretokenizer import NAMED_PATTERNS, Pretokenizer
from tokenembed.text.splitters import usual_steps

DEFAULT_VOCAB_SIZE = 32_000
MAX_DISTINCT_BYTES = 2_500_000_000  # Places in the trainer are 32-bit.
_PLAIN_LENGTH = 1000  # Shorter text is learned in plain Python, with no wait for a compiler.
_MAX_TRACE_WORK = 30_000_000

Plan = Callable[[Iterable[str]], tuple[list[str], int]]  # To the alphabet and count of merges.
Trace = Callable[[Counter[bpe.Pair], bpe.Pair], None]


def train_bpe_tokenizer(
    blocks: Iterable[str], config: TokenizerConfig, trace: Trace | None = None
) -> BpeTokenizer:
    """`trace`, if given, is called with each round's counts and merge."""
    is_bytes = config.tokenizer == "byte_bpe"
    split = config.bpe_split or ("gpt2" if is_bytes else "space")
    # Byte BPE gives any text back unchanged, so it normalises only if asked to fold case.
    steps = usual_steps(bool(config.lowercase)) if config.lowercase or not is_bytes else ()
    pretokenizer = Pretokenizer(NAMED_PATTERNS[split], steps, keeps_gaps=split != "space")
    reserved = _reserved_tokens(config)
    vocab_size = config.vocab_size or DEFAULT_VOCAB_SIZE
    if vocab_size > MAX_BPE_TOKENS:
        raise UsageError(f"--vocab_size={vocab_size}: BPE takes at most {MAX_BPE_TOKENS:,}.")

    cut_out: set[str] = set()  # Their characters still occur, and so belong to the alphabet.

    def plan(characters: Iterable[str]) -> tuple[list[str], int]:
        alphabet = sorted(BYTE_SYMBOLS if is_bytes else set(characters).union(*cut_out))
        least = len(alphabet) + len(reserved)
        if vocab_size < least:
            raise UsageError(
                f"--vocab_size={vocab_size} is below the {len(alphabet):,} symbols of the alphabet "
                f"and {len(reserved)} special tokens. Use at least {least}."
            )
        return alphabet, vocab_size - least

    # A special token that fits in one piece is left out, or it could be learned a second time.
    learnable = [token for token in reserved if len(pretokenizer.split(token)) == 1]
    is_small, chunks = peek_is_small(pretokenizer.rechunk(blocks, by_lines=True), _PLAIN_LENGTH)
    texts = (_lines(chunk, learnable, cut_out) for chunk in chunks)
    if is_small or trace:
        alphabet, merges = _learn_plain(texts, pretokenizer, is_bytes, plan, trace)
    else:
        alphabet, merges = _learn_compiled(texts, pretokenizer, is_bytes, plan, config.threads)
    symbols = (*reserved, *alphabet, *map("".join, merges))
    if len(symbols) < vocab_size:
        logger.warning(
            f"The corpus yields only {len(symbols):,} tokens, "
            f"not the {vocab_size:,} of --vocab_size."
        )
    return BpeTokenizer(
        symbols, tuple(merges), is_bytes, pretokenizer, reserved, config.unknown_token
    )


def _reserved_tokens(config: TokenizerConfig) -> tuple[str, ...]:
    named = [config.unknown_token or "", *map(str.strip, config.special_tokens.split(","))]
    reserved = tuple(dict.fromkeys(filter(None, named)))
    for token in reserved:
        if len(token) < 2:
            raise UsageError(
                f"The special token {token!r} is one character. Use a name like '<unk>'."
            )
    return reserved


def _lines(chunk: str, left_out: list[str], found: set[str]) -> list[str]:
    """Lines with their ends, as Hugging Face reads files."""
    *lines, rest = chunk.split("\n")
    lines = [*(line + "\n" for line in lines), rest]
    if present := [token for token in left_out if token in chunk]:
        found.update(present)
        return [
            part for line in lines for part in regex.split(r"\L<tokens>", line, tokens=left_out)
        ]
    return lines


def _no_text() -> InputError:
    return InputError("The corpus has no text to learn from. Check --corpus.")


def _learn_plain(
    texts: Iterable[list[str]],
    pretokenizer: Pretokenizer,
    is_bytes: bool,
    plan: Plan,
    trace: Trace | None,
) -> tuple[list[str], list[bpe.Pair]]:
    counts = Counter(
        piece for line in itertools.chain.from_iterable(texts) for piece in pretokenizer.split(line)
    )
    if not counts:
        raise _no_text()
    words = {to_symbols(utf8(word)) if is_bytes else word: count for word, count in counts.items()}
    alphabet, merge_count = plan("".join(words))
    size = sum(map(len, words))
    if size * min(size, merge_count) > _MAX_TRACE_WORK:
        raise UsageError(
            "--trace counts every pair in every round, which is too slow for this corpus. "
            f"Use less text, or --vocab_size={len(alphabet) + _MAX_TRACE_WORK // size} at most."
        )
    merges = []
    for pair_counts, pair in itertools.islice(bpe.merge_rounds(words, alphabet), merge_count):
        merges.append(pair)
        if trace:
            trace(pair_counts, pair)
    return alphabet, merges


def _learn_compiled(
    texts: Iterable[list[str]],
    pretokenizer: Pretokenizer,
    is_bytes: bool,
    plan: Plan,
    threads: int | None,
) -> tuple[list[str], list[bpe.Pair]]:
    from tokenembed.text import bpe_merging, piece_table  # Numba takes long to import.

    def scan(lines: list[str]) -> piece_table.KeyedPieces:
        return piece_table.with_keys(pretokenizer.scan(lines)[0])

    table, counts = piece_table.PieceTable(), np.zeros(0, np.int64)
    for pieces in map_in_threads(scan, texts, threads):
        numbers = table.add(pieces)
        counts.resize(table.size, refcheck=False)
        np.add.at(counts, numbers, 1)
        if table.size and table.pieces().ends[-1] + table.size > MAX_DISTINCT_BYTES:
            raise InputError(
                f"The corpus has over {MAX_DISTINCT_BYTES / 1e9} GB of distinct words. "
                "Learn from a sample."
            )
    if not table.size:
        raise _no_text()
    words = table.pieces()
    del table
    alphabet, merge_count = plan(() if is_bytes else bpe_merging.characters_of(words))
    units = [BYTE_SYMBOLS.index(symbol) if is_bytes else ord(symbol) for symbol in alphabet]
    tokens, merges = list(alphabet), []
    learned = bpe_merging.learn_merges(words, counts, units, is_bytes, merge_count)
    for left, right in learned.tolist():
        merges.append((tokens[left], tokens[right]))
        tokens.append(tokens[left] + tokens[right])
    return alphabet, merges
