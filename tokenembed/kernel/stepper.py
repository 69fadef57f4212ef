"""The fused kernel behind the step interface of the training loop."""

import math
from collections.abc import Callable
from concurrent.futures import Executor
from typing import Any, NamedTuple

import numpy as np

from tokenembed.data.blocks import LOSS_STRIDE, BlockShape
from tokenembed.data.rounds import Round
from tokenembed.data.sampling import BLOCK_LENGTH, SamplingTables, window_weights
from tokenembed.kernel.gradients import Layout, Scratch
from tokenembed.kernel.sampling import sample_stream
from tokenembed.kernel.slots import choose_owners, name_rows
from tokenembed.kernel.steps import Shared, Work, run_steps
from tokenembed.kernel.tiles import LINE
from tokenembed.reporting import counted

KERNEL_BLOCK_LENGTH = 16
_MIN_BLOCKS_PER_THREAD = 4  # With fewer, threads would mostly wait for each other.
_MAX_THREADS = 256  # An owner is one byte.


class Plan(NamedTuple):
    shape: BlockShape
    is_cbow: bool
    d_model: int
    negatives: int
    chances: SamplingTables
    damping: np.ndarray  # (2 * V, 2): the gain and mass of each input row, then each output row.


def aligned_zeros(rows: int, columns: int) -> np.ndarray:
    memory = np.zeros(rows * columns + LINE, np.float32)
    first = -memory.ctypes.data // 4 % LINE
    return memory[first : first + rows * columns].reshape(rows, columns)


class KernelStepper:
    def __init__(
        self,
        plan: Plan,
        read: Callable[[int], Round],
        rate_at: Callable[[np.ndarray], Any],
        pool: Executor,
        threads: int,
    ) -> None:
        self._plan, self._read, self._rate_at, self._pool = plan, read, rate_at, pool
        shape = plan.shape
        self._threads = max(min(threads, shape.blocks // _MIN_BLOCKS_PER_THREAD, _MAX_THREADS), 1)
        self.description = f"the fused CPU kernel, on {counted(self._threads, 'thread')}"
        band = window_weights(shape.window, shape.weighting)
        first_noise = BLOCK_LENGTH + math.ceil(len(band) / 4) * 4
        self._width = math.ceil(plan.d_model / LINE) * LINE
        self._layout = Layout(
            is_cbow=plan.is_cbow,
            d_model=plan.d_model,
            window=shape.window,
            first_noise=first_noise,
            slots=first_noise + shape.shared_negatives,
            noise_weight=plan.negatives / shape.shared_negatives,
            band=band,
            in_order=np.arange(BLOCK_LENGTH, dtype=np.uint32),
        )
        self._first_output, self._damping = len(plan.damping) // 2, plan.damping
        self._scratch = [self._new_scratch() for _ in range(self._threads)]

    def place(self, arrays: dict[str, np.ndarray], step: int | None = None) -> Shared:
        table = aligned_zeros(len(self._damping), self._width)
        table[: self._first_output, : self._plan.d_model] = arrays["input"]
        table[self._first_output :, : self._plan.d_model] = arrays["output"]
        slots = self._plan.shape.blocks * self._layout.slots
        return Shared(table, self._damping, aligned_zeros(slots, self._width))

    def prepare(self, number: int) -> Work:
        shape = self._plan.shape
        steps = np.arange(number * shape.steps, (number + 1) * shape.steps)
        stream = sample_stream(self._read(number), self._plan.chances, shape, self._plan.is_cbow)
        rows = np.empty((shape.steps, shape.blocks, self._layout.slots), np.uint32)
        name_rows(stream.tokens, stream.noise, self._layout, self._first_output, rows)
        owners = np.zeros(rows.shape, np.uint8)
        if self._threads > 1:
            choose_owners(rows, self._threads, np.empty(len(self._damping), np.uint8), owners)
        return Work(
            stream=stream,
            rows=rows.reshape(shape.steps, -1),
            owners=owners.reshape(shape.steps, -1),
            rates=np.array(self._rate_at(steps), np.float32),
            losses=np.zeros((shape.steps, math.ceil(shape.blocks / LOSS_STRIDE), 2)),
            claims=np.zeros(self._threads * 2 * shape.steps, np.int64),
            finished=np.zeros(1, np.int64),
        )

    def advance(self, state: Shared, batch: Work) -> tuple[Shared, np.ndarray]:
        def run(thread: int) -> None:
            run_steps(state, batch, self._layout, *self._scratch[thread], thread)

        list(self._pool.map(run, range(self._threads)))
        return state, batch.losses

    def fetch(self, state: Shared) -> dict[str, np.ndarray]:
        table = state.table[:, : self._plan.d_model]
        return {"input": table[: self._first_output], "output": table[self._first_output :]}

    def _new_scratch(self) -> tuple[Scratch, np.ndarray]:
        by_slot = (aligned_zeros(self._layout.slots, BLOCK_LENGTH) for _ in range(3))
        by_center = (aligned_zeros(BLOCK_LENGTH, self._width) for _ in range(2))
        owned = np.zeros(self._plan.shape.blocks * self._layout.slots, np.uint32)
        return Scratch(*by_slot, *by_center), owned
