"""Opening any kind of model."""

from tokenembed.contextual.model import ContextualEmbeddings
from tokenembed.files import PathLike
from tokenembed.formats.encoder_shape import KEY
from tokenembed.formats.stored import StoredVectors
from tokenembed.formats.vector_files import read_vectors
from tokenembed.vectors.embeddings import Embeddings, from_stored


def as_embeddings(stored: StoredVectors) -> Embeddings:
    return from_stored(ContextualEmbeddings if KEY in stored.info else Embeddings, stored)


def load(path: PathLike, limit: int | None = None, encoding: str = "utf-8-sig") -> Embeddings:
    """Opens a model folder, a vector file, a pretrained model's folder, or `hf:OWNER/MODEL`.

    It runs no stored code, also for a model of your own.

    Args:
        limit: Keep only this many of the first rows, as static vectors.
        encoding: Of the tokens in a vector file.
    """
    return as_embeddings(read_vectors(path, limit, encoding))
