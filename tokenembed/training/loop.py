"""The one training loop: rounds, metrics, divergence, checkpoints and signals."""

import contextlib
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from tokenembed.errors import DivergenceError
from tokenembed.files import json_lines_bytes
from tokenembed.formats.checkpoint import Checkpoint, write_checkpoint
from tokenembed.parallel import map_ahead
from tokenembed.reporting import progress
from tokenembed.training.devices import any_process
from tokenembed.training.job import Arrays, Inputs, Job

_ROUNDS_IN_FLIGHT = 2  # A loss is fetched this late, so that the device always has work queued.
_THREADS_PER_PREPARER = 8

Record = dict[str, Any]


class Interrupted(KeyboardInterrupt):
    """A signal stopped the run, after a checkpoint."""


def run_loop(
    job: Job,
    inputs: Inputs,
    start: Checkpoint,
    metrics_path: Path,
    checkpoint_path: Path | None,
    score: Callable[[Arrays], Record] | None,
) -> tuple[Arrays, list[Record]]:
    """Trains from `start` to the end. Gives the final state, and a record for each round."""
    stepper, config = job.stepper, job.config
    words_per_round = int(inputs.corpus.counts.sum()) / job.rounds_per_epoch
    state, metrics = stepper.place(start.arrays), list(start.metrics)
    start.arrays.clear()  # The stepper has its own copy.
    metrics_path.write_bytes(json_lines_bytes(metrics))
    in_flight: deque[Any] = deque()

    def record_oldest(extra: Record) -> None:
        done = len(metrics) + 1
        loss, weight = np.asarray(in_flight.popleft(), np.float64).reshape(-1, 2).sum(0)
        if not loss <= job.loss_limit * weight + 1e-6:
            raise _divergence(
                job, done, f"the loss reached {loss / weight if weight else loss:.3g}"
            )
        epoch, words = round(done / job.rounds_per_epoch, 4), round(done * words_per_round)
        metrics.append(
            {"epoch": epoch, "words": words, "loss": loss / weight if weight else None, **extra}
        )
        with open(metrics_path, "ab") as stream:
            stream.write(json_lines_bytes(metrics[-1:]))
        advance(words_per_round)

    def settled_arrays(scorer: Callable[[Arrays], Record] | None) -> Arrays:
        while len(in_flight) > 1:
            record_oldest({})
        arrays = stepper.fetch(state)
        is_finite = all(np.isfinite([array.min(), array.max()]).all() for array in arrays.values())
        record_oldest(scorer(arrays) if scorer and is_finite else {})
        if not is_finite:
            raise _divergence(job, len(metrics), "some vectors are no longer finite")
        return arrays

    numbers = range(start.rounds_done, start.rounds)
    batches = map_ahead(
        stepper.prepare, numbers, inputs.pool, 1 + inputs.threads // _THREADS_PER_PREPARER
    )
    saved_at = time.monotonic()
    with (
        _deferred_signals(checkpoint_path is not None or config.processes > 1) as signalled,
        progress(
            "Training", "words", start.rounds * words_per_round, numbers.start * words_per_round
        ) as advance,
    ):
        for done, batch in enumerate(batches, numbers.start + 1):
            state, losses = stepper.advance(state, batch)
            in_flight.append(losses)
            if done == start.rounds:
                break
            must_stop = any_process(config, signalled.is_set(), after=(state, losses))
            must_save = checkpoint_path and (
                must_stop or time.monotonic() - saved_at >= config.checkpoint_seconds
            )
            scorer = score if done % job.rounds_per_epoch == 0 else None
            if must_save or scorer:
                reached = start._replace(
                    arrays=settled_arrays(scorer), rounds_done=done, metrics=metrics
                )
                if must_save and checkpoint_path:
                    write_checkpoint(reached, checkpoint_path)
                    saved_at = time.monotonic()
                del reached
            elif len(in_flight) > _ROUNDS_IN_FLIGHT:
                record_oldest({})
            if must_stop:
                raise Interrupted(
                    f"Stopped at {done / start.rounds:.0%}. Run the same command to resume."
                )
        return settled_arrays(score), metrics


def _divergence(job: Job, rounds_done: int, symptom: str) -> DivergenceError:
    return DivergenceError(
        f"Training diverged by epoch {rounds_done / job.rounds_per_epoch:.2f}: {symptom}. "
        f"No model was saved. Lower --learning_rate from {job.config.learning_rate:g}."
    )


@contextlib.contextmanager
def _deferred_signals(is_wanted: bool) -> Iterator[threading.Event]:
    """The first SIGINT or SIGTERM only sets the event. A second acts as usual."""
    signalled = threading.Event()
    can_handle = is_wanted and threading.current_thread() is threading.main_thread()
    previous = {
        number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM) if can_handle
    }

    def restore() -> None:
        for number, handler in previous.items():
            signal.signal(number, handler or signal.SIG_DFL)

    def handle(*_: object) -> None:
        signalled.set()
        restore()

    for number in previous:
        signal.signal(number, handle)
    try:
        yield signalled
    finally:
        restore()
