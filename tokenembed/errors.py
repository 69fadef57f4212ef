"""The errors that users can fix. Each message is one line that gives the cause and the fix."""

import difflib
import importlib
from collections.abc import Iterable
from types import ModuleType


class TokenembedError(Exception):
    """A failure that the command line reports without a traceback."""


class UsageError(TokenembedError, ValueError):
    """A wrong call: an unknown flag, or a value out of range."""


class InputError(TokenembedError, ValueError):
    """A file or a text that cannot be used."""


class UnknownTokenError(TokenembedError, KeyError):
    """A token that the vocabulary lacks."""

    __str__ = Exception.__str__  # KeyError would quote the whole message.


class DivergenceError(TokenembedError):
    """Training left the range of useful numbers."""


def did_you_mean(typed: str, known: Iterable[str], prefix: str = "") -> str:
    """A sentence to append to an error, or nothing if no known name is close."""
    similar_length = [name for name in known if abs(len(name) - len(typed)) <= 3]
    close = difflib.get_close_matches(typed, similar_length, n=3, cutoff=0.7)
    return f" Did you mean {' or '.join(repr(prefix + name) for name in close)}?" if close else ""


def import_extra(module: str, extra: str) -> ModuleType:
    """Imports a package that is not in the default install."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise TokenembedError(
            f"This needs {error.name}. In tokenembed's folder, run: pip install '.[{extra}]'"
        ) from error
