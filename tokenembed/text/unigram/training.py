"""From a stream of text to a Unigram tokenizer."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from tokenembed.config import TokenizerConfig
from tokenembed.text import unigram
from tokenembed.text.pretokenizer import Pretokenizer
from tokenembed.text.splitters import RUN_PATTERN, UNMARKED_PATTERN, usual_steps
from tokenembed.text.subword_training import TrainingText
from tokenembed.text.unigram.tokenizer import UnigramTokenizer
from tokenembed.text.vocabulary import UNKNOWN_TOKEN

if TYPE_CHECKING:
    from tokenembed.text.scanner import Pieces


@dataclass(frozen=True)
class _MarkedRuns(Pretokenizer):
    """Training sees letters, digits and other characters apart, so no token mixes them.

    A run that starts a word gets the marker.
    """

    def split(self, text: str) -> list[str]:
        prepared = self.prepare(text)
        spans = self.spans(prepared)
        ends = {end for _, end in spans}
        return [unigram.MARKER * (start not in ends) + prepared[start:end] for start, end in spans]

    def scan(self, texts: Sequence[str]) -> tuple["Pieces", np.ndarray]:
        """Here the marker is a space, written over the last byte before the word."""
        runs, text_ends = super().scan([" " + text for text in texts])
        starts_word = runs.starts > np.append(0, runs.ends)[:-1]
        data, starts = runs.data.copy(), runs.starts - starts_word
        data[starts[starts_word]] = ord(" ")
        data.flags.writeable = False  # As other text is, or Numba would compile again for it.
        return runs._replace(data=data, starts=starts), text_ends


def train_unigram_tokenizer(blocks: Iterable[str], config: TokenizerConfig) -> UnigramTokenizer:
    steps = usual_steps(bool(config.lowercase), config.normalization)
    unknown = config.unknown_token or UNKNOWN_TOKEN
    text = TrainingText(blocks, config, _MarkedRuns(RUN_PATTERN, steps, keeps_gaps=False), unknown)
    if text.is_small:
        counts = text.count_plain()
        characters = len(set().union(*counts))
        scores = unigram.train_unigram(counts, characters + text.room_beside(characters))
    else:
        from tokenembed.text.unigram.fitting import learn_scores  # Numba takes long to import.

        scores = learn_scores(text)
    return UnigramTokenizer(
        text.symbols(scores),
        (*[0.0] * len(text.reserved), *scores.values()),
        Pretokenizer(UNMARKED_PATTERN, steps, keeps_gaps=False),
        text.reserved,
        unknown,
    )
