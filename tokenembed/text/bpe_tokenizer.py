"""Character and byte BPE behind the tokenizer interface."""

import codecs
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
import regex

from tokenembed import checks
from tokenembed.errors import UnknownTokenError
from tokenembed.parallel import map_in_threads
from tokenembed.text import bpe
from tokenembed.text.byte_symbols import BYTE_SYMBOLS, from_symbols, readable, to_symbols
from tokenembed.text.chunks import utf8
from tokenembed.text.pretokenizer import Pretokenizer
from tokenembed.text.splitters import Span, normalize_text, original_spans
from tokenembed.text.tokenizer import LINE_BREAK_TOKEN, NumberedChunk, Tokenizer, flattened
from tokenembed.text.vocabulary import Vocabulary

if TYPE_CHECKING:
    from tokenembed.text.bpe_encoding import Encoder
    from tokenembed.text.piece_table import PieceTable

MAX_BPE_TOKENS = 2_000_000  # The compiled encoder packs an ID into 21 bits.
# Plain Python is quadratic in a piece's length. It serves until it has done about as much work as
# starting the compiled encoder takes.
_PLAIN_BUDGET = 2_000_000


@dataclass
class _Work:
    spent: int = 0


@dataclass(frozen=True)
class BpeTokenizer(Tokenizer):
    """`symbols` are the tokens by ID as files spell them; `vocabulary` spells them readably."""

    symbols: tuple[str, ...] = field(repr=False)
    merges: tuple[bpe.Pair, ...] = field(repr=False)
    is_bytes: bool = True
    pretokenizer: Pretokenizer = Pretokenizer()
    special_tokens: tuple[str, ...] = ()
    unknown_token: str | None = None
    ignore_merges: bool = False  # Whether a piece that is a token skips the merges.

    @property
    def kind(self) -> str:
        return "byte_bpe" if self.is_bytes else "bpe"

    @property
    def splits_words(self) -> bool:
        return True

    @functools.cached_property
    def vocabulary(self) -> Vocabulary:  # type: ignore[override]
        return Vocabulary(tuple(map(readable, self._bytes)), unknown=self.unknown_token)

    def tokenize(self, text: str, allow_special: bool = False) -> list[str]:
        return self.vocabulary.decode(self.encode(text, allow_special))

    def encode(self, text: str, allow_special: bool = False) -> list[int]:
        """The spelling of a special token is plain text, unless `allow_special`."""
        ids: list[int] = []
        for part, is_special in self._parts(text, allow_special):
            ids += [self._ids[part]] if is_special else self._encode_texts([part])[0].tolist()
        return ids

    def offsets(self, text: str, allow_special: bool = False) -> list[Span]:
        spans, done = [], 0
        for part, is_special in self._parts(text, allow_special):
            within = [(0, len(part))] if is_special else self._ordinary_offsets(part)
            spans += [(done + start, done + end) for start, end in within]
            done += len(part)
        return spans

    def spellings(self, word: str) -> list[list[str]]:
        return [self.tokenize(" " + checks.text("word", word)), self.tokenize(word)]

    def _encode_blocks(self, blocks: Iterable[str], threads: int | None) -> Iterator[np.ndarray]:
        chunks = self.pretokenizer.rechunk(blocks, by_lines=False)
        return map_in_threads(lambda chunk: self._encode_texts([chunk])[0], chunks, threads)

    def number_lines(self, blocks: Iterable[str], threads: int | None) -> Iterator[NumberedChunk]:
        def encode_lines(chunk: str) -> NumberedChunk:
            lines = ["" if line.isspace() else line for line in chunk.split("\n")]
            ids, lengths = self._encode_texts(lines)
            return NumberedChunk(np.insert(ids, lengths.cumsum()[:-1], len(self.symbols)), [])

        yield NumberedChunk(np.empty(0, np.int32), [*self.vocabulary.tokens, LINE_BREAK_TOKEN])
        yield from map_in_threads(
            encode_lines, self.pretokenizer.rechunk(blocks, by_lines=True), threads
        )

    def _decode(self, ids: list[int]) -> str:
        return b"".join(map(self._bytes.__getitem__, ids)).decode(errors="replace")

    def _decode_each(self, ids: Iterable[int]) -> Iterator[str]:
        decoder = codecs.getincrementaldecoder("utf-8")("replace")
        for token_id in ids:
            yield decoder.decode(self._bytes[token_id])
        if unfinished := decoder.decode(b"", final=True):
            yield unfinished

    def encode_plain(self, text: str) -> list[int]:
        """The reference that the compiled path is held to."""
        return [i for piece in self.pretokenizer.split(text) for i in self._encode_piece(piece)]

    def encode_compiled(self, texts: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        """All the texts' IDs, and how many each text has."""
        from tokenembed.text.piece_table import with_keys

        pieces, text_ends = self.pretokenizer.scan(texts)
        whole_ids = np.empty(0, np.int32)
        if self.ignore_merges:
            table, id_of_number = self._whole_tokens
            whole_ids = id_of_number[table.find(with_keys(pieces))]
        ids, bounds = self._encoder.encode(pieces, whole_ids)
        if ids.max(initial=0) == len(self.symbols):
            split = (piece for text in texts for piece in self.pretokenizer.split(text))
            for character in "".join(split):
                self._units(character)  # Raises at the first that has no ID.
        return ids, np.diff(bounds[text_ends], prepend=0)

    def _encode_texts(self, texts: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        work = self._plain_work
        if work.spent < _PLAIN_BUDGET:
            work.spent += 10 * sum(map(len, texts))
        if work.spent < _PLAIN_BUDGET:
            pieces = (piece for text in texts for piece in self.pretokenizer.split(text))
            work.spent += sum(len(utf8(piece)) ** 2 for piece in pieces)
        if work.spent >= _PLAIN_BUDGET:
            return self.encode_compiled(texts)
        return flattened([self.encode_plain(text) for text in texts])

    def _parts(self, text: str, allow_special: bool) -> list[tuple[str, bool]]:
        checks.text("text", text)
        if not (checks.switch("allow_special", allow_special) and self.special_tokens):
            return [(text, False)]
        parts = regex.split(r"(\L<special>)", text, special=self.special_tokens)
        return [(part, i % 2 == 1) for i, part in enumerate(parts)]

    def _units(self, piece: str) -> list[str]:
        units = to_symbols(utf8(piece)) if self.is_bytes else piece
        if self.unknown_token is None and not all(unit in self._ids for unit in units):
            unseen = piece if self.is_bytes else next(c for c in piece if c not in self._ids)
            raise UnknownTokenError(
                f"The tokenizer has never seen {unseen!r}. "
                "Train it with --unknown_token='<unk>', or use --tokenizer=byte_bpe."
            )
        return [unit if unit in self._ids else str(self.unknown_token) for unit in units]

    def _encode_piece(self, piece: str) -> list[int]:
        whole = to_symbols(utf8(piece)) if self.is_bytes else piece
        if self.ignore_merges and whole in self._ids and whole not in self.special_tokens:
            return [self._ids[whole]]
        return [self._ids[token] for token in bpe.encode_word(self._units(piece), self._ranks)]

    def _ordinary_offsets(self, text: str) -> list[Span]:
        normalized = normalize_text(text, self.pretokenizer.steps)
        prepared = self.pretokenizer.prepare(text)
        added = len(prepared) - len(normalized)
        width: Callable[[str], int] = (lambda c: len(utf8(c))) if self.is_bytes else len
        character_of_unit = [
            max(i - added, 0)
            for start, end in self.pretokenizer.spans(prepared)
            for i in range(start, end)
            for _ in range(width(prepared[i]))
        ]
        tokens = (self.symbols[i] for i in self.encode(text))
        ends = itertools.accumulate(
            (1 if t == self.unknown_token else len(t) for t in tokens), initial=0
        )
        spans = [
            (character_of_unit[a], character_of_unit[b - 1] + 1)
            for a, b in itertools.pairwise(ends)
        ]
        return original_spans(text, self.pretokenizer.steps, spans)

    @functools.cached_property
    def _plain_work(self) -> _Work:
        return _Work()

    @functools.cached_property
    def _ids(self) -> dict[str, int]:
        return Vocabulary(self.symbols).ids

    @functools.cached_property
    def _ranks(self) -> dict[bpe.Pair, int]:
        return bpe.merge_ranks(self.merges)

    @functools.cached_property
    def _bytes(self) -> list[bytes]:
        special = {*self.special_tokens, self.unknown_token}
        return [
            from_symbols(s) if self.is_bytes and s not in special else s.encode()
            for s in self.symbols
        ]

    @functools.cached_property
    def _encoder(self) -> "Encoder":
        from tokenembed.text.bpe_encoding import Encoder  # Numba takes long to import.

        ids = self._ids
        if self.is_bytes:
            units = {byte: ids[symbol] for byte, symbol in enumerate(BYTE_SYMBOLS) if symbol in ids}
        else:
            units = {ord(symbol): i for symbol, i in ids.items() if len(symbol) == 1}
        unknown_id = len(ids) if self.unknown_token is None else ids[self.unknown_token]
        merges = [(ids[left], ids[right], ids[left + right]) for left, right in self.merges]
        return Encoder(units, unknown_id, self.is_bytes, merges, self._bytes)

    @functools.cached_property
    def _whole_tokens(self) -> tuple["PieceTable", np.ndarray]:
        from tokenembed.text.piece_table import PieceTable, with_keys
        from tokenembed.text.scanner import as_pieces

        ordinary = [i for s, i in self._ids.items() if s and s not in self.special_tokens]
        table = PieceTable()
        numbers = table.add(with_keys(as_pieces([self._bytes[i] for i in ordinary])))
        id_of_number = np.full(table.size + 1, -1, np.int32)  # The last is for "not found".
        id_of_number[numbers] = ordinary
        return table, id_of_number
