"""Which table row stands in each slot of a round's blocks, and which task will update it."""

import numpy as np

from tokenembed.data.sampling import BLOCK_LENGTH
from tokenembed.jit import compiled
from tokenembed.kernel.gradients import Layout


@compiled
def name_rows(
    tokens: np.ndarray, noise: np.ndarray, layout: Layout, first_output: int, rows: np.ndarray
) -> None:
    """Fills `rows`, (steps, blocks, slots), from the sampled stream."""
    steps, blocks, slots = rows.shape
    center_offset = first_output if layout.is_cbow else 0
    last_context = BLOCK_LENGTH + 2 * layout.window - 1
    for step in range(steps):
        for block in range(blocks):
            named = rows[step, block]
            near = tokens[(block * steps + step) * BLOCK_LENGTH :]
            drawn = noise[(step * blocks + block) * (slots - layout.first_noise) :]
            for i in range(BLOCK_LENGTH):
                named[i] = near[np.uint64(layout.window + i)] + center_offset
            for j in range(layout.first_noise - BLOCK_LENGTH):
                context = near[np.uint64(min(j, last_context))]
                named[BLOCK_LENGTH + j] = context + first_output - center_offset
            for k in range(slots - layout.first_noise):
                named[np.uint64(layout.first_noise + k)] = drawn[k] + first_output


@compiled
def choose_owners(
    rows: np.ndarray, tasks: int, owner_of_row: np.ndarray, owners: np.ndarray
) -> None:
    """Gives each row to a task whose blocks use it, so that few rows change cores in a step."""
    steps, blocks, slots = rows.shape
    for step in range(steps):
        for nth in range((blocks + tasks - 1) // tasks):  # In turns, so that all get shared rows.
            for turn in range(tasks):
                task = (turn + nth) % tasks
                block = blocks * task // tasks + nth
                if block < blocks * (task + 1) // tasks:
                    for row in rows[step, block]:
                        owner_of_row[row] = task
        for block in range(blocks):
            for slot in range(slots):
                owners[step, block, slot] = owner_of_row[rows[step, block, slot]]
