"""The step's share of its limit: its rate beside that of only gathering and scattering its rows.

The variants take turns on the same rounds, so that a noisy machine slows them alike.
"""

import dataclasses
import statistics
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import jax
import numpy as np
from absl import app, flags

from experiments.benchmarks.measure import print_header, print_row
from tokenembed.config import TrainConfig
from tokenembed.data.corpus import Corpus
from tokenembed.jit import compiled
from tokenembed.kernel.simd import LANES, load, multiply_add, splat, store
from tokenembed.kernel.tiles import prefetch_row
from tokenembed.parallel import core_count
from tokenembed.training import word2vec
from tokenembed.training.job import Inputs
from tokenembed.training.run import placed
from tokenembed.training.tokenizing import encode_corpus

CORPUS = flags.DEFINE_string("corpus", None, "Raw text.", required=True)
PLATFORM = flags.DEFINE_string("platform", "auto", "Where the JAX step runs.")
ROUNDS = flags.DEFINE_integer("rounds", 16, "How many to time.")


@compiled
def _move_rows(table: np.ndarray, rows: np.ndarray, buffer: np.ndarray) -> None:
    for step in range(len(rows)):
        for is_scatter in range(2):
            for slot in range(rows.shape[1]):
                prefetch_row(table, rows[step, min(slot + 8, rows.shape[1] - 1)])
                row = rows[step, slot]
                for column in range(0, table.shape[1], LANES):
                    lanes = load(table, row, column)
                    if is_scatter:
                        moved = multiply_add(splat(1e-9), load(buffer, slot, column), lanes)
                        store(table, row, column, moved)
                    else:
                        store(buffer, slot, column, lanes)


def _scan_rows(table: jax.Array, rows: jax.Array) -> jax.Array:
    def step(table: jax.Array, ids: jax.Array) -> tuple[jax.Array, None]:
        gathered = table.at[ids].get(mode="promise_in_bounds")
        return table.at[ids].add(1e-9 * gathered, mode="promise_in_bounds"), None

    return jax.lax.scan(step, table, rows)[0]


def _seconds(inputs: Inputs, on_jax: TrainConfig) -> dict[str, float]:
    """The median for a round."""

    def runner(
        config: TrainConfig, threads: int
    ) -> tuple[Callable[[int], Any], Callable[..., Any], Any]:
        job = word2vec.set_up(dataclasses.replace(inputs, config=config, threads=threads))
        return (
            job.stepper.prepare,
            lambda state, batch: job.stepper.advance(state, batch)[0],
            job.stepper.place(job.initial()),
        )

    prepare, _, shared = runner(inputs.config, 1)
    scan_rows = jax.jit(_scan_rows, donate_argnums=0)
    table = jax.device_put(
        shared.table[:, : on_jax.d_model].copy(), jax.devices(on_jax.platform)[0]
    )
    variants: dict[str, Any] = {
        "kernel rows only": (
            prepare,
            lambda state, work: _move_rows(shared.table, work.rows, shared.gradients),
            None,
        ),
        "kernel": runner(inputs.config, 1),
        "kernel on all cores": runner(inputs.config, core_count()),
        "jax rows only": (lambda number: prepare(number).rows.astype(np.int32), scan_rows, table),
        "jax": runner(on_jax, 1),
    }
    states = {name: state for name, (_, _, state) in variants.items()}
    seconds: dict[str, list[float]] = {name: [] for name in variants}
    for number in range(ROUNDS.value + 1):
        for name, (prepare_round, advance, _) in variants.items():
            batch, started = prepare_round(number), time.perf_counter()
            states[name] = jax.block_until_ready(advance(states[name], batch))
            seconds[name].append(time.perf_counter() - started)
    return {name: statistics.median(times[1:]) for name, times in seconds.items()}


def main(argv: list[str]) -> None:
    on_jax = placed(TrainConfig(backend="jax", platform=PLATFORM.value, epochs=ROUNDS.value + 1))
    step_tokens = None if on_jax.platform == "cpu" else 65_536
    config = dataclasses.replace(on_jax, backend="kernel", platform="cpu", step_tokens=step_tokens)
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(core_count()) as pool:
        _, corpus = encode_corpus(Corpus(str(CORPUS.value), config), config, Path(folder))
        inputs = Inputs(
            config, corpus, corpus.vocabulary(str(CORPUS.value), 5), Path(folder), pool, 1
        )
        words = corpus.counts.sum() / word2vec.set_up(inputs).rounds_per_epoch
        seconds = _seconds(inputs, on_jax)
    print_header("Step", "Million corpus words a second", "Share of rows only")
    for name, elapsed in seconds.items():
        limit = seconds[name.split()[0] + " rows only"]
        print_row(
            name,
            f"{words / elapsed / 1e6:.1f}",
            f"{limit / elapsed:.0%}" if name in ("kernel", "jax") else "",
        )


if __name__ == "__main__":
    app.run(main)
