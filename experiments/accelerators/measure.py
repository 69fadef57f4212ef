"""For whoever has an accelerator: checks each model against the CPU, and times several steps.

It prints the tables of docs/hardware.md. With 17 million words it is meant to take some minutes.
"""

import functools
import tempfile
import time
from typing import Any
from unittest import mock

import jax
import numpy as np
from absl import app, flags

import tokenembed as te
from experiments.benchmarks.measure import print_header, print_row
from tokenembed.analysis.benchmarks import load_benchmarks
from tokenembed.analysis.evaluation import headline_scores
from tokenembed.config import MODELS
from tokenembed.data.demo import demo_text
from tokenembed.training.jax_stepper import JaxStepper

CORPUS = flags.DEFINE_string("corpus", None, "English text.", required=True)
PLATFORM = flags.DEFINE_enum("platform", "gpu", ["gpu", "tpu", "cpu"], "`cpu` only tries this out.")
STEPS = flags.DEFINE_list("steps", "16384,65536,262144", "Values of --step_tokens for skip-gram.")
EPOCHS = flags.DEFINE_integer("epochs", 5, "Of each timed run.")
_LEAST_COSINE = 0.99


def agreement(model: str) -> float:
    """The least cosine between a token's vectors from the two platforms, after a short run."""
    lines = demo_text("en", 1500).splitlines()
    if model == "classifier":
        lines = [f"__label__{len(line) % 3} {line}" for line in lines]
    step = {} if model == "classifier" else {"step_tokens": 512}
    settings: Any = {"model": model, "epochs": 1, "d_model": 32, "progress": False, **step}
    here, there = (
        te.train(lines, te.TrainConfig(platform=platform, backend="jax", **settings)).matrix
        for platform in ("cpu", PLATFORM.value)
    )
    lengths = np.linalg.norm(here, axis=1) * np.linalg.norm(there, axis=1)
    return float(((here * there).sum(1) / lengths)[lengths > 0].min())


def timed(name: str, cache: str, **settings: Any) -> None:
    """The rate runs from the end of the first round, which compiles, to the last one's result."""
    moments: list[float] = []
    advance, fetch = JaxStepper.advance, JaxStepper.fetch

    def advanced(*arguments: Any) -> Any:
        result = advance(*arguments)
        if not moments:
            jax.block_until_ready(result)
        moments.append(time.perf_counter())
        return result

    def fetched(stepper: JaxStepper, state: Any) -> Any:
        jax.block_until_ready(state)
        moments[-1] = time.perf_counter()
        return fetch(stepper, state)

    config, started = (
        te.TrainConfig(cache_dir=cache, epochs=EPOCHS.value, **settings),
        time.perf_counter(),
    )
    with mock.patch.multiple(JaxStepper, advance=advanced, fetch=fetched):
        vectors = te.train(str(CORPUS.value), config)
    seconds, rate = time.perf_counter() - started, "-"
    if len(moments) > 1:
        words = vectors.metrics[-1]["words"] - vectors.metrics[0]["words"]
        rate = f"{words / (moments[-1] - moments[0]) / 1e6:.1f}"
    scores = headline_scores(vectors, load_benchmarks("google,men")).values()
    step = vectors.info["config"]["step_tokens"]
    print_row(name, f"{step:,}", f"{seconds:.1f}", rate, *(score.value for score in scores))


def main(argv: list[str]) -> None:
    device = jax.devices(PLATFORM.value)[0].device_kind
    print(f"{device}, JAX {jax.__version__}\n")
    print_header("Model", "Least cosine to the CPU's vectors")
    cosines = []
    for model in MODELS:
        cosines.append(agreement(model))
        print_row(model, f"{cosines[-1]:.5f}")
    print()
    print_header("Run", "Step", "Seconds", "Million words a second", "Analogies", "MEN")
    with tempfile.TemporaryDirectory() as cache:
        te.train(str(CORPUS.value), te.TrainConfig(cache_dir=cache, epochs=1, backend="kernel"))
        timed("skipgram, the CPU kernel", cache, backend="kernel")
        there = functools.partial(timed, cache=cache, platform=PLATFORM.value, backend="jax")
        for step in STEPS.value:
            there("skipgram", step_tokens=int(step))
        for model in ("cbow", "fasttext", "glove"):
            there(model, model=model)
    if min(cosines) < _LEAST_COSINE:
        raise SystemExit("A model's vectors differ from the CPU's.")


if __name__ == "__main__":
    app.run(main)
