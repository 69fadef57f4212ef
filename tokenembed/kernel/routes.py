"""Which row each slot of a round reads, and where its change goes.

All blocks of a step must read the tables as the step found them. Most rows stand in one slot only,
so nothing else reads them, and they change in place. The changes of the other, *shared* rows are
summed apart by each task, and reach the table when the step ends.
"""

from typing import NamedTuple

import numpy as np

from tokenembed.data.sampling import BLOCK_LENGTH
from tokenembed.jit import compiled, helper
from tokenembed.kernel.block import Layout
from tokenembed.kernel.sampling import Stream


class Routes(NamedTuple):
    """The tables fill the first rows of the memory. Then each task has `room` rows for its sums."""

    rows: np.ndarray  # (steps, blocks * slots)
    targets: np.ndarray  # Likewise.
    shared: np.ndarray  # (steps, room): the shared rows, in the order of their sums.
    users: np.ndarray  # Likewise: a bit for each task that has a sum for the row.
    shared_counts: np.ndarray  # (steps,)
    table_rows: int
    tasks: int


@helper
def task_blocks(blocks: int, task: int, tasks: int) -> tuple[int, int]:
    return blocks * task // tasks, blocks * (task + 1) // tasks


@helper
def _name_rows(stream: Stream, layout: Layout, routes: Routes, step: int) -> None:
    steps, slots, first_output = len(routes.rows), layout.slots, routes.table_rows // 2
    blocks, noise_slots = routes.rows.shape[1] // slots, slots - layout.first_noise
    center_offset = first_output if layout.is_cbow else 0
    contexts = BLOCK_LENGTH + 2 * layout.window
    for block in range(blocks):
        named = routes.rows[step, block * slots :]
        near = stream.tokens[(block * steps + step) * BLOCK_LENGTH :]
        drawn = stream.noise[(step * blocks + block) * noise_slots :]
        for i in range(BLOCK_LENGTH):
            named[i] = near[np.uint64(layout.window + i)] + center_offset
        for j in range(contexts):
            named[np.uint64(BLOCK_LENGTH + j)] = near[np.uint64(j)] + first_output - center_offset
        for j in range(BLOCK_LENGTH + contexts, layout.first_noise):
            named[np.uint64(j)] = 0  # Padding has no weight. Row 0 is shared anyway.
        for k in range(noise_slots):
            named[np.uint64(layout.first_noise + k)] = drawn[np.uint64(k)] + first_output


@compiled
def plan_routes(
    stream: Stream, layout: Layout, routes: Routes, first_step: int, end_step: int,
    first_slots: np.ndarray, notes: np.ndarray,
) -> None:  # fmt: skip
    """Fills these steps of `routes`. The last two arrays are scratch, by row and by slot."""
    step_slots, room = routes.rows.shape[1], routes.shared.shape[1]
    blocks = step_slots // layout.slots
    users, repeats = notes[0], notes[1]  # Of the row that a slot is the first to name.
    for step in range(first_step, end_step):
        _name_rows(stream, layout, routes, step)
        rows, targets = routes.rows[step], routes.targets[step]
        for slot in range(step_slots - 1, -1, -1):
            first_slots[rows[np.uint64(slot)]] = slot
            users[np.uint64(slot)] = repeats[np.uint64(slot)] = 0
        for task in range(routes.tasks):
            begin, end = task_blocks(blocks, task, routes.tasks)
            for slot in range(begin * layout.slots, end * layout.slots):
                first = targets[np.uint64(slot)] = first_slots[rows[np.uint64(slot)]]
                users[first] |= 1 << task
                repeats[first] = first != slot
        count = 0
        for task in range(routes.tasks):
            begin, end = task_blocks(blocks, task, routes.tasks)
            before_sums = routes.table_rows + task * room - 1
            for slot in range(begin * layout.slots, end * layout.slots):
                at = np.uint64(slot)
                # Written always: a branch would be mispredicted.
                routes.shared[step, np.uint64(count)] = rows[at]
                routes.users[step, np.uint64(count)] = users[at]
                count += repeats[at]
                repeats[at] *= count  # From here on, the number of the row's sum, from 1.
                number = repeats[targets[at]]
                targets[at] = rows[at] + (number > 0) * (before_sums + number - rows[at])
        routes.shared_counts[step] = count
