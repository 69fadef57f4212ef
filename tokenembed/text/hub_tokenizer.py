"""A pretrained BERT's tokenizer, run by Hugging Face's library."""

import functools
import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tokenembed.errors import import_extra
from tokenembed.parallel import map_in_threads
from tokenembed.text.chunks import rechunk, utf8
from tokenembed.text.splitters import Span
from tokenembed.text.tokenizer import NumberedChunk, Tokenizer, number_tokens, with_line_breaks
from tokenembed.text.vocabulary import Vocabulary, checked_ids


@dataclass(frozen=True)
class HubTokenizer(Tokenizer):
    """It never cuts or pads, and the spelling of a special token is plain text."""

    document: dict[str, Any] = field(repr=False)

    @property
    def kind(self) -> str:
        return self.document["model"].get("type", "WordPiece").lower()

    @property
    def splits_words(self) -> bool:
        return True

    @functools.cached_property
    def vocabulary(self) -> Vocabulary:  # type: ignore[override]
        tokens = map(self._library.id_to_token, range(self._library.get_vocab_size()))
        return Vocabulary(tuple(tokens), unknown=self.document["model"].get("unk_token"))

    def spellings(self, word: str) -> list[list[str]]:
        tokens = self.tokenize(word)
        return [] if self.vocabulary.unknown in tokens else [tokens]

    def frame(self) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """The IDs that the model expects before a text, and after it."""
        framed = self._library.encode("a")
        inner = [i for i, is_special in enumerate(framed.special_tokens_mask) if not is_special]
        return tuple(framed.ids[: inner[0]]), tuple(framed.ids[inner[-1] + 1 :])

    def tokenize(self, text: str) -> list[str]:
        return self.vocabulary.decode(self.encode(text))

    def encode(self, text: str) -> list[int]:
        return self._encoding(text).ids

    def offsets(self, text: str) -> list[Span]:
        return self._encoding(text).offsets

    def decode(self, ids: ArrayLike) -> str:
        in_range = checked_ids(ids, len(self.vocabulary))
        return self._library.decode(np.ravel(in_range).tolist(), skip_special_tokens=False)

    def decode_stream(self, ids: Iterable[int]) -> Iterator[str]:
        stream = import_extra("tokenizers.decoders", "hub").DecodeStream(skip_special_tokens=False)
        for token_id in ids:
            yield stream.step(self._library, int(checked_ids(token_id, len(self.vocabulary)))) or ""

    def number_lines(self, blocks: Iterable[str], threads: int | None) -> Iterator[NumberedChunk]:
        def split(chunk: str) -> list[str]:
            return with_line_breaks(map(self.tokenize, chunk.split("\n")))

        return number_tokens(map_in_threads(split, rechunk(blocks, [r"\s", r"\P{M}"]), threads))

    def _encoding(self, text: str) -> Any:
        utf8(text)  # Refuses what is not text.
        return self._library.encode(text, add_special_tokens=False)

    @functools.cached_property
    def _library(self) -> Any:
        whole = self.document | {"truncation": None, "padding": None}
        library = import_extra("tokenizers", "hub").Tokenizer.from_str(json.dumps(whole))
        library.encode_special_tokens = True
        return library
