"""Synthetic English and Japanese from a small seeded grammar.

A sentence names one thing, with cues to its traits. Things that share a trait share its cues, so
their vectors learn to lie together, and each trait becomes a direction.
"""

import functools
import random
import tomllib
from importlib import resources
from typing import Any

import regex

_SENTENCES = 14_000


@functools.cache
def demo_text(language: str, sentences: int = _SENTENCES, seed: int = 0) -> str:
    """One sentence a line, with spaces between the words in both languages."""
    source = resources.files(__package__).joinpath(f"demo_{language}.toml")
    grammar = tomllib.loads(source.read_text("utf-8"))
    generator = random.Random(seed)
    return "".join(_sentence(grammar, generator) + "\n" for _ in range(sentences))


def _sentence(grammar: dict[str, Any], generator: random.Random) -> str:
    def pick(options: list[Any]) -> Any:
        return options[int(generator.random() * len(options))]  # `choice` may change with Python.

    kind = pick(list(grammar["kinds"].values()))
    name, *traits = pick(kind["things"]).split()
    slots = {
        "it": name,
        **{str(i): pick(grammar["cues"][trait]) for i, trait in enumerate(traits, 1)},
    }
    return regex.sub(r"\{(\w+)\}", lambda slot: slots[slot[1]], pick(kind["sentences"]))
