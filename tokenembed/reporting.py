"""How the library tells what it is doing: notes go to a logger, progress to a listener."""

import contextlib
import logging
import re
import reprlib
from collections.abc import Callable, Iterator
from contextvars import ContextVar

logger = logging.getLogger("tokenembed")
CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")

Advance = Callable[[float], None]
Listener = Callable[[str, str, float | None, float], contextlib.AbstractContextManager[Advance]]

progress_listener: ContextVar[Listener | None] = ContextVar("progress_listener", default=None)


@contextlib.contextmanager
def progress(
    title: str, unit: str, total: float | None = None, done: float = 0
) -> Iterator[Advance]:
    """Gives a function to call with each amount of work finished."""
    listener = progress_listener.get()
    if listener is None:
        yield lambda amount: None
    else:
        with listener(title, unit, total, done) as advance:
            yield advance


@contextlib.contextmanager
def without_notes() -> Iterator[None]:
    """For a call that is repeated on our own texts. Warnings still pass."""

    def is_warning(record: logging.LogRecord) -> bool:
        return record.levelno >= logging.WARNING

    logger.addFilter(is_warning)
    try:
        yield
    finally:
        logger.removeFilter(is_warning)


def counted(count: int, noun: str) -> str:
    """`1 line`, `2,000 lines`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def printable(text: str) -> str:
    """With escapes for the characters that would steer a terminal, or spoil a file."""
    return CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text)


def brief(value: object) -> str:
    """A value as a message quotes it: on one line, and never long."""
    if hasattr(value, "shape") and value.shape:
        return f"<{type(value).__name__} of shape {value.shape}>"
    shortener = reprlib.Repr()
    shortener.maxstring = shortener.maxother = 80
    shortener.maxlevel = 2
    return printable(shortener.repr(value))[:200]


def shown(token: str) -> str:
    """A token, in quotes if its ends would be invisible."""
    return token if token and token == token.strip() else f"'{token}'"


def cell_text(value: object) -> str:
    """A value as tables show it."""
    if isinstance(value, float):
        return f"{value:.3f}"
    if type(value) is int:
        return f"{value:,}"
    return "-" if value is None else str(value)
