"""Results to standard output; notes and progress to standard error. Users' text stays text."""

import codecs
import contextlib
import datetime
import io
import json
import logging
import os
import sys
import time
from collections.abc import Iterator, Sequence
from typing import Any, TextIO

from rich.cells import cell_len

from tokenembed.reporting import CONTROLS, Advance, cell_text, logger, printable, progress_listener

_SECONDS_BETWEEN_LINES = 10


def note(text: str) -> None:
    with contextlib.suppress(OSError):  # Nobody may be listening, but the work goes on.
        write(sys.stderr, printable(text) + "\n", flush=True)


def write(stream: TextIO | None, text: str, flush: bool = False) -> None:
    """Once the reader has left, as under `| head`, the text goes nowhere."""
    try:
        if stream is not None:
            stream.write(text)
            if flush:
                stream.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())  # type: ignore[union-attr]


def line(text: str = "") -> None:
    write(sys.stdout, printable(text) + "\n")


def json_document(document: Any) -> None:
    # JSON is UTF-8. In any other encoding, only ASCII stays that.
    is_utf8 = codecs.lookup(getattr(sys.stdout, "encoding", None) or "utf-8").name == "utf-8"
    text = json.dumps(document, ensure_ascii=not is_utf8, allow_nan=False)
    line(CONTROLS.sub(lambda match: f"\\u{ord(match[0]):04x}", text))


def table(rows: Sequence[Sequence[Any]], header: Sequence[str] = ()) -> None:
    """Aligned columns, never cut or wrapped. Numbers stand to the right."""
    lines = [
        [printable(cell_text(value)) for value in row]
        for row in ([header, *rows] if header else rows)
    ]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    is_number = [any(isinstance(row[i], int | float) for row in rows) for i in range(len(widths))]
    for cells in lines:
        gaps = [" " * (width - cell_len(cell)) for cell, width in zip(cells, widths, strict=True)]
        aligned = (
            g + c if right else c + g for c, g, right in zip(cells, gaps, is_number, strict=True)
        )
        line("  ".join(aligned).rstrip())


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        note("Warning: " * (record.levelno >= logging.WARNING) + record.getMessage())


@contextlib.contextmanager
def terminal() -> Iterator[None]:
    """Shows the library's notes and progress while the block runs."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    handler, level, propagates = _Notes(), logger.level, logger.propagate
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    logger.propagate = False
    listening = progress_listener.set(
        _bar if sys.stderr and sys.stderr.isatty() else _progress_lines
    )
    try:
        yield
    finally:
        progress_listener.reset(listening)
        logger.removeHandler(handler)
        logger.setLevel(level)
        logger.propagate = propagates


@contextlib.contextmanager
def standard_output_as_notes() -> Iterator[None]:
    """Sends what compiled libraries print to standard error, so that results stay alone."""
    sys.stdout.flush()
    kept = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        os.dup2(kept, 1)
        os.close(kept)


class _Pace:
    def __init__(self, unit: str, total: float | None, done: float) -> None:
        self.unit, self.total, self.done = unit, total, done
        self._first, self._started = done, time.monotonic()

    def __str__(self) -> str:
        rate = (self.done - self._first) / max(time.monotonic() - self._started, 1e-9)
        speed = (
            f"{_short(rate)} {self.unit}/s" if rate >= 1 else f"{rate * 3600:,.0f} {self.unit}/h"
        )
        if not (self.total and rate):
            return f"{_short(self.done)} {self.unit}, {speed}"
        left = datetime.timedelta(seconds=round((self.total - self.done) / rate))
        return f"{self.done / self.total:.0%}, {speed}, {left} left"


def _short(number: float) -> str:
    return f"{number / 1e6:,.1f}M" if number >= 1e6 else f"{number:,.0f}"


@contextlib.contextmanager
def _bar(title: str, unit: str, total: float | None, done: float) -> Iterator[Advance]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress

    pace = _Pace(unit, total, done)
    columns = (title, BarColumn(), "{task.description}")
    console = Console(stderr=True)
    with Progress(
        *columns, console=console, transient=True, refresh_per_second=4, redirect_stdout=False
    ) as bar:
        task = bar.add_task("", total=total, completed=int(done))

        def advance(amount: float) -> None:
            pace.done += amount
            bar.update(task, completed=pace.done, description=str(pace))

        yield advance


@contextlib.contextmanager
def _progress_lines(title: str, unit: str, total: float | None, done: float) -> Iterator[Advance]:
    """A log gets a line now and then, rather than a bar."""
    pace, shown_at = _Pace(unit, total, done), time.monotonic()

    def advance(amount: float) -> None:
        nonlocal shown_at
        pace.done += amount
        if time.monotonic() - shown_at > _SECONDS_BETWEEN_LINES:
            shown_at = time.monotonic()
            note(f"{title}: {pace}")

    yield advance
