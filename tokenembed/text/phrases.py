"""A tokenizer that joins the collocations of another: `new york` becomes `new_york`."""

import functools
from collections.abc import Iterable, Iterator, Sequence, Set
from dataclasses import dataclass, field

import numpy as np

from tokenembed import checks
from tokenembed.text.splitters import Span
from tokenembed.text.tokenizer import NumberedChunk, Tokenizer
from tokenembed.text.vocabulary import Vocabulary

JOINER = "_"
Phrase = tuple[str, str]


def phrase_spans(tokens: Sequence[str], phrases: Set[Phrase]) -> list[Span]:
    """The slice of `tokens` that each word or phrase takes. Phrases are joined from the left.

    >>> phrase_spans(["in", "new", "york", "city"], {("new", "york"), ("york", "city")})
    [(0, 1), (1, 3), (3, 4)]
    """
    spans, start = [], 0
    while start < len(tokens):
        end = start + 1 + (tuple(tokens[start : start + 2]) in phrases)
        spans.append((start, end))
        start = end
    return spans


@dataclass(frozen=True)
class PhraseTokenizer(Tokenizer):
    words: Tokenizer
    phrases: tuple[Phrase, ...] = field(repr=False)
    vocabulary: Vocabulary | None = None

    @property
    def kind(self) -> str:
        return self.words.kind

    def tokenize(self, text: str) -> list[str]:
        lines = map(self.words.tokenize, checks.text("text", text).split("\n"))
        return [
            JOINER.join(words[start:end])
            for words in lines
            for start, end in phrase_spans(words, self._known)
        ]

    def offsets(self, text: str) -> list[Span]:
        spans, done = [], 0
        for line in checks.text("text", text).split("\n"):
            within = self.words.offsets(line)
            for start, end in phrase_spans(self.words.tokenize(line), self._known):
                spans.append((done + within[start][0], done + within[end - 1][1]))
            done += len(line) + 1
        return spans

    def number_lines(self, blocks: Iterable[str], threads: int | None) -> Iterator[NumberedChunk]:
        return self.join_chunks(self.words.number_lines(blocks, threads))

    def join_chunks(self, chunks: Iterable[NumberedChunk]) -> Iterator[NumberedChunk]:
        """`phrase_spans` on arrays. The phrases take the first numbers."""
        phrases = sorted(self._known)
        parts = {word: i for i, word in enumerate(sorted({w for p in phrases for w in p}), 1)}
        keys = np.array([parts[left] << 32 | parts[right] for left, right in phrases] + [1 << 62])
        yield NumberedChunk(np.empty(0, np.int32), list(map(JOINER.join, phrases)))

        part_of_number, held = np.empty(0, np.int64), np.empty(0, np.int32)
        for numbers, new_tokens in chunks:
            known = len(part_of_number)
            part_of_number.resize(known + len(new_tokens), refcheck=False)
            part_of_number[known:] = [parts.get(token, 0) for token in new_tokens]
            numbers = np.concatenate([held, numbers])
            in_order = part_of_number[numbers]
            pairs = in_order[:-1] << 32 | in_order[1:]
            found = np.searchsorted(keys, pairs)
            starts = _without_overlaps(np.flatnonzero(keys[found] == pairs))
            joined = numbers + len(phrases)
            joined[starts] = found[starts]
            # A last word may yet start a phrase with the next chunk's first.
            end = len(numbers) - (len(numbers) - 2 not in starts[-1:])
            held = numbers[end:]
            yield NumberedChunk(np.delete(joined[:end], starts + 1), new_tokens)
        yield NumberedChunk(held + len(phrases), [])

    @functools.cached_property
    def _known(self) -> frozenset[Phrase]:
        """A phrase without an ID is left as its two words, which may have some."""
        known = self.vocabulary
        return frozenset(p for p in self.phrases if known is None or JOINER.join(p) in known)


def _without_overlaps(starts: np.ndarray) -> np.ndarray:
    """Every other one, in each run of consecutive positions."""
    run_starts = np.maximum.accumulate(np.where(np.diff(starts, prepend=-2) > 1, starts, 0))
    return starts[(starts - run_starts) % 2 == 0]
