"""`tokenizer.json`, in Hugging Face's format. Our own settings stand under the key `tokenembed`.

A part that we do not implement is refused by name, so that a file never encodes differently here.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import regex

from tokenembed.config import SUDACHI_FORMS, SUDACHI_MODES
from tokenembed.errors import InputError
from tokenembed.files import require_version
from tokenembed.formats.split_patterns import other_syntax
from tokenembed.reporting import brief, logger
from tokenembed.text import sudachi
from tokenembed.text.bpe_tokenizer import MAX_BPE_TOKENS, BpeTokenizer
from tokenembed.text.hub_tokenizer import HubTokenizer
from tokenembed.text.pattern_tokenizer import PATTERNS, PatternTokenizer
from tokenembed.text.phrases import PhraseTokenizer
from tokenembed.text.pretokenizer import NAMED_PATTERNS, WHOLE_TEXT_PATTERN, Pretokenizer
from tokenembed.text.splitters import (
    GPT2_PATTERN,
    INVISIBLE_PATTERN,
    RULES,
    SPACE_PATTERN,
    usual_steps,
)
from tokenembed.text.tokenizer import Tokenizer
from tokenembed.text.vocabulary import UNKNOWN_TOKEN, Vocabulary

# Versions 1 and 2 split by rules 1. Version 1 has no phrases, and no tokenizers of Hugging Face's.
VERSION = 3
Json = dict[str, Any]

_NORMALIZERS = ("NFC", "NFD", "NFKC", "NFKD", "Lowercase")
_OTHER_BPE_FEATURES = (
    "dropout", "continuing_subword_prefix", "end_of_word_suffix", "byte_fallback", "fuse_unk",
)  # fmt: skip
_WHITESPACE_PATTERN = r"\w+|[^\w\s]+"
_NO_INVISIBLE = {"type": "Replace", "pattern": {"Regex": INVISIBLE_PATTERN}, "content": ""}
_FINAL_SIGMA = {"type": "Replace", "pattern": {"Regex": r"(?<=\p{L})Σ(?!\p{L})"}, "content": "ς"}


class _Unsupported(Exception):
    pass


def to_document(tokenizer: Tokenizer) -> Json:
    if isinstance(tokenizer, PhraseTokenizer):
        return _phrase_document(tokenizer)
    if isinstance(tokenizer, HubTokenizer):
        ours = {"tokenembed": {"version": VERSION, "kind": "hub"}}
        return tokenizer.document | {"model": tokenizer.document["model"] | ours}
    parts = _bpe_parts(tokenizer) if isinstance(tokenizer, BpeTokenizer) else _word_parts(tokenizer)
    empty = dict.fromkeys(("truncation", "padding", "normalizer", "post_processor", "decoder"))
    return {"version": "1.0", **empty, "added_tokens": [], **parts}


def from_document(document: Any, name: str) -> Tokenizer:
    try:
        model = document["model"]
        if "tokenembed" in model:
            require_version(name, model["tokenembed"]["version"], VERSION)
            if model["tokenembed"].get("kind") == "hub":
                return HubTokenizer(document)
        if model.get("type", "BPE") == "BPE":
            return _read_bpe(document)
        if "tokenembed" not in model:
            raise _Unsupported(f"the model {model['type']}")
        words = _read_words(model, name)
        if "phrases" not in model["tokenembed"]:
            return words
        phrases = tuple((left, right) for left, right in model["tokenembed"]["phrases"])
        return PhraseTokenizer(words.with_vocabulary(None), phrases, words.vocabulary)
    except _Unsupported as part:
        raise InputError(
            f"{name}: {part} is not supported. Use Hugging Face's tokenizers for it."
        ) from None
    except InputError:
        raise
    except (KeyError, TypeError, AttributeError, ValueError, IndexError, regex.error) as error:
        reason = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise InputError(f"{name}: not a whole tokenizer ({reason}). Restore the file.") from None


def symbols_by_id(ids: Mapping[str, int]) -> tuple[str, ...]:
    """Tokens in ID order. An ID that no token has gets a placeholder."""
    by_id = {token_id: token for token, token_id in ids.items()}
    if len(by_id) < len(ids) or not all(type(i) is int and 0 <= i < MAX_BPE_TOKENS for i in by_id):
        raise ValueError(f"IDs must be distinct, and from 0 to {MAX_BPE_TOKENS:,}")
    "".join(ids).encode()  # Refuses lone surrogates.
    return tuple(by_id.get(i, f"<|unused {i}|>") for i in range(max(by_id) + 1))


def _normalizer(steps: Sequence[str | Json]) -> Json | None:
    parts = [{"type": step} if isinstance(step, str) else step for step in steps]
    return {"type": "Sequence", "normalizers": parts} if parts else None


def _split(pattern: str, keeps_gaps: bool) -> Json:
    if not keeps_gaps and pattern in (SPACE_PATTERN, _WHITESPACE_PATTERN):
        return {"type": "WhitespaceSplit" if pattern == SPACE_PATTERN else "Whitespace"}
    behavior = "Isolated" if keeps_gaps else "Removed"
    return {
        "type": "Split",
        "pattern": {"Regex": pattern},
        "behavior": behavior,
        "invert": not keeps_gaps,
    }


def _word_parts(tokenizer: Tokenizer) -> Json:
    assert isinstance(tokenizer, PatternTokenizer | sudachi.SudachiTokenizer)
    vocabulary = tokenizer.vocabulary
    settings = {
        "version": VERSION,
        "kind": tokenizer.kind,
        "lowercase": tokenizer.lowercase,
        "rules": tokenizer.rules,
        "unknown": vocabulary.unknown if vocabulary else None,
        "counts": vocabulary.counts if vocabulary else None,
    }
    steps: list[str | Json] = list(usual_steps(tokenizer.lowercase))
    if isinstance(tokenizer, sudachi.SudachiTokenizer):
        settings |= {
            "mode": tokenizer.mode,
            "form": tokenizer.form,
            "dictionary": tokenizer.dictionary,
        }
        split = {"type": "Sudachi"}  # Hugging Face refuses it, rather than split differently.
    else:
        split = _split(PATTERNS[tokenizer.kind], keeps_gaps=False)
        if tokenizer.lowercase and tokenizer.kind != "char":
            steps.insert(0, _FINAL_SIGMA)
        if tokenizer.ignores_invisible:
            steps.insert(0, _NO_INVISIBLE)
    model = {
        "type": "WordLevel",
        "tokenembed": settings,
        "unk_token": settings["unknown"] or UNKNOWN_TOKEN,
        "vocab": vocabulary.ids if vocabulary else {},
    }
    return {"normalizer": _normalizer(steps), "pre_tokenizer": split, "model": model}


def _phrase_document(tokenizer: PhraseTokenizer) -> Json:
    document = to_document(tokenizer.words.with_vocabulary(tokenizer.vocabulary))
    document["model"]["tokenembed"]["phrases"] = tokenizer.phrases
    return document | {"pre_tokenizer": {"type": "Phrases"}}  # Which Hugging Face refuses.


def _read_words(model: Json, name: str) -> Tokenizer:
    settings, vocabulary = model["tokenembed"], None
    if ids := model["vocab"]:
        tokens, counts, unknown = sorted(ids, key=ids.get), settings["counts"], settings["unknown"]
        has_gaps = [ids[token] for token in tokens] != list(range(len(ids)))
        if has_gaps or unknown not in (None, *tokens):
            raise ValueError("its IDs have gaps, or omit its unknown token")
        vocabulary = Vocabulary(tuple(tokens), counts and tuple(counts), unknown)
    rules = settings["rules"] if settings["version"] > 2 else 1
    if rules not in range(1, RULES + 1):
        raise ValueError(f"its rules {rules!r} are unknown")
    if settings["kind"] in PATTERNS:
        return PatternTokenizer(settings["kind"], settings["lowercase"], vocabulary, rules)
    mode, form, dictionary = settings["mode"], settings["form"], settings["dictionary"]
    if mode not in SUDACHI_MODES or form not in SUDACHI_FORMS:
        raise _Unsupported(f"Sudachi's mode {mode} with the form {form}")
    if dictionary != sudachi.dictionary_version():
        logger.warning(
            f"{name} was made with Sudachi's dictionary {dictionary}, "
            f"not {sudachi.dictionary_version()}, "
            "so words may split differently. To match, run: "
            f"pip install sudachidict-core=={dictionary}"
        )
    return sudachi.SudachiTokenizer(
        mode, form, settings["lowercase"], vocabulary, dictionary, rules
    )


def _bpe_parts(tokenizer: BpeTokenizer) -> Json:
    pre = tokenizer.pretokenizer
    split = _split(pre.pattern, pre.keeps_gaps)
    decoder: Json = {"type": "Fuse"}
    if tokenizer.is_bytes:
        decoder = byte_level = {
            "type": "ByteLevel",
            "add_prefix_space": pre.add_prefix_space,
            "trim_offsets": False,
            "use_regex": pre.pattern == GPT2_PATTERN,
        }
        is_alone = pre.pattern in (GPT2_PATTERN, WHOLE_TEXT_PATTERN)
        split = (
            byte_level if is_alone else {"type": "Sequence", "pretokenizers": [split, byte_level]}
        )
    ids = Vocabulary(tokenizer.symbols).ids
    plain = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    return {
        "added_tokens": [
            {"id": ids[token], "content": token, **plain, "special": True}
            for token in tokenizer.special_tokens
        ],
        "normalizer": _normalizer(pre.steps),
        "pre_tokenizer": split,
        "decoder": decoder,
        "model": {
            "type": "BPE",
            "tokenembed": {"version": VERSION},
            "unk_token": tokenizer.unknown_token,
            "ignore_merges": tokenizer.ignore_merges,
            "vocab": ids,
            "merges": tokenizer.merges,
        },
    }


def _flatten(part: Json | None) -> list[Json]:
    if part is None or part["type"] != "Sequence":
        return [part] if part else []
    key = next(key for key in part if key != "type")
    return [inner for child in part[key] for inner in _flatten(child)]


def _require_types(document: Json, key: str, allowed: Sequence[str]) -> list[Json]:
    parts = _flatten(document.get(key))
    for part in parts:
        if part["type"] not in allowed:
            raise _Unsupported(f"the {key} {part['type']}")
    return parts


def _read_bpe(document: Json) -> BpeTokenizer:
    model = document["model"]
    for key in _OTHER_BPE_FEATURES:
        if model.get(key):
            raise _Unsupported(f"BPE's {key}")
    for key in ("truncation", "padding"):
        if document.get(key):
            raise _Unsupported(key)
    _require_types(document, "post_processor", ["ByteLevel"])
    _require_types(document, "decoder", ["ByteLevel", "Fuse"])
    steps = tuple(part["type"] for part in _require_types(document, "normalizer", _NORMALIZERS))
    is_bytes, pretokenizer = _read_pretokenizer(document, steps)

    added = document.get("added_tokens") or []
    for token in added:
        for key in ("single_word", "lstrip", "rstrip", *["normalized"] * bool(steps)):
            if token.get(key):
                raise _Unsupported(f"{key}, on the added token {token['content']!r},")
        if not token["special"]:
            raise _Unsupported(f"the added token {token['content']!r}, which is not special,")
    ids = model["vocab"] | {token["content"]: token["id"] for token in added}
    merges: Any = tuple(tuple(m.split(" ") if isinstance(m, str) else m) for m in model["merges"])
    if len(merges) > 2 * MAX_BPE_TOKENS:
        raise ValueError(f"it has over {2 * MAX_BPE_TOKENS:,} merges")
    for left, right in merges:
        if not (left and right and left in ids and right in ids and left + right in ids):
            raise ValueError(f"the merge of {left!r} and {right!r} is outside its vocabulary")
    unknown = model.get("unk_token")
    return BpeTokenizer(
        symbols=symbols_by_id(ids),
        merges=merges,
        is_bytes=is_bytes,
        pretokenizer=pretokenizer,
        special_tokens=tuple(token["content"] for token in added),
        unknown_token=unknown if unknown in ids else None,
        ignore_merges=bool(model.get("ignore_merges")),
    )


def _read_pretokenizer(document: Json, steps: tuple[str, ...]) -> tuple[bool, Pretokenizer]:
    parts = _require_types(
        document, "pre_tokenizer", ["ByteLevel", "Split", "Whitespace", "WhitespaceSplit"]
    )
    names = " then ".join(part["type"] for part in parts)
    byte_level = parts.pop() if parts and parts[-1]["type"] == "ByteLevel" else {}
    splits_too = bool(byte_level) and byte_level.get("use_regex", True)
    adds_space = bool(byte_level.get("add_prefix_space"))
    if not parts:
        pattern = GPT2_PATTERN if splits_too else WHOLE_TEXT_PATTERN
        return bool(byte_level), Pretokenizer(pattern, steps, add_prefix_space=adds_space)
    if len(parts) > 1 or splits_too or adds_space:
        raise _Unsupported(f"the pre_tokenizer {names}")
    split = parts[0]
    if split["type"] != "Split":
        pattern = SPACE_PATTERN if split["type"] == "WhitespaceSplit" else _WHITESPACE_PATTERN
        return bool(byte_level), Pretokenizer(pattern, steps, keeps_gaps=False)
    pattern = split["pattern"].get("Regex") or regex.escape(split["pattern"]["String"])
    keeps_gaps = split["behavior"] == "Isolated"
    if not keeps_gaps and (split["behavior"], split["invert"]) != ("Removed", True):
        raise _Unsupported(f"the Split behavior {split['behavior']}")
    if pattern not in NAMED_PATTERNS.values() and (syntax := other_syntax(pattern)):
        raise _Unsupported(f"{syntax} in the Split pattern {brief(pattern)}")
    regex.compile(pattern)
    return bool(byte_level), Pretokenizer(pattern, steps, keeps_gaps)
