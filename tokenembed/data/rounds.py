"""Epochs as rounds: shuffled segments of the corpus, each a function of its number."""

import functools
import math
from concurrent.futures import Executor
from typing import NamedTuple

import numpy as np

from tokenembed.data.encoded import LINE_BREAK, EncodedCorpus

SEGMENT_LENGTH = 4096


class Round(NamedTuple):
    ids: np.ndarray  # Segments, each ended by a line break.
    keys: np.ndarray  # (4,) uint32, from which all the round's sampling follows.


class Rounds:
    """Every epoch reads each segment once, in `per_epoch` rounds of about `round_length` IDs."""

    def __init__(
        self,
        corpus: EncodedCorpus,
        epochs: int,
        round_length: int,
        seed: int,
        segment_length: int = SEGMENT_LENGTH,
    ) -> None:
        self._corpus, self._epochs, self._seed = corpus, epochs, seed
        self.segment_length = min(segment_length, corpus.length)
        self._segment_count = math.ceil(corpus.length / self.segment_length)
        self.per_epoch = min(math.ceil(corpus.length / round_length), self._segment_count)
        self._epoch = functools.lru_cache(2)(self._shuffled_epoch)

    def __len__(self) -> int:
        return self._epochs * self.per_epoch

    def read(self, number: int) -> Round:
        most = math.ceil(self._segment_count / self.per_epoch)
        ids = np.full((most, self.segment_length + 1), LINE_BREAK, np.int32)
        with open(self._corpus.ids_path, "rb", buffering=0) as stream:  # A map would stay resident.
            for row, segment in zip(ids, self._segments(number).tolist(), strict=False):
                stream.seek(4 * segment * self.segment_length)
                stream.readinto(row[:-1].data)
                self._corpus.hide(row[:-1], segment * self.segment_length)
        return Round(ids.ravel(), np.random.SeedSequence([self._seed, 1, number]).generate_state(4))

    def capacity(self, keep: np.ndarray, pool: Executor) -> int:
        """Room for the tokens that subsampling keeps in any round: its mean and 6 deviations."""
        chance, size = np.append(keep, 0), 64 * self.segment_length

        def of_segments(start: int) -> np.ndarray:
            chances = chance.take(self._corpus.ids_at(start, size).view(np.uint32), mode="clip")
            return np.add.reduceat(chances, np.arange(0, len(chances), self.segment_length))

        expected = np.concatenate(list(pool.map(of_segments, range(0, self._corpus.length, size))))
        most = max(expected[self._segments(number)].sum() for number in range(len(self)))
        return math.ceil(most + 6 * math.sqrt(most))

    def _segments(self, number: int) -> np.ndarray:
        epoch, part = divmod(number, self.per_epoch)
        return self._epoch(epoch)[part]

    def _shuffled_epoch(self, epoch: int) -> list[np.ndarray]:
        order = np.random.default_rng([self._seed, 0, epoch]).permutation(self._segment_count)
        return np.array_split(order, self.per_epoch)
