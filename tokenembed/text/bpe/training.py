"""From a stream of text to a BPE tokenizer, with the merges that Hugging Face's trainer learns."""

import itertools
from collections import Counter
from collections.abc import Callable, Iterable

from tokenembed.config import TokenizerConfig
from tokenembed.errors import UsageError
from tokenembed.text import bpe
from tokenembed.text.bpe.tokenizer import BpeTokenizer
from tokenembed.text.byte_symbols import BYTE_SYMBOLS, to_symbols
from tokenembed.text.chunks import utf8
from tokenembed.text.pretokenizer import NAMED_PATTERNS, Pretokenizer
from tokenembed.text.splitters import usual_steps
from tokenembed.text.subword_training import TrainingText

_MAX_TRACE_WORK = 30_000_000

Trace = Callable[[Counter[bpe.Pair], bpe.Pair], None]


def train_bpe_tokenizer(
    blocks: Iterable[str], config: TokenizerConfig, trace: Trace | None = None
) -> BpeTokenizer:
    """`trace`, if given, is called with each round's counts and merge."""
    is_bytes = config.tokenizer == "byte_bpe"
    split = config.bpe_split or ("gpt2" if is_bytes else "space")
    # Byte BPE gives any text back unchanged, so it normalises only if asked to.
    normalizes = config.lowercase or config.normalization or not is_bytes
    steps = usual_steps(bool(config.lowercase), config.normalization) if normalizes else ()
    pretokenizer = Pretokenizer(NAMED_PATTERNS[split], steps, keeps_gaps=split != "space")
    text = TrainingText(blocks, config, pretokenizer, config.unknown_token)
    if text.is_small or trace:
        alphabet, merges = _learn_plain(text, is_bytes, trace)
    else:
        alphabet, merges = _learn_compiled(text, is_bytes)
    symbols = text.symbols([*alphabet, *map("".join, merges)])
    return BpeTokenizer(
        symbols, tuple(merges), is_bytes, pretokenizer, text.reserved, config.unknown_token
    )


def _learn_plain(
    text: TrainingText, is_bytes: bool, trace: Trace | None
) -> tuple[list[str], list[bpe.Pair]]:
    counts = text.count_plain()
    words = {to_symbols(utf8(word)) if is_bytes else word: count for word, count in counts.items()}
    alphabet = sorted(BYTE_SYMBOLS if is_bytes else text.cut_out.union(*words))
    merge_count, size = text.room_beside(len(alphabet)), sum(map(len, words))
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


def _learn_compiled(text: TrainingText, is_bytes: bool) -> tuple[list[str], list[bpe.Pair]]:
    from tokenembed.text import cells  # Numba takes long to import.
    from tokenembed.text.bpe.merging import learn_merges

    words, counts = text.count_compiled()
    alphabet = sorted(BYTE_SYMBOLS if is_bytes else text.cut_out.union(cells.characters_of(words)))
    units = [BYTE_SYMBOLS.index(symbol) if is_bytes else ord(symbol) for symbol in alphabet]
    tokens, merges = list(alphabet), []
    merge_count = text.room_beside(len(alphabet))
    for left, right in learn_merges(words, counts, cells.Alphabet(units, is_bytes), merge_count):
        merges.append((tokens[left], tokens[right]))
        tokens.append(tokens[left] + tokens[right])
    return alphabet, merges
