"""What a model folder or a vector file holds."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tokenembed.config import MAX_D_MODEL
from tokenembed.data.encoded import MAX_TOKEN_LENGTH
from tokenembed.errors import InputError, UsageError
from tokenembed.formats.subwords import Subwords
from tokenembed.reporting import counted, logger
from tokenembed.text.tokenizer import Tokenizer

MAX_ROWS = 100_000_000
MAX_MATRIX_BYTES = 256 << 30


@dataclass(eq=False, repr=False)
class StoredVectors:
    tokens: list[str]
    matrix: np.ndarray  # (V, d_model), float32
    tokenizer: Tokenizer | None = None
    counts: np.ndarray | None = None  # (V,): occurrences in the corpus.
    other_arrays: dict[str, np.ndarray] = field(default_factory=dict)  # Such as `context`.
    info: dict[str, Any] = field(default_factory=dict)  # How the vectors were made.
    metrics: list[dict[str, Any]] = field(default_factory=list)
    subwords: Subwords | None = None

    def __post_init__(self) -> None:
        self.matrix = np.asarray(self.matrix, np.float32)
        if self.matrix.ndim != 2 or len(self.matrix) != len(self.tokens):
            raise UsageError(
                f"{len(self.tokens):,} tokens for rows of {self.matrix.shape}. Give each a row."
            )


def require_shape(name: str, rows: int, d_model: int) -> None:
    if not (
        rows <= MAX_ROWS and 0 < d_model <= MAX_D_MODEL and 4 * rows * d_model <= MAX_MATRIX_BYTES
    ):
        raise InputError(
            f"{name}: it claims {rows:,} rows of {d_model:,} numbers, "
            f"but the limits are {MAX_ROWS:,} "
            f"rows, 1 to {MAX_D_MODEL:,} numbers and {MAX_MATRIX_BYTES >> 30} GiB. "
            "Check its header."
        )


def from_foreign(name: str, tokens: list[str], matrix: np.ndarray) -> StoredVectors:
    """Checks another program's vectors. Of a repeated token, the first row is kept."""
    if not tokens:
        raise InputError(f"{name}: it holds no vectors. Check the path.")
    if matrix.ndim != 2 or len(matrix) != len(tokens):
        raise InputError(
            f"{name}: {len(tokens):,} tokens for an array of {matrix.shape}. Export it again."
        )
    require_shape(name, *matrix.shape)
    if max(map(len, tokens)) > MAX_TOKEN_LENGTH:
        raise InputError(
            f"{name}: a token has over {MAX_TOKEN_LENGTH:,} characters. Remove its row."
        )
    with np.errstate(over="ignore", invalid="ignore"):
        matrix = matrix.astype(np.float32, copy=False)
        is_finite = np.isfinite(matrix.sum(1, dtype=np.float64))
    if not is_finite.all():
        row = int(is_finite.argmin())
        raise InputError(
            f"{name}, row {row + 1} ({tokens[row]!r}): NaN or infinity. Remove the row."
        )
    first_rows = dict(zip(reversed(tokens), range(len(tokens) - 1, -1, -1), strict=True))
    if repeats := len(tokens) - len(first_rows):
        logger.warning(f"{name}: dropped {counted(repeats, 'row')} whose token came before.")
        kept = sorted(first_rows.values())
        tokens, matrix = [tokens[row] for row in kept], matrix[kept]
    return StoredVectors(tokens, matrix)
