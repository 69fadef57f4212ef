"""Finding a word in running text."""

import unicodedata
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import regex

from tokenembed.errors import UsageError

# A letter or digit of a script that puts spaces between its words.
_SPACED = r"[[\p{L}\p{N}]--[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}ー]]"
_SENTENCE_END = regex.compile(r"[.!?]\s+(?=\P{Ll})|[。！？\n]")
_REACH = 200  # Characters that a snippet has on each side, at most.


class Occurrence(NamedTuple):
    text: str
    start: int
    end: int


def word_pattern(word: str) -> regex.Pattern:
    """Matches a word in any letter case, but not inside a longer word.

    >>> [match.span() for match in word_pattern("bank").finditer("Bank, banks, riverbank")]
    [(0, 4)]
    """
    word = word.strip()
    if not word:
        raise UsageError("The word is empty. Name one to look for.")
    forms = dict.fromkeys(unicodedata.normalize(form, word) for form in ("NFC", "NFD"))
    before = f"(?<!{_SPACED})" if regex.match(_SPACED, word[0], regex.V1) else ""
    after = f"(?!{_SPACED})" if regex.match(_SPACED, word[-1], regex.V1) else ""
    spellings = "|".join(map(regex.escape, forms))
    return regex.compile(rf"{before}(?i:{spellings}){after}(?!\p{{M}})", regex.V1)


def find_occurrences(word: str, blocks: Iterable[str]) -> Iterator[Occurrence]:
    """Each occurrence in a stream of text, inside its sentence."""
    pattern, held, searched = word_pattern(word), "", 0
    blocks = iter(blocks)
    while True:
        block = next(blocks, None)
        held += block or ""
        sure = len(held) if block is None else max(len(held) - _REACH - 4 * len(word), searched)
        for match in pattern.finditer(held, searched):
            if match.start() < sure:
                yield _in_sentence(held, *match.span())
        if block is None:
            return
        dropped = max(sure - _REACH, 0)
        held, searched = held[dropped:], sure - dropped


def _in_sentence(text: str, start: int, end: int) -> Occurrence:
    first, last = max(start - _REACH, 0), end + _REACH
    for boundary in _SENTENCE_END.finditer(text, first, last):
        if boundary.end() <= start:
            first = boundary.end()
        elif boundary.start() >= end:
            last = boundary.end()
            break
    return Occurrence(text[first:last].rstrip(), start - first, end - first)
