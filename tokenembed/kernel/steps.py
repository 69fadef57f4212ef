"""SGD steps on threads that share one table, with a result that no thread count changes.

Each step has two phases, each split into as many tasks as there are threads.
1. Tasks split the blocks. They read the table, and write each slot's gradient to a buffer.
2. Tasks split the rows. Each applies its rows' gradients in the buffer's order, so it does not
   matter to the result which task owns a row.
"""

import sys
from typing import NamedTuple

import numpy as np
from numba import types

from tokenembed.data.blocks import LOSS_STRIDE
from tokenembed.data.sampling import BLOCK_LENGTH
from tokenembed.intrinsics import atomic_add, atomic_read, prefetch
from tokenembed.jit import compiled, helper
from tokenembed.kernel.gradients import Layout, Scratch, block_gradients, block_loss
from tokenembed.kernel.sampling import Stream
from tokenembed.kernel.simd import LANES, load, multiply_add, splat, store
from tokenembed.kernel.tiles import claim_row, prefetch_row

_PATIENCE = 20_000  # Spins before a thread takes over the tasks of threads that are away.
_LOOKAHEAD = 8
_yield_core = types.ExternalFunction(
    "SwitchToThread" if sys.platform == "win32" else "sched_yield", types.int32()
)


class Shared(NamedTuple):
    table: np.ndarray  # The input table's rows, then the output table's.
    damping: np.ndarray  # (rows, 2): gain and mass.
    gradients: np.ndarray  # (blocks * slots, width)


class Work(NamedTuple):
    """One round. Only `losses`, `claims` and `finished` are written."""

    stream: Stream
    rows: np.ndarray  # (steps, blocks * slots): the table row in each slot.
    owners: np.ndarray  # Likewise: the task that updates it.
    rates: np.ndarray  # (steps,)
    losses: np.ndarray  # (steps, measured blocks, 2): loss and weight.
    claims: np.ndarray  # (threads * 2 * steps,): above 0 once a task is taken.
    finished: np.ndarray  # (1,): how many tasks are.


@helper
def _differentiate(
    shared: Shared, work: Work, layout: Layout, scratch: Scratch, step: int, task: int, tasks: int
) -> None:
    slots, steps = layout.slots, len(work.rates)
    rows = work.rows[step]
    blocks = len(rows) // slots
    first, end = blocks * task // tasks, blocks * (task + 1) // tasks
    for block in range(first, end):
        block_gradients(
            shared.table,
            rows[block * slots :],
            rows[min(block + 1, end - 1) * slots :],
            work.stream,
            (block * steps + step) * BLOCK_LENGTH,
            layout,
            scratch,
            shared.gradients[block * slots :],
        )
        if block % LOSS_STRIDE == 0:
            measured = work.losses[step, block // LOSS_STRIDE]
            measured[0], measured[1] = block_loss(layout, scratch)


@helper
def _apply(
    shared: Shared, work: Work, d_model: int, owned: np.ndarray, step: int, task: int
) -> None:
    table, gradients = shared.table, shared.gradients
    rows, owners, rate = work.rows[step], work.owners[step], work.rates[step]
    count = 0
    for slot in range(len(rows)):
        owned[np.uint64(count)] = slot
        count += owners[slot] == task
    for position in range(count):
        ahead = owned[np.uint64(min(position + _LOOKAHEAD, count - 1))]
        claim_row(table, rows[ahead])
        prefetch_row(gradients, ahead)
        prefetch(shared.damping, 2 * rows[ahead])
        slot = owned[position]
        row = rows[slot]
        gain, mass = shared.damping[row, 0], shared.damping[row, 1]
        factor = splat(-gain * rate / (np.float32(1) + rate * mass))
        for column in range(0, d_model, LANES):
            moved = multiply_add(factor, load(gradients, slot, column), load(table, row, column))
            store(table, row, column, moved)


@compiled
def run_steps(
    shared: Shared, work: Work, layout: Layout, scratch: Scratch, owned: np.ndarray, thread: int
) -> None:
    """Does this thread's part of a round, and the parts of threads that are late or absent."""
    phases = 2 * len(work.rates)
    tasks = len(work.claims) // phases
    spins = 0
    while True:
        phase = atomic_read(work.finished, 0) // tasks
        if phase == phases:
            return
        task = thread
        while atomic_read(work.finished, 0) < (phase + 1) * tasks:
            claim = task * phases + phase
            if atomic_read(work.claims, claim) == 0 and atomic_add(work.claims, claim, 1) == 0:
                step = phase // 2
                if phase % 2 == 0:
                    _differentiate(shared, work, layout, scratch, step, task, tasks)
                else:
                    _apply(shared, work, layout.d_model, owned, step, task)
                atomic_add(work.finished, 0, 1)
                spins = 0
            spins += 1
            if spins > _PATIENCE:
                task = (task + 1) % tasks
                if task == thread:
                    _yield_core()
