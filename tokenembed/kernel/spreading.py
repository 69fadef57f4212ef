"""fastText on the fused kernel: the compiled twin of `models.fasttext.spreading`."""

from collections.abc import Callable
from concurrent.futures import Executor
from typing import Any, NamedTuple

import numpy as np

from tokenembed.jit import compiled, helper
from tokenembed.kernel.simd import LANES, add, load, multiply, multiply_add, splat, store, subtract
from tokenembed.kernel.stepper import KernelStepper, aligned_zeros
from tokenembed.kernel.steps import Shared, Work
from tokenembed.kernel.tiles import prefetch_row

_LOOKAHEAD = 8
_TASKS_PER_THREAD = 4


class _Lists(NamedTuple):
    """List i is members[bounds[i] : bounds[i + 1]]."""

    bounds: np.ndarray
    members: np.ndarray


class _State(NamedTuple):
    shared: Shared
    settled: np.ndarray  # The words' vectors as the round began.
    moves: np.ndarray  # Their changes, summed over the rounds.
    changes: np.ndarray
    steps: np.ndarray  # Of the shared n-grams.


def _lists(keys: np.ndarray, members: np.ndarray, count: int) -> _Lists:
    order = np.argsort(keys, kind="stable")
    return _Lists(np.searchsorted(keys[order], np.arange(count + 1)), members[order])


class SpreadingStepper:
    def __init__(self, steps: KernelStepper, links: Any, pool: Executor, threads: int) -> None:
        self.description, self.prepare = steps.description, steps.prepare
        self._inner, self._links, self._pool = steps, links, pool
        self._tasks = threads * _TASKS_PER_THREAD
        self._words_of = _lists(links.ngrams, links.words, len(links.gain))
        self._ngrams_of = _lists(links.words, links.ngrams, len(links.own))

    def place(self, arrays: dict[str, np.ndarray], step: int | None = None) -> _State:
        shared, (size, d_model) = self._inner.place(arrays), arrays["input"].shape
        sizes = (size, size, size, len(self._links.gain))
        state = _State(shared, *(aligned_zeros(rows, shared.table.shape[1]) for rows in sizes))
        state.settled[:], state.moves[:, :d_model] = shared.table[:size], arrays["moves"]
        return state

    def advance(self, state: _State, batch: Work) -> tuple[_State, np.ndarray]:
        shared, losses = self._inner.advance(state.shared, batch)
        _, settled, moves, changes, steps = state
        gain, own, share = self._links[2:]
        self._in_parts(_take_changes, len(own), shared.table, settled, moves, changes)
        self._in_parts(_step_ngrams, len(gain), changes, *self._words_of, gain, steps)
        self._in_parts(
            _settle, len(own), steps, *self._ngrams_of, own, share, changes, settled, shared.table
        )
        return state, losses

    def fetch(self, state: _State) -> dict[str, np.ndarray]:
        tables = self._inner.fetch(state.shared)
        return tables | {"moves": state.moves[:, : tables["input"].shape[1]]}

    def _in_parts(self, function: Callable[..., None], rows: int, *arrays: np.ndarray) -> None:
        def run(task: int) -> None:
            function(rows * task // self._tasks, rows * (task + 1) // self._tasks, *arrays)

        list(self._pool.map(run, range(self._tasks)))


@compiled
def _take_changes(
    first: int, end: int,
    table: np.ndarray, settled: np.ndarray, moves: np.ndarray, changes: np.ndarray,
) -> None:  # fmt: skip
    for row in range(first, end):
        for column in range(0, table.shape[1], LANES):
            change = subtract(load(table, row, column), load(settled, row, column))
            store(changes, row, column, change)
            store(moves, row, column, add(load(moves, row, column), change))


@helper
def _add_members(
    source: np.ndarray, bounds: np.ndarray, members: np.ndarray,
    row: int, factor: float, out: np.ndarray,
) -> None:  # fmt: skip
    factors = splat(factor)
    for place in range(bounds[row], bounds[row + 1]):
        prefetch_row(source, members[min(place + _LOOKAHEAD, len(members) - 1)])
        for column in range(0, out.shape[1], LANES):
            lanes = load(source, members[place], column)
            store(out, row, column, multiply_add(factors, lanes, load(out, row, column)))


@compiled
def _step_ngrams(
    first: int, end: int, changes: np.ndarray,
    bounds: np.ndarray, words: np.ndarray, gain: np.ndarray, steps: np.ndarray,
) -> None:  # fmt: skip
    for row in range(first, end):
        for column in range(0, steps.shape[1], LANES):
            store(steps, row, column, splat(0.0))
        _add_members(changes, bounds, words, row, gain[row], steps)


@compiled
def _settle(
    first: int, end: int, steps: np.ndarray, bounds: np.ndarray, ngrams: np.ndarray,
    own: np.ndarray, share: np.ndarray, changes: np.ndarray, settled: np.ndarray, table: np.ndarray,
) -> None:  # fmt: skip
    for row in range(first, end):
        _add_members(steps, bounds, ngrams, row, share[row], settled)
        for column in range(0, table.shape[1], LANES):
            change = multiply(splat(own[row]), load(changes, row, column))
            vector = add(load(settled, row, column), change)
            store(settled, row, column, vector)
            store(table, row, column, vector)
