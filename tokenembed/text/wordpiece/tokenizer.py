"""WordPiece behind the tokenizer interface."""

import functools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from tokenembed import checks
from tokenembed.text import wordpiece
from tokenembed.text.piece_tokenizer import PieceTokenizer
from tokenembed.text.pretokenizer import Pretokenizer
from tokenembed.text.splitters import Span

if TYPE_CHECKING:
    from tokenembed.text.wordpiece.encoding import Encoder


@dataclass(frozen=True)
class WordPieceTokenizer(PieceTokenizer):
    symbols: tuple[str, ...] = field(repr=False)
    pretokenizer: Pretokenizer
    special_tokens: tuple[str, ...]
    unknown_token: str

    @property
    def kind(self) -> str:
        return "wordpiece"

    def spellings(self, word: str) -> list[list[str]]:
        tokens = self.tokenize(checks.text("word", word))
        return [] if self.unknown_token in tokens else [tokens]

    def _tokens(self, word: str) -> list[str]:
        return wordpiece.encode_word(word, self._ordinary_ids, self.unknown_token)

    def _encode_piece(self, piece: str) -> list[int]:
        return [self._ids[token] for token in self._tokens(piece)]

    def _normalized_offsets(self, text: str) -> list[Span]:
        prepared, spans = self.pretokenizer.prepare(text), []
        for start, end in self.pretokenizer.spans(prepared):
            for token in self._tokens(prepared[start:end])[:-1]:
                spans.append((start, start + len(token.removeprefix(wordpiece.PREFIX))))
                start = spans[-1][1]
            spans.append((start, end))
        return spans

    def _decode_each(self, ids: Iterable[int]) -> Iterator[str]:
        for position, token_id in enumerate(ids):
            token = self.symbols[token_id]
            yield wordpiece.decode_words(["", token]) if position else token

    @functools.cached_property
    def _encoder(self) -> "Encoder":
        from tokenembed.text.wordpiece.encoding import Encoder  # Numba takes long to import.

        return Encoder(self._ordinary_ids, self._ids[self.unknown_token])
