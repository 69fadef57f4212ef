"""What a stored classifier holds beside its table."""

from typing import NamedTuple

import numpy as np

KEY = "classifier"  # In the model's info.
LABEL_ROWS = "label_rows"  # (labels, d_model + 1), each with its bias last.
RUN_KEYS, RUN_ROWS = "word_ngram_keys", "word_ngram_rows"


class About(NamedTuple):
    labels: list[str]
    has_several_labels: bool  # Then each label has its own probability.
    word_ngrams: int
    fasttext_loss: str | None = None  # Set if fastText trained it: softmax, ova, ns or hs.
    label_counts: list[int] | None = None  # From which fastText builds its tree of labels.


def chances(scores: np.ndarray, has_several_labels: bool) -> np.ndarray:
    if has_several_labels:
        return 1 / (1 + np.exp(-scores.clip(-80, 80)))
    powers = np.exp(np.maximum(scores - scores.max(1, keepdims=True), -60))  # Tiny floats are slow.
    return powers / powers.sum(1, keepdims=True)
