"""Another tool's tokenizer, run by Hugging Face's library."""

import functools
import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from tokenembed import checks
from tokenembed.errors import InputError, import_extra
from tokenembed.parallel import map_in_threads
from tokenembed.reporting import brief
from tokenembed.text.chunks import rechunk, utf8
from tokenembed.text.splitters import Span
from tokenembed.text.tokenizer import NumberedChunk, Tokenizer, number_tokens, with_line_breaks
from tokenembed.text.vocabulary import Vocabulary


@dataclass(frozen=True)
class HubTokenizer(Tokenizer):
    """It never cuts or pads. A special token's spelling is plain text, unless `allow_special`."""

    document: dict[str, Any] = field(repr=False)

    @property
    def kind(self) -> str:
        return self.document["model"].get("type", "WordPiece").lower()

    @property
    def splits_words(self) -> bool:
        return True

    @functools.cached_property
    def vocabulary(self) -> Vocabulary:  # type: ignore[override]
        model = self.document["model"]
        listed = model["vocab"]  # A Unigram lists its tokens with their scores.
        by_id = (
            {i: token for token, i in listed.items()}
            if isinstance(listed, dict)
            else {i: token for i, (token, _) in enumerate(listed)}
        )
        by_id |= {
            added["id"]: added["content"] for added in self.document.get("added_tokens") or []
        }
        tokens = tuple(by_id.get(i, f"<|unused {i}|>") for i in range(max(by_id) + 1))
        unknown = model.get("unk_token", by_id.get(model.get("unk_id")))
        return Vocabulary(tokens, unknown=unknown if unknown in tokens else None)

    def spellings(self, word: str) -> list[list[str]]:
        tokens = self.tokenize(checks.text("word", word))
        return [] if self.vocabulary.unknown in tokens else [tokens]

    def frame(self) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """The IDs that the model expects before a text, and after it."""
        framed = self._library.encode("a")
        inner = [i for i, is_special in enumerate(framed.special_tokens_mask) if not is_special]
        return tuple(framed.ids[: inner[0]]), tuple(framed.ids[inner[-1] + 1 :])

    def tokenize(self, text: str, allow_special: bool = False) -> list[str]:
        return self.vocabulary.decode(self.encode(text, allow_special))

    def encode(self, text: str, allow_special: bool = False) -> list[int]:
        return self._encoding(text, allow_special).ids

    def offsets(self, text: str, allow_special: bool = False) -> list[Span]:
        return self._encoding(text, allow_special).offsets

    def _decode(self, ids: list[int]) -> str:
        return self._library.decode(ids, skip_special_tokens=False)

    def _decode_each(self, ids: Iterable[int]) -> Iterator[str]:
        stream = import_extra("tokenizers.decoders", "hub").DecodeStream(skip_special_tokens=False)
        for token_id in ids:
            yield stream.step(self._library, token_id) or ""

    def number_lines(self, blocks: Iterable[str], threads: int | None) -> Iterator[NumberedChunk]:
        def split(chunk: str) -> list[str]:
            return with_line_breaks(map(self.tokenize, chunk.split("\n")))

        return number_tokens(map_in_threads(split, rechunk(blocks, [r"\s", r"\P{M}"]), threads))

    def _encoding(self, text: str, allow_special: bool) -> Any:
        utf8(checks.text("text", text))  # Refuses a lone surrogate.
        reads_special = checks.switch("allow_special", allow_special)
        library = self._library_with_special if reads_special else self._library
        try:
            return library.encode(text, add_special_tokens=False)
        except Exception as error:  # The library raises nothing more specific.
            raise InputError(
                f"The {self.kind} tokenizer fails on {brief(text)} ({error}). Remove that text."
            ) from None

    @functools.cached_property
    def _library(self) -> Any:
        library = self._load()
        library.encode_special_tokens = True
        return library

    @functools.cached_property
    def _library_with_special(self) -> Any:
        return self._load()

    def _load(self) -> Any:
        library = import_extra("tokenizers", "hub")
        whole = self.document | {"truncation": None, "padding": None}
        try:
            return library.Tokenizer.from_str(json.dumps(whole))
        except Exception as error:
            raise InputError(
                f"The model's {self.kind} tokenizer is not whole ({error}). Fetch it again."
            ) from None
