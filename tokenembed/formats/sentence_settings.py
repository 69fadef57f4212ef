"""How sentence-transformers turns a model's states into one vector for a text."""

from collections.abc import Callable
from pathlib import Path, PurePosixPath
from typing import Any

from tokenembed.errors import InputError
from tokenembed.files import read_json

KEY = "sentence"  # In the model's info.


def read_sentence_settings(name: str, find: Callable[[str], Path | None]) -> dict[str, Any] | None:
    """None for a model that is no sentence model. `find` gives None for a file that it lacks."""

    def read(file: str) -> Any:
        return read_json(path) if (path := find(file)) else {}

    if not (modules := read("modules.json")):
        return None
    try:
        steps = [(module["type"].rpartition(".")[2], module["path"]) for module in modules]
        pooling: dict[str, Any] = next(
            (read(str(PurePosixPath(path, "config.json"))) for k, path in steps if k == "Pooling"),
            {},
        )
        modes = pooling.get("pooling_mode") or [
            key.removeprefix("pooling_mode_").removesuffix("_tokens").removesuffix("_token")
            for key, is_on in pooling.items()
            if key.startswith("pooling_mode_") and is_on
        ]
        text, prompts = read("sentence_bert_config.json"), read("config_sentence_transformers.json")
        return {
            "pooling": modes if isinstance(modes, str) else " and ".join(modes) or "mean",
            "later_modules": [kind for kind, _ in steps if kind not in ("Transformer", "Pooling")],
            "max_seq_length": text.get("max_seq_length"),
            "lowercases": bool(text.get("do_lower_case")),
            "prompt": (prompts.get("prompts") or {}).get(prompts.get("default_prompt_name")),
        }
    except (KeyError, TypeError, AttributeError) as error:
        raise InputError(
            f"{name}: its sentence-transformers settings are damaged ({error}). Fetch it again."
        ) from None


def differences(settings: dict[str, Any]) -> list[str]:
    """What sentence-transformers does with this model, beyond the mean of the last states."""
    found = [f"pools by {settings['pooling']}"] * (settings["pooling"] != "mean")
    for module in settings["later_modules"]:
        is_scaling = module == "Normalize"
        found.append("normalises to length 1" if is_scaling else f"applies a {module} layer")
    found += ["folds letter case"] * settings["lowercases"]
    return found + [f"puts the prompt {settings['prompt']!r} first"] * bool(settings["prompt"])
