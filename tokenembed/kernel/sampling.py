"""The compiled twin of `data.device_blocks`: the same tokens and noise, bit for bit."""

from typing import NamedTuple

import numpy as np

from tokenembed.data.blocks import BlockShape
from tokenembed.data.rounds import Round
from tokenembed.data.sampling import SamplingTables
from tokenembed.jit import compiled, helper


class Stream(NamedTuple):
    """The kept tokens, with a window of padding at each end, where `lines` is -1."""

    tokens: np.ndarray
    lines: np.ndarray
    noise: np.ndarray  # (steps * blocks * shared_negatives,)
    draws: np.ndarray  # For each centre, what sets CBOW's window.


def sample_stream(data: Round, chances: SamplingTables, shape: BlockShape, is_cbow: bool) -> Stream:
    length = shape.centers + 2 * shape.window
    stream = Stream(
        tokens=np.zeros(length, np.int32),
        lines=np.full(length, -1, np.int32),
        noise=np.empty(shape.steps * shape.blocks * shape.shared_negatives, np.int32),
        draws=np.empty(shape.centers if is_cbow else 0, np.float32),
    )
    _sample(*data, *chances, shape.window, *stream)
    return stream


@helper
def _random_bits(key: np.uint32, counter: int) -> np.uint32:
    bits = np.uint32(counter * 0x9E3779B9) ^ key
    bits = np.uint32((bits ^ bits >> 16) * 0x85EBCA6B)
    bits = np.uint32((bits ^ bits >> 13) * 0xC2B2AE35)
    return np.uint32(bits ^ bits >> 16)


@compiled
def _sample(
    ids: np.ndarray, keys: np.ndarray,
    keep: np.ndarray, accept: np.ndarray, alias: np.ndarray, window: int,
    tokens: np.ndarray, lines: np.ndarray, noise: np.ndarray, draws: np.ndarray,
) -> None:  # fmt: skip
    vocab_size = np.uint32(len(accept))
    kept, line = window, 0
    for i in range(len(ids)):
        line += ids[i] < 0
        tokens[kept], lines[kept] = ids[i], line  # Written always: a branch would be mispredicted.
        is_kept = _random_bits(keys[0], i) >> 1 < keep[min(np.uint32(ids[i]), vocab_size)]
        kept += is_kept & (kept < len(tokens) - window)
    tokens[kept], lines[kept] = 0, -1
    for i in range(len(noise)):
        token = _random_bits(keys[1], i) % vocab_size
        is_accepted = _random_bits(keys[2], i) >> 1 < accept[token]
        noise[i] = alias[token] + is_accepted * (np.int64(token) - alias[token])
    for i in range(len(draws)):
        draws[i] = (_random_bits(keys[3], i) >> 8) / 2**24
