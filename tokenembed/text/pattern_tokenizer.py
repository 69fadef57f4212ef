"""The word, space and character tokenizers."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import regex

from tokenembed.parallel import map_in_threads
from tokenembed.text import splitters
from tokenembed.text.chunks import CHUNK_LENGTH, peek_is_small, rechunk, utf8
from tokenembed.text.tokenizer import NumberedChunk, Tokenizer, number_tokens, with_line_breaks
from tokenembed.text.vocabulary import Vocabulary

PATTERNS = {
    "word": splitters.WORD_PATTERN,
    "space": splitters.SPACE_PATTERN,
    "char": splitters.CHARACTER_PATTERN,
}
_SPLITTERS = {
    "word": splitters.split_words,
    "space": splitters.split_spaces,
    "char": splitters.split_characters,
}
_CUTS = {"word": r"[^\p{L}\p{M}\p{N}]", "space": r"\s", "char": r"[^\p{M}\u1160-\u11ff]"}


@dataclass(frozen=True)
class PatternTokenizer(Tokenizer):
    """
    >>> PatternTokenizer("word", lowercase=True).tokenize("Cats like fish.")
    ['cats', 'like', 'fish']
    """

    unit: str = "word"
    lowercase: bool = False
    vocabulary: Vocabulary | None = None

    @property
    def kind(self) -> str:
        return self.unit

    def tokenize(self, text: str) -> list[str]:
        return _SPLITTERS[self.unit](text, self.lowercase)

    def offsets(self, text: str) -> list[splitters.Span]:
        normalized = splitters.normalize_text(text, self._steps_before_splitting)
        spans = [match.span() for match in regex.finditer(PATTERNS[self.unit], normalized)]
        return splitters.original_spans(text, self._steps_before_splitting, spans)

    def number_lines(self, blocks: Iterable[str], threads: int | None) -> Iterator[NumberedChunk]:
        is_small, chunks = peek_is_small(rechunk(blocks, [_CUTS[self.unit]]), CHUNK_LENGTH)
        if is_small:
            lines = (map(self.tokenize, chunk.split("\n")) for chunk in chunks)
            return number_tokens(map(with_line_breaks, lines))
        return self.scan_chunks(chunks, threads)

    def scan_chunks(self, chunks: Iterable[str], threads: int | None) -> Iterator[NumberedChunk]:
        """The compiled path. It normalises each distinct word once, rather than the whole text."""
        from tokenembed.text import piece_table, scanner  # Numba takes long to import.

        def scan(chunk: str) -> piece_table.KeyedPieces:
            text = utf8(splitters.normalize_text(chunk, self._steps_before_splitting))
            pieces = scanner.scan(*scanner.padded([text]), PATTERNS[self.unit], line_breaks=True)
            return piece_table.with_keys(pieces)

        table = piece_table.PieceTable()
        for pieces in map_in_threads(scan, chunks, threads):
            known = table.size
            numbers = table.add(pieces)
            new_tokens = table.strings(known)
            if self.unit != "char":
                new_tokens = [splitters.normalize_token(t, self.lowercase) for t in new_tokens]
            yield NumberedChunk(numbers, new_tokens)

    @property
    def _steps_before_splitting(self) -> tuple[str, ...]:
        return splitters.usual_steps(self.lowercase) if self.unit == "char" else ()
