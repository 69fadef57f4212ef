"""The model folder: safetensors and JSON, readable with NumPy alone."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from tokenembed.data.decoding import read_lines
from tokenembed.errors import InputError
from tokenembed.files import (
    PathLike,
    atomic_folder,
    json_bytes,
    json_lines_bytes,
    read_json,
    require_existing,
    require_version,
    write_file,
)
from tokenembed.formats.arrays import read_arrays, write_arrays
from tokenembed.formats.stored import StoredVectors
from tokenembed.formats.subwords import Subwords
from tokenembed.formats.tokenizer_files import load_tokenizer, save_tokenizer
from tokenembed.names import METRICS, MODEL, TOKENIZER, VECTORS
from tokenembed.text.ngrams import NgramScheme

VERSION = 2  # Version 1 is the same, without n-grams and encoders.
_VOCABULARY = "vocabulary.json"


def write_model(vectors: StoredVectors, path: PathLike, overwrite: bool = False) -> None:
    counts = None if vectors.counts is None else vectors.counts.tolist()
    has_tokenizer = vectors.tokenizer is not None
    manifest = {"format": "tokenembed", "version": VERSION, "has_tokenizer": has_tokenizer}
    arrays = {"embeddings": vectors.matrix, **vectors.other_arrays}
    if vectors.subwords:
        arrays |= {"ngrams": vectors.subwords.rows, "ngram_buckets": vectors.subwords.buckets}
        manifest["ngrams"] = vectors.subwords.scheme._asdict()
    with atomic_folder(path, overwrite, marker=MODEL) as folder:
        write_arrays(folder / VECTORS, arrays)
        write_file(
            folder / _VOCABULARY, json_bytes({"tokens": vectors.tokens, "counts": counts}, None)
        )
        if vectors.tokenizer is not None:
            save_tokenizer(vectors.tokenizer, folder / TOKENIZER)
        write_file(folder / METRICS, json_lines_bytes(vectors.metrics))
        write_file(folder / MODEL, json_bytes(manifest | vectors.info))


def read_model(folder: Path) -> StoredVectors:
    info = read_json(folder / MODEL)
    if not isinstance(info, dict) or info.pop("format", None) != "tokenembed":
        raise InputError(f"{folder / MODEL}: not a tokenembed model. Check the path.")
    require_version(folder / MODEL, info.pop("version", None), VERSION)
    arrays, _ = read_arrays(folder / VECTORS)
    vocabulary = read_json(folder / _VOCABULARY)
    tokenizer = load_tokenizer(folder / TOKENIZER) if info.pop("has_tokenizer", True) else None
    try:
        tokens, matrix = vocabulary["tokens"], arrays.pop("embeddings")
        counts = None if vocabulary["counts"] is None else np.array(vocabulary["counts"], np.int64)
        "".join(tokens).encode()
        shapes = (
            (len(tokens),),
            matrix.shape[:-1],
            (len(tokens),) if counts is None else counts.shape,
        )
        if len(set(shapes)) > 1 or matrix.dtype != np.float32:
            raise ValueError(f"{len(tokens):,} tokens for {matrix.dtype} vectors of {matrix.shape}")
        subwords = None
        if "ngrams" in info:
            scheme = NgramScheme(**info.pop("ngrams"))
            subwords = Subwords(scheme, arrays.pop("ngram_buckets"), arrays.pop("ngrams"))
            if subwords.rows.shape != (len(subwords.buckets), matrix.shape[1]):
                raise ValueError(f"n-gram rows of {subwords.rows.shape}")
    except (KeyError, TypeError, ValueError, OverflowError) as error:
        raise InputError(
            f"{folder}: its files are damaged or mixed up ({error}). Restore them."
        ) from None
    return StoredVectors(
        tokens, matrix, tokenizer, counts, arrays, info, read_metrics(folder), subwords
    )


def read_metrics(folder: Path) -> list[dict[str, Any]]:
    """Of a model, or of a run so far."""
    path, records = require_existing(folder) / METRICS, []
    for number, line in enumerate(read_lines(path) if path.exists() else (), 1):
        try:
            records += [dict(json.loads(line))] if line.strip() else []
        except (TypeError, ValueError):
            raise InputError(f"{path}, line {number}: not a JSON record. Remove it.") from None
    return records
