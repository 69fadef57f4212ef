"""The vectors that a run goes on from, lined up with the corpus's tokens."""

import functools
import hashlib
import math
from dataclasses import dataclass

import numpy as np

from tokenembed.files import json_bytes
from tokenembed.models.tables import typical_norm
from tokenembed.vectors.embeddings import Embeddings


@dataclass(frozen=True)
class WarmStart:
    """Each array has an entry for each of the corpus's tokens."""

    source: Embeddings
    rows: np.ndarray  # In the source, or -1 for a new token.
    vectors: np.ndarray  # Where each starts: zeros if nothing is known of it or its neighbours.
    rate_factor: np.ndarray  # Its share of the learning rate: 0 if it is frozen.

    @property
    def model_name(self) -> str | None:
        """Of the model that trained the source, if that was here."""
        info = self.source.info
        return info.get("model", {}).get("name") or info.get("config", {}).get("model")

    @functools.cached_property
    def fingerprint(self) -> str:
        digest = hashlib.sha256(json_bytes(self.source.tokens, None))
        for array in (self.vectors, self.rate_factor, self.aligned("context")):
            digest.update(array.tobytes())
        return digest.hexdigest()

    def aligned(self, name: str) -> np.ndarray:
        """The rows of one of the source's other tables: zeros where it has none."""
        table = self.source.other_arrays.get(name)
        if table is None:
            return np.zeros_like(self.vectors)
        return np.where(self.rows[:, None] < 0, np.float32(0), table[self.rows])

    @property
    def is_seeded(self) -> np.ndarray:
        return np.asarray(self.vectors.any(1))

    def fill(self, table: np.ndarray, values: np.ndarray) -> None:
        """Copies `values` into the rows of which something is known."""
        table[self.is_seeded] = values[self.is_seeded]

    def scale_to(self, norm: float) -> float:
        """The power of two, so that it costs no bits, that brings the vectors near a length."""
        return 2.0 ** round(math.log2(norm / typical_norm(self.vectors[self.is_seeded])))
