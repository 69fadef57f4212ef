"""How a table of static vectors starts, and how it is centred at the end."""

import math

import numpy as np

from tokenembed.config import TrainConfig

USUAL_NORM = 3  # About the length of a trained row.
_MIN_ROWS_TO_CENTER = 100  # The mean of fewer rows is largely their own meaning.


def random_table(rows: int, config: TrainConfig, stream: int) -> np.ndarray:
    table = np.random.default_rng([config.seed, stream]).random((rows, config.d_model), np.float32)
    table -= 0.5
    table /= math.sqrt(config.d_model)
    return table


def shared_mean(table: np.ndarray) -> np.ndarray:
    return table.mean(0, dtype=np.float64).astype(np.float32) * (len(table) >= _MIN_ROWS_TO_CENTER)


def typical_norm(rows: np.ndarray) -> float:
    return math.sqrt(np.einsum("nd,nd->", rows, rows, dtype=np.float64) / max(len(rows), 1))
