"""How the library tells what it is doing: notes go to a logger, progress to a listener."""

import contextlib
import logging
from collections.abc import Callable, Iterator
from contextvars import ContextVar

logger = logging.getLogger("tokenembed")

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


def counted(count: int, noun: str) -> str:
    """`1 line`, `2,000 lines`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def cell_text(value: object) -> str:
    """A value as tables show it."""
    if isinstance(value, float):
        return f"{value:.3f}"
    if type(value) is int and value >= 10_000:
        return f"{value:,}"
    return "-" if value is None else str(value)
