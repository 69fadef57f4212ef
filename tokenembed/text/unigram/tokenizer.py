"""Unigram behind the tokenizer interface."""

import functools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from tokenembed import checks
from tokenembed.text import unigram
from tokenembed.text.piece_tokenizer import PieceTokenizer
from tokenembed.text.pretokenizer import Pretokenizer
from tokenembed.text.splitters import Span

if TYPE_CHECKING:
    from tokenembed.text.unigram.encoding import Encoder


@dataclass(frozen=True)
class UnigramTokenizer(PieceTokenizer):
    symbols: tuple[str, ...] = field(repr=False)
    scores: tuple[float, ...] = field(repr=False)
    pretokenizer: Pretokenizer
    special_tokens: tuple[str, ...]
    unknown_token: str

    @property
    def kind(self) -> str:
        return "unigram"

    def spellings(self, word: str) -> list[list[str]]:
        """After a space, and also without one, as a Japanese word stands in its sentence."""
        words = self.pretokenizer.split(checks.text("word", word))
        ways = [self.tokenize(word)]
        if len(words) == 1:
            ways.append(self._tokens(words[0]))
        return [way for way in ways if all(token in self._ordinary_ids for token in way)]

    def _tokens(self, text: str) -> list[str]:
        return unigram.encode_word(text, self._scores, self._unknown_score)

    def _encode_piece(self, piece: str) -> list[int]:
        unknown_id = self._ids[self.unknown_token]
        return [self._ordinary_ids.get(t, unknown_id) for t in self._tokens(unigram.MARKER + piece)]

    def _normalized_offsets(self, text: str) -> list[Span]:
        prepared, spans = self.pretokenizer.prepare(text), []
        for start, end in self.pretokenizer.spans(prepared):
            done = start - 1
            for token in self._tokens(unigram.MARKER + prepared[start:end]):
                # A marker alone gets the word's first character.
                spans.append((max(done, start), max(done + len(token), start + 1)))
                done += len(token)
        return spans

    def _decode_each(self, ids: Iterable[int]) -> Iterator[str]:
        for position, token_id in enumerate(ids):
            token = self.symbols[token_id]
            yield token.replace(unigram.MARKER, " " if position else "")

    @functools.cached_property
    def _scores(self) -> dict[str, float]:
        return {token: self.scores[i] for token, i in self._ordinary_ids.items()}

    @functools.cached_property
    def _unknown_score(self) -> float:
        return min(self.scores) - unigram.UNKNOWN_PENALTY

    @functools.cached_property
    def _encoder(self) -> "Encoder":
        from tokenembed.text.unigram.encoding import Encoder  # Numba takes long to import.

        unknown_id = self._ids[self.unknown_token]
        return Encoder(self._ordinary_ids, self.scores, unknown_id, self._unknown_score)
