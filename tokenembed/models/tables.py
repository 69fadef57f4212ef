"""How a table of static vectors starts, and how it is centred at the end."""

import math

import numpy as np

USUAL_NORM = 3  # About the length of a trained row.
MIN_ROWS_TO_CENTER = 100  # The mean of fewer rows is largely their own meaning.


def usual_init_scale(d_model: int) -> float:
    """Under it, a row starts with the same length whatever its width."""
    return float(f"{0.5 / math.sqrt(d_model):.3g}")


def mean_row(table: np.ndarray) -> np.ndarray:
    return table.mean(0, dtype=np.float64).astype(np.float32)


def typical_norm(rows: np.ndarray) -> float:
    return math.sqrt(np.einsum("nd,nd->", rows, rows, dtype=np.float64) / max(len(rows), 1))
