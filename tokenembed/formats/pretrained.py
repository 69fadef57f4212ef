"""Hugging Face's BERT and GPT-2 folders, read as our own encoders' weights. NumPy only."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from tokenembed.errors import InputError, TokenembedError
from tokenembed.files import read_json
from tokenembed.formats import hub, sentence_settings
from tokenembed.formats.arrays import read_arrays
from tokenembed.formats.encoder_shape import ACTIVATIONS, KEY, TABLE, EncoderShape
from tokenembed.formats.stored import StoredVectors
from tokenembed.formats.tokenizer_files import read_tokenizer
from tokenembed.formats.tokenizer_json import from_document
from tokenembed.names import TOKENIZER
from tokenembed.text.hub_tokenizer import HubTokenizer
from tokenembed.text.tokenizer import Tokenizer

Arrays = dict[str, np.ndarray]
CONFIG, _WEIGHTS = "config.json", "model.safetensors"
# The only value of each setting that the modules implement.
_FIXED = {
    "position_embedding_type": "absolute",
    "is_decoder": False,
    "add_cross_attention": False,
    "scale_attn_weights": True,
    "scale_attn_by_inverse_layer_idx": False,
}
_BERT_PARTS = {
    "query": "attention.self.query",
    "key": "attention.self.key",
    "value": "attention.self.value",
    "combine": "attention.output.dense",
    "attention_norm": "attention.output.LayerNorm",
    "widen": "intermediate.dense",
    "narrow": "output.dense",
    "mlp_norm": "output.LayerNorm",
}
_GPT2_PARTS = {
    "combine": "attn.c_proj",
    "attention_norm": "ln_1",
    "widen": "mlp.c_fc",
    "narrow": "mlp.c_proj",
    "mlp_norm": "ln_2",
}


def is_pretrained(folder: Path) -> bool:
    config = read_json(folder / CONFIG) if (folder / CONFIG).exists() else None
    return isinstance(config, dict) and config.get("model_type", "model2vec") != "model2vec"


def read_from_hub(name: str) -> StoredVectors:
    return _read(hub.PREFIX + name, functools.partial(hub.download, name))


def read_pretrained(folder: Path) -> StoredVectors:
    def find(file: str) -> Path:
        if (folder / file).exists() or (file == TOKENIZER and (folder / "vocab.json").exists()):
            return folder / file
        raise InputError(
            f"{folder} has no {file}. Save the model and its tokenizer again with "
            "save_pretrained: only safetensors, in one file, are read."
        )

    return _read(str(folder), find)


def _read(name: str, find: Callable[[str], Path]) -> StoredVectors:
    def find_if_there(file: str) -> Path | None:
        try:
            return find(file)
        except InputError:
            return None

    config = read_json(find(CONFIG))
    kind = config.get("model_type") if isinstance(config, dict) else None
    if kind not in ("bert", "gpt2"):
        raise InputError(
            f"{name}: the architecture {kind} is not supported. Choose a bert or gpt2."
        )
    activation = config.get("hidden_act", config.get("activation_function", "gelu"))
    odd = [
        f"{key}={config[key]}" for key, value in _FIXED.items() if config.get(key, value) != value
    ]
    if odd or activation not in ACTIVATIONS:
        setting = odd[0] if odd else f"the activation {activation}"
        raise InputError(f"{name}: {setting} is not supported. Use transformers for this model.")
    tokenizer = _tokenizer(find(TOKENIZER), kind)
    theirs = {_usual_name(key): array for key, array in read_arrays(find(_WEIGHTS))[0].items()}
    try:
        shape, weights = (
            _bert(config, theirs, tokenizer) if kind == "bert" else _gpt2(config, theirs)
        )
        tokens = list(tokenizer.known_tokens.tokens)
        matrix = weights.pop(TABLE)[: len(tokens)].astype(np.float32, copy=False)
        if len(matrix) < len(tokens):
            raise ValueError(f"{len(matrix):,} rows for {len(tokens):,} tokens")
    except (KeyError, TypeError, ValueError) as error:
        reason = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise InputError(f"{name}: not a whole {kind} model ({reason}). Fetch it again.") from None
    shape = shape._replace(activation=activation, favors_near=False)
    arrays = {f"{KEY}/{key}": array for key, array in weights.items()}
    info: dict[str, Any] = {"pretrained": name, KEY: shape._asdict()}
    if settings := sentence_settings.read_sentence_settings(name, find_if_there):
        info[sentence_settings.KEY] = settings
    return StoredVectors(tokens, matrix, tokenizer, None, arrays, info)


def _tokenizer(path: Path, kind: str) -> Tokenizer:
    if kind == "gpt2" and not path.exists():
        return read_tokenizer(path.parent)
    if kind == "gpt2":
        document = read_json(path)
        # Fine-tuning leaves these behind. They say how batches were framed, not how text is split.
        unbatched = dict.fromkeys(("truncation", "padding", "post_processor"))
        return from_document(document | unbatched if isinstance(document, dict) else {}, str(path))
    tokenizer = HubTokenizer(read_json(path))
    try:
        tokenizer.frame()
    except TokenembedError:
        raise
    except Exception as error:  # The library raises nothing more specific.
        raise InputError(f"{path}: not a whole tokenizer ({error}). Fetch it again.") from None
    return tokenizer


def _usual_name(key: str) -> str:
    key = key.removeprefix("bert.").removeprefix("transformer.")
    return key.replace(".gamma", ".weight").replace(".beta", ".bias")


def _part(ours: str, theirs: str, arrays: Arrays, is_transposed: bool = False) -> Arrays:
    weight = arrays[f"{theirs}.weight"]
    name = "scale" if weight.ndim == 1 else "kernel"
    return {
        f"{ours}/{name}": weight.T if is_transposed else weight,
        f"{ours}/bias": arrays[f"{theirs}.bias"],
    }


def _bert(config: Any, arrays: Arrays, tokenizer: Any) -> tuple[EncoderShape, Arrays]:
    positions = arrays["embeddings.position_embeddings.weight"].astype(np.float32)
    weights = {
        TABLE: arrays["embeddings.word_embeddings.weight"],
        # Every text is the first of a pair, so that type's row is a part of each position's.
        "positions/table": positions + arrays["embeddings.token_type_embeddings.weight"][0],
        **_part("norm", "embeddings.LayerNorm", arrays),
    }
    for layer in range(config["num_hidden_layers"]):
        for ours, theirs in _BERT_PARTS.items():
            weights |= _part(
                f"blocks/{layer}/{ours}", f"encoder.layer.{layer}.{theirs}", arrays, True
            )
    prefix, suffix = tokenizer.frame()
    shape = EncoderShape(
        "bert", config["num_hidden_layers"], len(positions), config["num_attention_heads"],
        config["intermediate_size"], epsilon=config.get("layer_norm_eps", 1e-12),
        norm_first=False, prefix=prefix, suffix=suffix,
    )  # fmt: skip
    return shape, weights


def _gpt2(config: Any, arrays: Arrays) -> tuple[EncoderShape, Arrays]:
    positions = arrays["wpe.weight"]
    weights = {
        TABLE: arrays["wte.weight"],
        "positions/table": positions,
        **_part("norm", "ln_f", arrays),
    }
    for layer in range(config["n_layer"]):
        for ours, theirs in _GPT2_PARTS.items():
            weights |= _part(f"blocks/{layer}/{ours}", f"h.{layer}.{theirs}", arrays)
        for key, joined in _part("", f"h.{layer}.attn.c_attn", arrays).items():
            for ours, third in zip(("query", "key", "value"), np.split(joined, 3, -1), strict=True):
                weights[f"blocks/{layer}/{ours}{key}"] = third
    shape = EncoderShape(
        "gpt", config["n_layer"], len(positions), config["n_head"],
        config.get("n_inner") or 4 * config["n_embd"],
        epsilon=config.get("layer_norm_epsilon", 1e-5), prefix=(),
    )  # fmt: skip
    return shape, weights
