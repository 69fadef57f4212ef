"""Japanese words, by SudachiPy."""

import functools
import importlib.metadata
import threading
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import regex

from tokenembed.parallel import map_in_threads
from tokenembed.text import chunks
from tokenembed.text.splitters import Span, normalize_text, original_spans, usual_steps
from tokenembed.text.tokenizer import LINE_BREAK_TOKEN, NumberedChunk, Tokenizer, number_tokens
from tokenembed.text.vocabulary import Vocabulary

_MAX_BYTES = 49_149  # Sudachi's limit. It has another, of 65,535, on the text that it normalises.
_MAX_NORMALIZED_BYTES = 65_535
_BREAKS = (r"[。！？!?]", r"[\s、，,.．]")
_per_thread = threading.local()


def dictionary_version() -> str:
    return importlib.metadata.version("sudachidict-core")


@functools.cache
def _dictionary() -> Any:
    import sudachipy

    return sudachipy.Dictionary(dict="core")


def _analyzer(mode: str, form: str) -> Any:
    """Sudachi releases the GIL while it works, but an analyzer serves one thread."""
    analyzers = vars(_per_thread)
    if mode + form not in analyzers:
        fields = set() if form == "surface" else {f"{form}_form"}
        analyzers[mode + form] = _dictionary().tokenizer(mode, fields)
    return analyzers[mode + form]


def _within_limit(line: str) -> Iterator[str]:
    """A long line in parts, cut at a sentence's end in its middle half."""
    is_short = len(line) <= _MAX_NORMALIZED_BYTES // 33  # The most that NFKC makes of a character.
    if is_short or (
        len(chunks.utf8(line)) <= _MAX_BYTES
        and len(normalize_text(line, ["Lowercase", "NFKC"]).encode()) <= _MAX_NORMALIZED_BYTES
    ):
        yield line
        return
    quarter = len(line) // 4
    breaks = (regex.search(pattern, line, pos=quarter, endpos=3 * quarter) for pattern in _BREAKS)
    found = next(filter(None, breaks), None)
    cut = found.end() if found else 2 * quarter
    yield from _within_limit(line[:cut])
    yield from _within_limit(line[cut:])


@dataclass(frozen=True)
class SudachiTokenizer(Tokenizer):
    """Punctuation is kept as tokens, and whitespace is dropped.

    >>> SudachiTokenizer().tokenize("猫は魚が好き")
    ['猫', 'は', '魚', 'が', '好き']
    """

    mode: str = "C"
    form: str = "surface"
    lowercase: bool = False
    vocabulary: Vocabulary | None = None
    dictionary: str = field(default_factory=dictionary_version)

    @property
    def kind(self) -> str:
        return "sudachi"

    def tokenize(self, text: str) -> list[str]:
        return [token for token in self._lines_of_tokens(text) if token != LINE_BREAK_TOKEN]

    def offsets(self, text: str) -> list[Span]:
        steps, spans, done = usual_steps(self.lowercase), [], 0
        for line in normalize_text(text, steps).split("\n"):
            for part in _within_limit(line):
                spans += [
                    (done + word.begin(), done + word.end())
                    for word in _analyzer(self.mode, self.form).tokenize(part)
                    if word.surface().strip()
                ]
                done += len(part)
            done += 1
        return original_spans(text, steps, spans)

    def number_lines(self, blocks: Iterable[str], threads: int | None) -> Iterator[NumberedChunk]:
        _dictionary()  # Once, before the threads race to load it.
        cuts = [chunks.LINE_START, *(f"(?<={pattern})" for pattern in _BREAKS), r"\P{M}"]
        return number_tokens(
            map_in_threads(self._lines_of_tokens, chunks.rechunk(blocks, cuts), threads)
        )

    def _lines_of_tokens(self, text: str) -> list[str]:
        from sudachipy import Morpheme

        chunks.utf8(text)
        analyze = _analyzer(self.mode, self.form).tokenize
        tokens: list[str] = []
        for line in normalize_text(text, usual_steps(self.lowercase)).split("\n"):
            for part in _within_limit(line):
                if self.form == "surface":
                    tokens += filter(str.strip, map(Morpheme.surface, analyze(part)))
                else:
                    form_of = getattr(Morpheme, f"{self.form}_form")
                    tokens += (form_of(word) for word in analyze(part) if word.surface().strip())
            tokens.append(LINE_BREAK_TOKEN)
        return tokens[:-1]
