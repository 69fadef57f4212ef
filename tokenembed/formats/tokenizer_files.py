"""Opening and saving tokenizers: tokenizer.json, vocab.json with merges.txt, and tiktoken."""

import base64
import re
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

from tokenembed.data.decoding import read_lines
from tokenembed.errors import InputError, UsageError
from tokenembed.files import (
    PathLike,
    json_bytes,
    open_bytes,
    read_json,
    require_existing,
    write_file,
)
from tokenembed.formats.tokenizer_json import from_document, symbols_by_id, to_document
from tokenembed.names import TOKENIZER
from tokenembed.reporting import logger
from tokenembed.text.bpe import Pair
from tokenembed.text.bpe_tokenizer import BpeTokenizer
from tokenembed.text.byte_symbols import BYTE_SYMBOLS, to_symbols
from tokenembed.text.pretokenizer import NAMED_PATTERNS, Pretokenizer
from tokenembed.text.tokenizer import Tokenizer

TIKTOKEN_PATTERNS = ("gpt2", "cl100k", "o200k")
_PATTERN_BY_SIZE = {50_256: "gpt2", 50_280: "gpt2", 100_256: "cl100k", 199_998: "o200k"}
_MAX_TIKTOKEN_BYTES = 4096
_FORMATS = "Give a tokenizer.json, a vocab.json beside its merges.txt, or a tiktoken file."


def save_tokenizer(tokenizer: Tokenizer, path: PathLike, overwrite: bool = False) -> None:
    """Writes a tokenizer.json. Hugging Face loads it, unless it has Sudachi or phrases."""
    write_file(path, json_bytes(to_document(tokenizer), indent=None), overwrite)


def load_tokenizer(path: PathLike, pattern: str | None = None) -> Tokenizer:
    """Opens a tokenizer file, or the one in a folder.

    A tiktoken file does not say how to split text: `pattern` is gpt2, cl100k or o200k.
    """
    path = require_existing(path)
    if path.is_dir():
        found = [path / name for name in (TOKENIZER, "vocab.json") if (path / name).exists()]
        if not found:
            raise InputError(f"{path}: the folder holds no tokenizer. {_FORMATS}")
        path = found[0]
    elif path.name == "merges.txt":
        path = require_existing(path.with_name("vocab.json"))
    if not starts_like_json(path):
        return _read_tiktoken(path, pattern)
    document = read_json(path)
    if not isinstance(document.get("model"), dict):
        document = _gpt2_document(document, path)
    return from_document(document, str(path))


def starts_like_json(path: Path) -> bool:
    with open_bytes(path) as stream:
        return bool(re.match(rb'(\xef\xbb\xbf)?\s*\{\s*"', stream.read(256)))


def _numbered_lines(path: Path) -> Iterator[tuple[int, str]]:
    return ((number, line) for number, line in enumerate(read_lines(path), 1) if line.strip())


def _gpt2_document(ids: dict[str, int], path: Path) -> dict[str, object]:
    beside = [path.with_name(name) for name in ("merges.txt", "vocab.bpe")]
    merges_path = next((file for file in beside if file.exists()), None)
    if merges_path is None or not all(symbol in ids for symbol in BYTE_SYMBOLS):
        raise InputError(f"{path}: not a byte BPE vocabulary with its merges. {_FORMATS}")
    merges: list[list[str]] = []
    for number, line in _numbered_lines(merges_path):
        if not merges and line.startswith("#version"):  # Any other "#" starts a real merge.
            continue
        if len(line.split()) != 2:
            raise InputError(
                f"{merges_path}, line {number}: expected two tokens. Restore the file."
            )
        merges.append(line.split())
    reachable = {*BYTE_SYMBOLS, *map("".join, merges)}
    special = [
        {"content": t, "id": i, "special": True} for t, i in ids.items() if t not in reachable
    ]
    model = {"vocab": ids, "merges": merges}
    return {"added_tokens": special, "pre_tokenizer": {"type": "ByteLevel"}, "model": model}


def _read_tiktoken(path: Path, pattern: str | None) -> BpeTokenizer:
    ranks = {}
    for number, line in _numbered_lines(path):
        try:
            encoded, rank = line.split()
            token = base64.b64decode(encoded, validate=True)
            if len(token) > _MAX_TIKTOKEN_BYTES:
                raise ValueError
            ranks[to_symbols(token)] = int(rank)
        except ValueError:
            raise InputError(
                f"{path}, line {number}: not a token and its rank. {_FORMATS}"
            ) from None
    try:
        symbols = symbols_by_id(ranks)
    except ValueError:
        raise InputError(
            f"{path}: its ranks are missing, repeated or too large. {_FORMATS}"
        ) from None
    if pattern is None:
        pattern = _PATTERN_BY_SIZE.get(len(ranks), "gpt2")
        logger.warning(
            f"{path} does not say how to split text. Using {pattern}'s way; see tokenize --pattern."
        )
    if pattern not in TIKTOKEN_PATTERNS:
        raise UsageError(f"--pattern={pattern}: choose one of {', '.join(TIKTOKEN_PATTERNS)}.")
    last_merges = [
        _last_merge(token, ranks) for token in symbols if len(token) > 1 and token in ranks
    ]
    return BpeTokenizer(
        symbols,
        merges=tuple(filter(None, last_merges)),
        pretokenizer=Pretokenizer(NAMED_PATTERNS[pattern]),
        ignore_merges=None in last_merges,
    )


def _last_merge(token: str, ranks: dict[str, int]) -> Pair | None:
    """tiktoken joins any two neighbours that spell a token, but a token only ever forms one way."""
    parts = list(token)
    while len(parts) > 2:
        found = [(ranks[a + b], i) for i, (a, b) in enumerate(pairwise(parts)) if a + b in ranks]
        if not found:
            return None
        _, i = min(found)
        parts[i : i + 2] = [parts[i] + parts[i + 1]]
    return (parts[0], parts[1]) if all(part in ranks for part in parts) else None
