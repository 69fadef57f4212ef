"""Co-occurrence counts as GloVe trains on them: on disk, in blocks of a centre and 16 contexts."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tokenembed.data.cooccurrence import Rows
from tokenembed.data.sampling import BLOCK_LENGTH
from tokenembed.jit import compiled
from tokenembed.parallel import map_in_threads

_SEGMENT_BLOCKS = 256
_ROUND_SEGMENTS = 1024
BLOCK = np.dtype(
    [
        ("center", np.int32),
        ("contexts", np.int32, BLOCK_LENGTH),
        ("counts", np.float32, BLOCK_LENGTH),
    ]
)  # A count of 0 is padding.


class RowTotals(NamedTuple):
    """Each is (V,). The matrix is symmetric, so they hold for its columns too."""

    blocks: np.ndarray
    weights: np.ndarray
    weighted_logs: np.ndarray  # The sum of weight × log count.


@dataclass(frozen=True)
class CountBlocks:
    path: Path
    totals: RowTotals
    seed: int

    @property
    def size(self) -> int:
        return int(self.totals.blocks.sum())

    @property
    def rounds_per_epoch(self) -> int:
        return math.ceil(self.size / _SEGMENT_BLOCKS / _ROUND_SEGMENTS)

    @property
    def round_blocks(self) -> int:
        """The most that a round has."""
        segments = math.ceil(self.size / _SEGMENT_BLOCKS / self.rounds_per_epoch)
        return min(segments * _SEGMENT_BLOCKS, self.size)

    def read(self, number: int, steps: int, blocks: int) -> dict[str, np.ndarray]:
        """A round's fields, shuffled, with the leading axes (steps, blocks)."""
        epoch, part = divmod(number, self.rounds_per_epoch)
        count = math.ceil(self.size / _SEGMENT_BLOCKS)
        segments = np.random.default_rng([self.seed, 0, epoch]).permutation(count)
        records, filled = np.zeros((steps * blocks, BLOCK.itemsize), np.uint8), 0
        with open(self.path, "rb", buffering=0) as stream:
            for segment in np.sort(segments[part :: self.rounds_per_epoch]).tolist():
                stream.seek(segment * _SEGMENT_BLOCKS * BLOCK.itemsize)
                room = records[filled : filled + _SEGMENT_BLOCKS]
                filled += stream.readinto(room.data) // BLOCK.itemsize
        order = np.random.default_rng([self.seed, 1, number]).permutation(len(records))
        shuffled = records.take(order, axis=0).view(BLOCK).reshape(steps, blocks)
        return {name: np.ascontiguousarray(shuffled[name]) for name in BLOCK.names or ()}


def write_blocks(
    batches: Iterable[Rows], x_max: float, path: Path, seed: int, threads: int | None
) -> CountBlocks:
    def deal(rows: Rows) -> tuple[np.ndarray, RowTotals]:
        sizes = -(-rows.lengths // BLOCK_LENGTH)
        blocks = np.zeros(sizes.sum(), BLOCK)
        places = np.random.default_rng([seed, 3, rows.first]).permutation(len(blocks))
        _deal(rows.first, rows.lengths, rows.entries, places, blocks)
        counts = np.append(rows.entries["count"], np.float32(1))  # For a last row that is empty.
        logs = np.log(counts)
        weights = np.exp(0.75 * np.minimum(logs - math.log(x_max), 0))
        weights[-1] = 0
        starts = rows.lengths.cumsum() - rows.lengths
        sums = (np.add.reduceat(terms, starts) * (sizes > 0) for terms in (weights, weights * logs))
        return blocks, RowTotals(sizes, *sums)

    parts = []
    with open(path, "wb") as stream:
        for blocks, totals in map_in_threads(deal, batches, threads):
            stream.write(blocks.data)
            parts.append(totals)
    return CountBlocks(path, RowTotals(*map(np.concatenate, zip(*parts, strict=True))), seed)


@compiled
def _deal(
    first: int, lengths: np.ndarray, entries: np.ndarray, places: np.ndarray, blocks: np.ndarray
) -> None:
    """A row's frequent contexts come first. Dealt like cards, they spread over its blocks."""
    start = dealt = 0
    for row in range(len(lengths)):
        size = (lengths[row] + BLOCK_LENGTH - 1) // BLOCK_LENGTH
        for nth in range(size):
            block = blocks[places[dealt + nth]]
            block.center = first + row
            for slot in range((lengths[row] - nth + size - 1) // size):
                entry = entries[start + nth + slot * size]
                block.contexts[slot], block.counts[slot] = entry.column, entry.count
        start, dealt = start + lengths[row], dealt + size
