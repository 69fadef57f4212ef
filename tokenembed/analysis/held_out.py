"""Scoring by held-out context prediction, for a corpus that no benchmark covers."""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tokenembed.data.encoded import LINE_BREAK, EncodedCorpus
from tokenembed.errors import InputError

NAME = "held_out"
_DISTANCES = (1, 2)
_MAX_PAIRS = 50_000
_MIN_PAIRS = 20
_DECOYS = 10


class ContextTask(NamedTuple):
    """Corpus IDs. It depends on the corpus and its holdout alone, never on a trial's window."""

    centers: np.ndarray  # (n,)
    contexts: np.ndarray  # (n,)
    decoys: np.ndarray  # (10, n): other pairs' contexts, so that frequency alone scores nothing.


def context_task(corpus: EncodedCorpus) -> ContextTask:
    generator = np.random.default_rng(0)
    share = _MAX_PAIRS / (len(_DISTANCES) * corpus.holdout * corpus.length)
    found = []
    for ids in corpus.id_arrays(held_out=True):
        for distance in _DISTANCES:
            spans = sliding_window_view(np.append(ids, [LINE_BREAK] * 2), distance + 1)
            pairs = spans[(spans != LINE_BREAK).all(1)][:, [0, -1]]
            found.append(pairs[generator.random(len(pairs)) < share])
    centers, contexts = generator.permuted(np.concatenate(found), axis=1).T
    if len(centers) < _MIN_PAIRS:
        raise InputError(
            f"--holdout={corpus.holdout} leaves only {len(centers)} pairs to score. Raise it, "
            "or add text."
        )
    decoys = np.stack([generator.permutation(contexts) for _ in range(_DECOYS)])
    return ContextTask(centers, contexts, decoys)


def score_context_task(
    task: ContextTask, matrix: np.ndarray, context: np.ndarray
) -> tuple[float, float]:
    """How often the true context outscores a decoy, and the share of comparisons that had vectors.

    Ties, and comparisons with a token outside the vocabulary, count as the 0.5 of a guess.
    """
    centers = matrix.take(task.centers, axis=0, mode="clip")

    def scores(ids: np.ndarray) -> np.ndarray:
        return np.einsum("nd,nd->n", centers, context.take(ids, axis=0, mode="clip"))

    signs = np.sign(scores(task.contexts) - np.stack([scores(decoys) for decoys in task.decoys]))
    is_known = np.maximum(np.maximum(task.centers, task.contexts), task.decoys) < len(matrix)
    return float(0.5 + (signs * is_known).mean(dtype=np.float64) / 2), float(is_known.mean())
