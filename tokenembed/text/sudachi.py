"""Japanese words, by SudachiPy."""

import functools
import importlib.metadata
import itertools
import threading
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import regex

from tokenembed import checks
from tokenembed.parallel import map_in_threads
from tokenembed.text import chunks
from tokenembed.text.splitters import RULES, Span, normalize_text, original_spans, usual_steps
from tokenembed.text.tokenizer import LINE_BREAK_TOKEN, NumberedChunk, Tokenizer, number_tokens
from tokenembed.text.vocabulary import Vocabulary

_MAX_BYTES = 49_149  # Sudachi's limit. It has another, of 65,535, on the text that it normalises.
_MAX_NORMALIZED_BYTES = 65_535
_BREAKS = (r"[。！？!?]", r"[\s、，,.．]")
_BATCH_CHARACTERS = 30_000  # A tenth of a second's work, which is how long Ctrl-C waits.
_per_thread = threading.local()


def dictionary_version() -> str:
    return importlib.metadata.version("sudachidict-core")


@functools.cache
def _dictionary() -> Any:
    import sudachipy

    return sudachipy.Dictionary(dict="core")


def _analyzer(mode: str, form: str, rules: int) -> Any:
    """Sudachi releases the GIL while it works, but an analyzer serves one thread."""
    analyzers, key = vars(_per_thread), f"{mode} {form} {rules}"
    if key not in analyzers:
        fields = set() if form == "surface" else {f"{form}_form"}
        if rules > 1:  # Sudachi joins digits and katakana by these, so it needs them in every form.
            fields |= {"pos", "normalized_form"}
        analyzers[key] = _dictionary().tokenizer(mode, fields)
    return analyzers[key]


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
    rules: int = RULES

    @property
    def kind(self) -> str:
        return "sudachi"

    def tokenize(self, text: str) -> list[str]:
        tokens = self._tokens(self._parts(checks.text("text", text)))
        return [token for token in tokens if token != LINE_BREAK_TOKEN]

    def offsets(self, text: str) -> list[Span]:
        chunks.utf8(checks.text("text", text))
        steps, spans, done = usual_steps(self.lowercase), [], 0
        for line in normalize_text(text, steps).split("\n"):
            for part in _within_limit(line):
                spans += [
                    (done + word.begin(), done + word.end())
                    for word in _analyzer(self.mode, self.form, self.rules).tokenize(part)
                    if word.surface().strip()
                ]
                done += len(part)
            done += 1
        return original_spans(text, steps, spans)

    def number_lines(self, blocks: Iterable[str], threads: int | None) -> Iterator[NumberedChunk]:
        _dictionary()  # Once, before the threads race to load it.
        cuts = [chunks.LINE_START, *(f"(?<={pattern})" for pattern in _BREAKS), r"\P{M}"]
        parts = itertools.chain.from_iterable(map(self._parts, chunks.rechunk(blocks, cuts)))
        return number_tokens(map_in_threads(self._tokens, _batches(parts), threads))

    def _parts(self, text: str) -> Iterator[str]:
        """Texts that Sudachi takes at once, with LINE_BREAK_TOKEN between those of two lines."""
        chunks.utf8(text)
        for number, line in enumerate(
            normalize_text(text, usual_steps(self.lowercase)).split("\n")
        ):
            if number:
                yield LINE_BREAK_TOKEN
            yield from _within_limit(line)

    def _tokens(self, parts: Iterable[str]) -> list[str]:
        from sudachipy import Morpheme

        analyze = _analyzer(self.mode, self.form, self.rules).tokenize
        tokens: list[str] = []
        for part in parts:
            if part == LINE_BREAK_TOKEN:
                tokens.append(part)
            elif self.form == "surface":
                tokens += filter(str.strip, map(Morpheme.surface, analyze(part)))
            else:
                form_of = getattr(Morpheme, f"{self.form}_form")
                tokens += (form_of(word) for word in analyze(part) if word.surface().strip())
        return tokens


def _batches(parts: Iterable[str]) -> Iterator[list[str]]:
    batch, length = [], 0
    for part in parts:
        batch.append(part)
        if (length := length + len(part)) >= _BATCH_CHARACTERS:
            yield batch
            batch, length = [], 0
    yield batch
