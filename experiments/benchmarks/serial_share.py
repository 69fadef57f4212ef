"""How much of a default run no further core can shorten, and the speed that this allows.

Whatever threads can share runs in a pool, even a pool of one. So the main thread's processor time
is the serial part. Decompression is serial too, but runs beside it. The estimates are Amdahl's
law: they leave out the threads' waiting and the limits of memory.
"""

import tempfile
import time

from absl import app, flags

import tokenembed as te
from experiments.benchmarks.measure import print_header, print_row

CORPUS = flags.DEFINE_string("corpus", None, "Raw text.", required=True)
_CORES = (2, 8, 16, 64)
_MOST_THREADS = 32  # That the default step occupies.


def main(argv: list[str]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        te.train(CORPUS.value, te.TrainConfig(threads=1), folder)
    serial, total = time.thread_time(), time.process_time()
    speeds = (total / (serial + (total - serial) / min(cores, _MOST_THREADS)) for cores in _CORES)
    print_header("Seconds", "Serial", "Share", *(f"{cores} cores" for cores in _CORES))
    print_row(*(f"{value:.2f}" for value in (total, serial, serial / total, *speeds)))


if __name__ == "__main__":
    app.run(main)
