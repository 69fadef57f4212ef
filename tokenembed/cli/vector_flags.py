"""The flags of the commands that open vectors."""

import math
from dataclasses import dataclass

from tokenembed.cli.flags import JsonFlag, required
from tokenembed.config import EncodingConfig
from tokenembed.contextual.model import ContextualEmbeddings
from tokenembed.errors import UsageError
from tokenembed.loading import load
from tokenembed.options import Options, option
from tokenembed.vectors.embeddings import Embeddings


@dataclass(frozen=True, kw_only=True)
class VectorFlags(JsonFlag, EncodingConfig):
    vectors: str | None = option(None, "A model folder, a vector file, or hf:OWNER/MODEL.")
    limit: int | None = option(
        None, "Read only this many rows of the vectors.", within=(1, math.inf)
    )

    def open_vectors(self, encoding: str | None = None) -> Embeddings:
        path = required(self.vectors, "vectors", "a model folder or a vector file")
        return load(path, self.limit, encoding or self.encoding)


@dataclass(frozen=True, kw_only=True)
class VectorsEncodingFlag(Options):
    """For commands that read text too, to which --encoding then applies."""

    vectors_encoding: str = option("utf-8-sig", "Encoding of the tokens in a vector file.")


@dataclass(frozen=True, kw_only=True)
class LayerFlag(Options):
    layer: int | None = option(
        None, "An encoder's layer: 0 is its input. By default the last, and for ELMo a mix."
    )

    def select_layer(self, vectors: Embeddings, wanted: str) -> ContextualEmbeddings:
        if getattr(self, "limit", None):
            raise UsageError(f"{wanted} needs the whole model. Drop --limit.")
        if not isinstance(vectors, ContextualEmbeddings):
            raise UsageError(
                f"{wanted} needs a contextual model, but these vectors are static. Train with "
                "--model=elmo, bert or gpt, or pass --vectors=hf:google-bert/bert-base-uncased."
            )
        vectors.layer = self.layer
        return vectors


@dataclass(frozen=True, kw_only=True)
class RankingFlags(VectorFlags):
    top_k: int = option(10, "How many answers to list.", within=(1, math.inf))
