"""From a stream of text to a WordPiece tokenizer."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from tokenembed.config import TokenizerConfig
from tokenembed.text import wordpiece
from tokenembed.text.pretokenizer import Pretokenizer
from tokenembed.text.splitters import BERT_PATTERN, usual_steps
from tokenembed.text.subword_training import TrainingText
from tokenembed.text.wordpiece.tokenizer import WordPieceTokenizer

if TYPE_CHECKING:
    from tokenembed.text.scanner import Pieces


def train_wordpiece_tokenizer(blocks: Iterable[str], config: TokenizerConfig) -> WordPieceTokenizer:
    steps = usual_steps(bool(config.lowercase), config.normalization)
    pretokenizer = Pretokenizer(BERT_PATTERN, steps, keeps_gaps=False)
    unknown = config.unknown_token or "[UNK]"
    text = TrainingText(blocks, config, pretokenizer, unknown)
    if text.is_small:
        counts = text.count_plain()
        alphabet = wordpiece.train_wordpiece(counts, 0, text.cut_out)
        size = len(alphabet) + text.room_beside(len(alphabet))
        tokens = wordpiece.train_wordpiece(counts, size, text.cut_out)
    else:
        tokens = _learn_compiled(*text.count_compiled(), text)
    return WordPieceTokenizer(text.symbols(tokens), pretokenizer, text.reserved, unknown)


def _learn_compiled(words: "Pieces", counts: np.ndarray, text: TrainingText) -> list[str]:
    from tokenembed.text import cells  # Numba takes long to import.
    from tokenembed.text.bpe.merging import learn_merges

    characters = sorted({*cells.characters_of(words), *text.cut_out})
    continuing = cells.characters_of(words, skips_first=True)
    tokens = characters + [wordpiece.PREFIX + character for character in continuing]
    alphabet = cells.Alphabet(list(map(ord, characters)), continuing=list(map(ord, continuing)))
    for left, right in learn_merges(words, counts, alphabet, text.room_beside(len(tokens))):
        tokens.append(tokens[left] + tokens[right].removeprefix(wordpiece.PREFIX))
    return tokens
