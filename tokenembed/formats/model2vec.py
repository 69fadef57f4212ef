"""model2vec's folder: a table, and the Hugging Face tokenizer whose IDs are its rows."""

import dataclasses
from pathlib import Path

import numpy as np

from tokenembed.errors import InputError
from tokenembed.files import PathLike, atomic_folder, json_bytes, read_json, write_file
from tokenembed.formats.arrays import read_arrays, write_arrays
from tokenembed.formats.stored import StoredVectors, from_foreign
from tokenembed.formats.tokenizer_files import save_tokenizer
from tokenembed.formats.tokenizer_json import from_document, symbols_by_id
from tokenembed.names import TOKENIZER
from tokenembed.reporting import logger
from tokenembed.text.pattern_tokenizer import PatternTokenizer
from tokenembed.text.vocabulary import UNKNOWN_TOKEN, Vocabulary

ARRAYS = "model.safetensors"
_MODULE = {
    "idx": 0,
    "name": "0",
    "path": ".",
    "type": "sentence_transformers.models.StaticEmbedding",
}


def write_model2vec(vectors: StoredVectors, path: PathLike, overwrite: bool) -> None:
    """A token of the tokenizer that has no vector, such as the unknown one, gets a row of zeros."""
    tokenizer = vectors.tokenizer
    if tokenizer is None or not tokenizer.splits_words:
        if not isinstance(tokenizer, PatternTokenizer):
            logger.warning(
                "model2vec will split text at spaces only, so give it text that is split."
            )
            tokenizer = PatternTokenizer("space")
        known = tuple(dict.fromkeys([*vectors.tokens, UNKNOWN_TOKEN]))
        tokenizer = tokenizer.with_vocabulary(Vocabulary(known, unknown=UNKNOWN_TOKEN))
    rows = tokenizer.known_tokens.encode(vectors.tokens)
    matrix = np.zeros((len(tokenizer.known_tokens), vectors.matrix.shape[1]), np.float32)
    matrix[rows] = vectors.matrix
    config = {"model_type": "model2vec", "hidden_dim": matrix.shape[1], "normalize": False}
    with atomic_folder(path, overwrite, marker=ARRAYS) as folder:
        write_arrays(folder / ARRAYS, {"embeddings": matrix}, {"rows": rows})
        save_tokenizer(tokenizer, folder / TOKENIZER)
        write_file(folder / "config.json", json_bytes(config))
        write_file(folder / "modules.json", json_bytes([_MODULE]))


def read_model2vec(folder: Path, limit: int | None) -> StoredVectors:
    arrays, ours = read_arrays(folder / ARRAYS)
    name, document = str(folder / TOKENIZER), read_json(folder / TOKENIZER)
    try:
        # model2vec sets these for its batches; they say nothing of how words are split.
        unbatched = {"truncation": None, "padding": None}
        tokenizer = from_document(document | unbatched if isinstance(document, dict) else {}, name)
    except InputError:
        logger.info(
            f"{name} is of a kind that is not implemented here, so text is split into words."
        )
        tokenizer = None
    try:
        ids = document["model"]["vocab"]
        ids = ids if isinstance(ids, dict) else {token: i for i, (token, _) in enumerate(ids)}
        ids |= {token["content"]: token["id"] for token in document.get("added_tokens", [])}
        tokens = list(tokenizer.known_tokens.tokens if tokenizer else symbols_by_id(ids))
        matrix = arrays["embeddings" if "embeddings" in arrays else "embedding.weight"]
        if "mapping" in arrays:
            matrix = matrix[arrays["mapping"]]
        if "weights" in arrays:
            matrix = matrix * arrays["weights"][:, None]
        if ours:
            tokens, matrix = [tokens[row] for row in ours["rows"]], matrix[ours["rows"]]
        tokens, matrix = tokens[:limit], matrix[:limit]
    except (KeyError, TypeError, ValueError, IndexError) as error:
        raise InputError(
            f"{folder}: not a whole model2vec model ({error}). Fetch it again."
        ) from None
    return dataclasses.replace(from_foreign(str(folder), tokens, matrix), tokenizer=tokenizer)
