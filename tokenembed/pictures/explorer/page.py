"""One HTML file that holds some vectors, and all that it needs to browse them."""

import base64
import hashlib
import html
import json
import string
from importlib import resources

import numpy as np

from tokenembed.errors import UsageError
from tokenembed.pictures.projection import project
from tokenembed.vectors.basics import unit_vectors
from tokenembed.vectors.embeddings import Embeddings

DEFAULT_WORDS = 20_000
MAX_NUMBERS = 60_000_000  # Their text must fit in one of a browser's strings.
_SCRIPTS = ("vectors.js", "map.js", "page.js")


def explorer_page(vectors: Embeddings, title: str, method: str = "pca") -> bytes:
    if vectors.matrix.size > MAX_NUMBERS:
        raise UsageError(
            f"A page holds {MAX_NUMBERS:,} numbers at most. "
            f"Pass --limit={MAX_NUMBERS // vectors.d_model} or less."
        )
    points, caption = project(vectors.matrix, method)
    files = resources.files(__package__)
    script = "\n".join(files.joinpath(name).read_text("utf-8") for name in _SCRIPTS)
    data = {
        "tokens": vectors.tokens,
        "units": _packed(unit_vectors(vectors.matrix)),
        "points": _packed(points),
        "splitsWords": bool(vectors.tokenizer and vectors.tokenizer.splits_words),
    }
    page = string.Template(files.joinpath("page.html").read_text("utf-8")).substitute(
        title=html.escape(title),
        summary=f"{len(vectors):,} tokens of {vectors.d_model} numbers. {caption}.",
        style=files.joinpath("page.css").read_text("utf-8"),
        data=json.dumps(data).replace("<", "\\u003c"),  # No token can then end its element.
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    return page.encode(errors="backslashreplace")


def _packed(array: np.ndarray) -> str:
    return base64.b64encode(array.astype("<f4").tobytes()).decode()
