"""What both the JAX step and the fused kernel need to know about a run over blocks."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tokenembed.data.sampling import BLOCK_LENGTH, SamplingTables

LOSS_STRIDE = 64  # The loss costs a logarithm a score, so only every 64th block's is measured.
FINAL_RATE = 1e-4  # Of the first step's rate.


class Damping(NamedTuple):
    """Under SGD at some rate, row i steps by gain[i] * rate / (1 + rate * mass[i]).

    A step sums many updates of a frequent row, which would overshoot. `mass` is the curvature that
    a row is expected to meet in one step, so the damped step approaches Newton's.
    """

    gain: np.ndarray
    mass: np.ndarray


@dataclass(frozen=True)
class BlockShape:
    """A round's kept tokens are cut into `blocks` streams. Each step takes a block from each."""

    steps: int
    blocks: int
    window: int
    shared_negatives: int

    @property
    def centers(self) -> int:
        return self.steps * self.blocks * BLOCK_LENGTH


@dataclass(frozen=True)
class BlockPlan:
    shape: BlockShape
    is_cbow: bool
    negatives: int
    sampling: SamplingTables
    damping: dict[str, Damping]  # For the tables `input` and `output`.
