"""The tokenizer that a configuration names."""

import os
from collections.abc import Sequence

from tokenembed.config import BPE_KINDS, SPACED_KINDS, TOKENIZER_KINDS, TokenizerConfig
from tokenembed.errors import UsageError, did_you_mean
from tokenembed.formats.tokenizer_files import (
    load_tokenizer,
    warn_if_outdated,
)
from tokenembed.labelled import given
from tokenembed.text.pattern_tokenizer import PatternTokenizer
from tokenembed.text.splitters import RULES
from tokenembed.text.sudachi import SudachiTokenizer
from tokenembed.text.tokenizer import Tokenizer
from tokenembed.text.vocabulary import Vocabulary


def tokenizer_kind(config: TokenizerConfig) -> str | None:
    """None if `--tokenizer` names a file, or is a tokenizer itself."""
    name = config.tokenizer
    if config.phrases and name.lower() not in (*SPACED_KINDS, "sudachi"):
        raise UsageError("--phrases joins words. Pass --tokenizer=word, space or sudachi.")
    if name.lower() in TOKENIZER_KINDS:
        return name.lower()
    if given(name):
        return None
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
        return given(config.tokenizer) or load_tokenizer(config.tokenizer, pattern)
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
