"""How well predicted labels match true ones."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from tokenembed.analysis import statistics

_CONFUSED_PAIRS = 10


def score_labels(
    predicted: Sequence[Sequence[str]], true: Sequence[Sequence[str]]
) -> dict[str, Any]:
    """Each text has one predicted label or more, the best first. Accuracy asks if that is true."""
    numbers = {
        x: i for i, x in enumerate(dict.fromkeys(x for own in [*true, *predicted] for x in own))
    }

    def matrix(labels: Sequence[Sequence[str]]) -> sparse.csr_array:
        places = [(numbers[label], text) for text, own in enumerate(labels) for label in own]
        return sparse.csr_array(
            (np.ones(len(places)), tuple(zip(*places, strict=True))), (len(numbers), len(true))
        )

    said, wanted = matrix(predicted), matrix(true)
    twice_right, all_named = 2 * said * wanted, said + wanted

    def micro(copies: np.ndarray) -> float:
        return float((twice_right @ copies).sum() / (all_named @ copies).sum())

    def macro(copies: np.ndarray) -> float:
        right, named = twice_right @ copies, all_named @ copies
        return float((right[named > 0] / named[named > 0]).mean())

    rows = list(zip(predicted, true, strict=True))
    estimates = {
        "accuracy": statistics.accuracy(np.array([said[0] in own for said, own in rows])),
        "micro_f1": statistics.with_interval(statistics.resampled(len(rows), micro)),
        "macro_f1": statistics.with_interval(statistics.resampled(len(rows), macro)),
    }
    confused = Counter((x, said[0]) for said, own in rows if said[0] not in own for x in own)
    return {
        "scored": len(rows),
        **{name: estimate._asdict() for name, estimate in estimates.items()},
        "most_confused": [
            {"true": label, "predicted": other, "count": count}
            for (label, other), count in confused.most_common(_CONFUSED_PAIRS)
        ],
    }
