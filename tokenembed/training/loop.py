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
Scorer = Callable[[Arrays], Record]


class Interrupted(KeyboardInterrupt):
    """A signal stopped the run, after a checkpoint."""


class _Metrics:
    """A record for each round, made once its loss has come back, and checked for divergence."""

    def __init__(self, job: Job, words_per_round: float, records: list[Record], path: Path) -> None:
        self.records = list(records)
        self._job, self._words_per_round, self._path = job, words_per_round, path
        self._in_flight: deque[Any] = deque()
        path.write_bytes(json_lines_bytes(records))

    def expect(self, losses: Any) -> None:
        self._in_flight.append(losses)
        if len(self._in_flight) > _ROUNDS_IN_FLIGHT:
            self._record_oldest({})

    def settle(self, arrays: Arrays, score: Scorer | None) -> Arrays:
        """Records every round up to the one that gave `arrays`, and gives those back if sound."""
        while len(self._in_flight) > 1:
            self._record_oldest({})
        is_finite = all(np.isfinite([array.min(), array.max()]).all() for array in arrays.values())
        self._record_oldest(score(arrays) if score and is_finite else {})
        if not is_finite:
            raise self._divergence(len(self.records), "some vectors are no longer finite")
        return arrays

    def _record_oldest(self, scores: Record) -> None:
        done = len(self.records) + 1
        loss, weight = np.asarray(self._in_flight.popleft(), np.float64).reshape(-1, 2).sum(0)
        mean = float(loss / weight) if weight else None
        if mean is not None and not mean <= self._job.loss_limit:
            raise self._divergence(done, f"the loss reached {mean:.3g}")
        epoch = round(done / self._job.rounds_per_epoch, 4)
        words = round(done * self._words_per_round)
        self.records.append({"epoch": epoch, "words": words, "loss": mean, **scores})
        with open(self._path, "ab") as stream:
            stream.write(json_lines_bytes(self.records[-1:]))

    def _divergence(self, rounds_done: int, symptom: str) -> DivergenceError:
        return DivergenceError(
            f"Training diverged by epoch {rounds_done / self._job.rounds_per_epoch:.2f}: "
            f"{symptom}. No model was saved. "
            f"Lower --learning_rate from {self._job.config.learning_rate:g}."
        )


def run_loop(
    job: Job,
    inputs: Inputs,
    start: Checkpoint,
    metrics_path: Path,
    checkpoint_path: Path | None,
    score: Scorer | None,
) -> tuple[Arrays, list[Record]]:
    """Trains from `start` to the end. Gives the final state, and a record for each round."""
    stepper, config = job.stepper, job.config
    words = int(inputs.corpus.counts.sum()) / job.rounds_per_epoch
    metrics = _Metrics(job, words, start.metrics, metrics_path)
    state = stepper.place(start.arrays)
    start.arrays.clear()  # The stepper has its own copy.
    ahead = 1 + inputs.threads // _THREADS_PER_PREPARER
    batches = map_ahead(stepper.prepare, range(start.rounds_done, start.rounds), inputs.pool, ahead)
    next_save = time.monotonic() + config.checkpoint_seconds
    with (
        _deferred_signals(checkpoint_path is not None or config.processes > 1) as signalled,
        progress("Training", "words", start.rounds * words, start.rounds_done * words) as advance,
    ):
        for done, batch in enumerate(batches, start.rounds_done + 1):
            state, losses = stepper.advance(state, batch)
            metrics.expect(losses)
            advance(words)
            if done == start.rounds:
                break
            must_stop = any_process(config, bool(signalled), after=(state, losses))
            scorer = score if done % job.rounds_per_epoch == 0 else None
            if checkpoint_path and (must_stop or time.monotonic() >= next_save):
                arrays = metrics.settle(stepper.fetch(state), scorer)
                reached = start._replace(arrays=arrays, rounds_done=done, metrics=metrics.records)
                write_checkpoint(reached, checkpoint_path)
                del arrays, reached
                next_save = time.monotonic() + config.checkpoint_seconds
            elif scorer:
                metrics.settle(stepper.fetch(state), scorer)
            if must_stop:
                raise Interrupted(
                    f"Stopped at {done / start.rounds:.0%}. Run the same command to resume."
                )
    return metrics.settle(stepper.fetch(state), score), metrics.records


@contextlib.contextmanager
def _deferred_signals(is_wanted: bool) -> Iterator[list[float]]:
    """Gives the times of SIGINT and SIGTERM. One that comes a second after the first acts as usual.

    Wrappers such as `timeout` deliver one signal twice at once.
    """
    signalled: list[float] = []
    can_handle = is_wanted and threading.current_thread() is threading.main_thread()
    previous = {
        number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM) if can_handle
    }

    def restore() -> None:
        for number, handler in previous.items():
            signal.signal(number, handler or signal.SIG_DFL)

    def handle(number: int, frame: object) -> None:
        signalled.append(time.monotonic())
        if signalled[-1] - signalled[0] > 1:
            restore()
            signal.raise_signal(number)

    for number in previous:
        signal.signal(number, handle)
    try:
        yield signalled
    finally:
        restore()
