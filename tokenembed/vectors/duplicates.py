"""Finding the texts that nearly repeat an earlier one."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from tokenembed import checks
from tokenembed.errors import InputError, UsageError
from tokenembed.text.documents import as_text, documents_of
from tokenembed.vectors.basics import inverse_norms
from tokenembed.vectors.embeddings import Embeddings
from tokenembed.vectors.search import nearest_earlier

MAX_TEXTS = 3_000_000  # Every pair is compared, which for so many takes hours on 2 cores.


class Duplicate(NamedTuple):
    """The text at `row` is nearest to that at `of`, among those before it. Rows count from 0."""

    row: int
    of: int
    cosine: float


def find_duplicates(
    vectors: Embeddings, texts: Iterable[str], threshold: float = 0.9, pooling: str | None = None
) -> list[Duplicate]:
    """Each text whose cosine to an earlier one reaches `threshold`. Drop those to keep the firsts.

    Equal texts always count, even with no known token. Empty ones never do.
    """
    checks.instance("vectors", vectors, Embeddings)
    if not 0 < checks.finite_array("threshold", threshold, ()) <= 1:
        raise UsageError(f"--threshold={threshold} is no cosine above 0. Use one such as 0.9.")
    first_rows: dict[str, int] = {}
    found = []
    for row, text in enumerate(map(as_text, documents_of(texts, "texts"))):
        if text.strip() and first_rows.setdefault(text, row) != row:
            found.append(Duplicate(row, first_rows[text], 1.0))
        if len(first_rows) > MAX_TEXTS:
            raise InputError(
                f"There are over {MAX_TEXTS:,} distinct texts, too many to compare in pairs. "
                "Write their vectors with embed, and use an index such as faiss."
            )
    units, rows = vectors.encode(list(first_rows), pooling), list(first_rows.values())
    units *= inverse_norms(units)[:, None]
    earlier, cosines = nearest_earlier(units, threshold)
    near = np.flatnonzero((earlier >= 0) & (cosines > 0)).tolist()
    return sorted(found + [Duplicate(rows[i], rows[earlier[i]], float(cosines[i])) for i in near])
