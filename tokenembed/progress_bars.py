"""Showing progress: as a bar in a terminal or a notebook, or as a line now and then in a log."""

import contextlib
import datetime
import html
import sys
import time
from collections.abc import Callable, Iterator

from tokenembed.reporting import Advance, Listener, logger, progress_listener

_SECONDS_BETWEEN_LINES = 10
_SECONDS_BETWEEN_FRAMES = 0.25


@contextlib.contextmanager
def showing_progress(is_wanted: bool, otherwise: Listener | None = None) -> Iterator[None]:
    """While the block runs. `otherwise` serves where no bar can be drawn."""
    listener = progress_listener.get() or _bar_for_this_place() or otherwise
    token = progress_listener.set(listener if is_wanted else None)
    try:
        yield
    finally:
        progress_listener.reset(token)


def _bar_for_this_place() -> Listener | None:
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    if hasattr(shell, "kernel"):
        return _notebook_bar
    return _terminal_bar if sys.stderr and sys.stderr.isatty() else None


class _Speed:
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

    def showing_every(self, seconds: float, show: Callable[[], object]) -> Advance:
        shown_at = time.monotonic()

        def advance(amount: float) -> None:
            nonlocal shown_at
            self.done += amount
            if time.monotonic() - shown_at >= seconds:
                shown_at = time.monotonic()
                show()

        return advance


def _short(number: float) -> str:
    return f"{number / 1e6:,.1f}M" if number >= 1e6 else f"{number:,.0f}"


@contextlib.contextmanager
def _terminal_bar(title: str, unit: str, total: float | None, done: float) -> Iterator[Advance]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress

    speed, columns = _Speed(unit, total, done), (title, BarColumn(), "{task.description}")
    # What `on_epoch` prints goes above the bar, unless it is bound for a file or a pipe.
    shares_terminal = bool(sys.stdout and sys.stdout.isatty())
    with Progress(
        *columns,
        console=Console(stderr=True),
        transient=True,
        refresh_per_second=1 / _SECONDS_BETWEEN_FRAMES,
        redirect_stdout=shares_terminal,
    ) as bar:
        task = bar.add_task("", total=total, completed=int(done))
        yield speed.showing_every(
            0, lambda: bar.update(task, completed=speed.done, description=str(speed))
        )


@contextlib.contextmanager
def _notebook_bar(title: str, unit: str, total: float | None, done: float) -> Iterator[Advance]:
    from IPython.display import display

    speed = _Speed(unit, total, done)

    def frame() -> dict[str, str]:
        filled = f' value="{speed.done / total:.3f}"' if total else ""
        return {
            "text/html": f"{title} <progress{filled}></progress> {html.escape(str(speed))}",
            "text/plain": f"{title}: {speed}",
        }

    shown = display(frame(), raw=True, display_id=True)
    try:
        yield speed.showing_every(_SECONDS_BETWEEN_FRAMES, lambda: shown.update(frame(), raw=True))
    finally:
        shown.update(frame(), raw=True)


@contextlib.contextmanager
def progress_lines(title: str, unit: str, total: float | None, done: float) -> Iterator[Advance]:
    speed = _Speed(unit, total, done)
    yield speed.showing_every(_SECONDS_BETWEEN_LINES, lambda: logger.info(f"{title}: {speed}"))
