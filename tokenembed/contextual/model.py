"""A model with an encoder: its input table as static vectors, and its states in context."""

import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from tokenembed.contextual.packing import windows
from tokenembed.errors import InputError, UsageError, did_you_mean
from tokenembed.files import PathLike
from tokenembed.formats.encoder_shape import KEY, SPECIAL_ROWS, TABLE, UNKNOWN, EncoderShape
from tokenembed.formats.stored import StoredVectors
from tokenembed.formats.vector_files import read_vectors
from tokenembed.reporting import counted, logger
from tokenembed.text.occurrences import Occurrence, word_pattern
from tokenembed.text.splitters import split_words
from tokenembed.text.vocabulary import unknown_token_error
from tokenembed.vectors.embeddings import Embeddings

Layer = int | Sequence[float] | None
_TOKENS_AT_ONCE = 1 << 16


class ContextualEmbeddings(Embeddings):
    """An ELMo, BERT or GPT. `matrix`, `neighbors` and the like use its input table.

    A `layer` is a number (0 is the input, -1 the last) or a weight for each of those. By default
    it is the last, and for ELMo the mean of all but the input.
    """

    layer: Layer = None

    def __repr__(self) -> str:
        return (
            f"ContextualEmbeddings({self._shape.kind}, {counted(self._shape.layers, 'layer')}, "
            f"{len(self):,} tokens, d_model={self.d_model})"
        )

    def tokenize(self, text: str) -> list[str]:
        assert self.tokenizer is not None
        return self.tokenizer.tokenize(self._as_read(text))

    def embed(self, text: str, unknown: str = "keep", *, layer: Layer = None) -> np.ndarray:
        """(n, d_model): each token of `tokenize` in its context. Long text is read in windows.

        An unknown token is read as the model's rare token. Its row is kept, unless `unknown` is
        `error`, `skip` or `zero`.
        """
        if unknown not in ("keep", "error", "skip", "zero"):
            raise UsageError(f"unknown={unknown!r}: choose keep, error, skip or zero.")
        tokens = self.tokenize(text)
        is_known = self.rows_of(tokens) >= 0
        if unknown == "error" and not is_known.all():
            raise unknown_token_error(tokens[is_known.argmin()], self.tokens)
        (states,) = self.embed_batch([text], layer=layer)
        if unknown == "skip":
            return states[is_known]
        return states * is_known[:, None] if unknown == "zero" else states

    def embed_batch(self, texts: Iterable[str], *, layer: Layer = None) -> list[np.ndarray]:
        """`embed` for each text, run together."""
        return [states for states, _ in self._run(texts, layer)]

    def embed_lines(self, lines: Iterable[str], *, layer: Layer = None) -> Iterator[np.ndarray]:
        """The mean state of each text, (d_model,), or zeros if it has no token.

        A pretrained BERT's [CLS] and [SEP] count too, as they do in sentence-transformers.
        """
        for states, frame in self._run(lines, layer):
            counted_states = np.vstack([states, frame]) if self._is_pretrained else states
            yield counted_states.mean(0) if len(states) else np.zeros(self.d_model, np.float32)

    def word_vector(
        self, text: str, word: str, occurrence: int = 0, *, layer: Layer = None
    ) -> np.ndarray:
        """(d_model,): the mean state of the tokens that spell a word. 0 is its first occurrence."""
        spans = (Occurrence(text, *match.span()) for match in word_pattern(word).finditer(text))
        found = list(filter(self.can_place, spans))
        if not found:
            hint = (
                did_you_mean(word.lower(), set(split_words(text, lowercase=True)))
                or " Give it as the text spells it."
            )
            raise InputError(f"{word!r} is not in the text {text[:60]!r}.{hint}")
        if not -len(found) <= occurrence < len(found):
            raise UsageError(
                f"occurrence={occurrence}, but the text has {word!r} "
                f"{counted(len(found), 'time')}. The first is 0."
            )
        return self.occurrence_vectors([found[occurrence]], layer=layer)[0]

    def occurrence_vectors(self, found: Sequence[Occurrence], *, layer: Layer = None) -> np.ndarray:
        states = self._run((occurrence.text for occurrence in found), layer)
        return np.stack(
            [s[self._tokens_of(o)].mean(0) for (s, _), o in zip(states, found, strict=True)]
        )

    def can_place(self, occurrence: Occurrence) -> bool:
        """Whether some tokens spell it. With whole words as tokens, はし is not in はしる."""
        return bool(self._tokens_of(occurrence))

    def _tokens_of(self, occurrence: Occurrence) -> list[int]:
        assert self.tokenizer is not None
        text, start, end = occurrence
        spans = self.tokenizer.offsets(self._as_read(text))
        touched = [i for i, (first, last) in enumerate(spans) if first < end and last > start]
        if not touched or self.tokenizer.splits_words:
            return touched
        return touched if spans[touched[0]][0] >= start and spans[touched[-1]][1] <= end else []

    def _as_read(self, text: str) -> str:
        """A model trained here never saw a line's end inside a text."""
        if not isinstance(text, str):
            raise UsageError(f"Expected a text, not {type(text).__name__}. See embed_batch.")
        return text if self._is_pretrained else text.replace("\r", " ").replace("\n", " ")

    def _run(self, texts: Iterable[str], layer: Layer) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """For each text, the states of its tokens, and of the rows around its first window."""
        if isinstance(texts, str):
            raise UsageError("Expected a list of texts. For one text, call embed.")
        mix, waiting, size = self._mix(self.layer if layer is None else layer), [], 0
        unknown = windowed = 0
        for text in texts:
            rows = self.rows_of(self.tokenize(text))
            unknown, windowed = unknown + (rows < 0).sum(), windowed + (len(rows) > self._room)
            waiting.append(np.where(rows < 0, UNKNOWN, rows))
            size += len(rows) + 2
            if size >= _TOKENS_AT_ONCE:
                yield from self._run_rows(waiting, mix)
                waiting, size = [], 0
        if unknown:
            logger.info(f"Read {counted(unknown, 'unknown token')} as the model's rare token.")
        if windowed:
            logger.info(f"Read {counted(windowed, 'text')} in windows of {self._room} tokens.")
        yield from self._run_rows(waiting, mix)

    def _run_rows(
        self, texts: list[np.ndarray], mix: tuple[float, ...]
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        from tokenembed.contextual.running import run_pieces

        shape, table_rows = self._shape, len(self._weights[TABLE])
        cuts = [
            windows(len(rows), self._room, shape.kind == "gpt") * bool(len(rows)) for rows in texts
        ]
        pieces = [
            np.array([*shape.prefix, *rows[window.read], *shape.suffix]) % table_rows
            for rows, own in zip(texts, cuts, strict=True)
            for window in own
        ]
        states, empty = iter(run_pieces(self._weights, shape, pieces, mix)), self.matrix[:0]
        for own in cuts:
            parts, kept, frame = list(itertools.islice(states, len(own))), [empty], empty
            for (read, span), part in zip(own, parts, strict=True):
                first = len(shape.prefix) + span.start - read.start
                kept.append(part[first : first + len(span)])
            if parts:
                frame = np.delete(parts[0], len(shape.prefix) + np.arange(len(own[0].read)), 0)
            yield np.vstack(kept), frame

    def _mix(self, layer: Layer) -> tuple[float, ...]:
        layers = self._shape.layers
        if layer is None:
            layer = [0, *[1 / layers] * layers] if self._shape.kind == "elmo" else -1
        if isinstance(layer, int | np.integer):
            if not -layers - 1 <= layer <= layers:
                raise UsageError(f"--layer={layer}: the layers run from 0 (the input) to {layers}.")
            return tuple(np.eye(layers + 1)[int(layer)].tolist())
        if np.shape(layer) != (layers + 1,) or not np.any(layer):
            raise UsageError(f"layer={layer}: give a number, or {layers + 1} weights, not all 0.")
        return tuple(np.array(layer, float).tolist())

    @property
    def _is_pretrained(self) -> bool:
        return "pretrained" in self.info

    @property
    def _room(self) -> int:
        return self._shape.context_length - len(self._shape.prefix) - len(self._shape.suffix)

    @functools.cached_property
    def _shape(self) -> EncoderShape:
        try:
            shape = EncoderShape(**self.info[KEY])
        except TypeError as error:
            raise InputError(f"The model's encoder is damaged ({error}). Restore it.") from None
        return shape._replace(prefix=tuple(shape.prefix), suffix=tuple(shape.suffix))

    @functools.cached_property
    def _weights(self) -> dict[str, Any]:
        from tokenembed.contextual.running import to_device

        specials = self.other_arrays.get(SPECIAL_ROWS, self.matrix[:0])
        table = np.vstack([self.matrix * np.float32(self._shape.table_scale), specials])
        layers = {name.removeprefix(f"{KEY}/"): a for name, a in self.other_arrays.items()}
        return to_device(layers | {TABLE: table})


def as_embeddings(stored: StoredVectors) -> Embeddings:
    kind = ContextualEmbeddings if KEY in stored.info else Embeddings
    return kind(**{name: getattr(stored, name) for name in StoredVectors.__dataclass_fields__})


def load(path: PathLike, limit: int | None = None, encoding: str = "utf-8-sig") -> Embeddings:
    """Opens a model folder, a vector file, a pretrained model's folder, or `hf:OWNER/MODEL`.

    With `limit`, it keeps only the first rows, as static vectors.
    """
    return as_embeddings(read_vectors(path, limit, encoding))
