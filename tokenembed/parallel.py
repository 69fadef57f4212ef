"""Threads for work that releases the GIL: compiled code, decompression and Sudachi."""

import itertools
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from typing import TypeVar

from tokenembed.machine import core_count

Item = TypeVar("Item")
Result = TypeVar("Result")


def map_ahead(
    function: Callable[[Item], Result], items: Iterable[Item], pool: Executor, ahead: int
) -> Iterator[Result]:
    """Like `map`, with the next `ahead` results in the making while one is used."""
    pending: deque[Future[Result]] = deque()
    for item in items:
        pending.append(pool.submit(function, item))
        if len(pending) > ahead:
            yield pending.popleft().result()
    while pending:
        yield pending.popleft().result()


def map_in_turns(
    function: Callable[[Item], Result], items: Iterable[Item], pool: Executor, count: int
) -> Iterator[Result]:
    """Like `map`, `count` results at a time. The pool is idle while they are used."""
    rest = iter(items)
    while results := deque(pool.map(function, itertools.islice(rest, count))):
        while results:
            yield results.popleft()


def map_in_threads(
    function: Callable[[Item], Result], items: Iterable[Item], threads: int | None = None
) -> Generator[Result, None, None]:
    """Like `map`, in order and in bounded memory, on all cores by default."""
    threads = threads or core_count()
    pool = ThreadPoolExecutor(threads)
    try:
        yield from map_ahead(function, items, pool, threads)
    finally:
        pool.shutdown(cancel_futures=True)


def interruptibly(function: Callable[[], Result]) -> Result:
    """Calls long compiled code in a thread, since Ctrl-C cannot reach the thread that runs it."""
    outcome: Future[Result] = Future()

    def run() -> None:
        try:
            outcome.set_result(function())
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return outcome.result()
