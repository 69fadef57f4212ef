"""Setting up skip-gram and CBOW: their tuned defaults, their damping, and the back end."""

import dataclasses
import functools
import math
from typing import NamedTuple

import numpy as np

from tokenembed.config import TrainConfig
from tokenembed.data import sampling
from tokenembed.data.blocks import BlockPlan, BlockShape, Damping
from tokenembed.data.rounds import Rounds
from tokenembed.data.sampling import BLOCK_LENGTH
from tokenembed.errors import InputError
from tokenembed.training.devices import require_memory
from tokenembed.training.job import Arrays, Inputs, Job, Stepper


class _Defaults(NamedTuple):
    negatives: int
    shared_negatives: int
    subsample: float


_DEFAULTS = {
    "skipgram": _Defaults(negatives=5, shared_negatives=16, subsample=1e-4),
    "cbow": _Defaults(negatives=10, shared_negatives=24, subsample=7e-5),
}
_LEARNING_RATES = {"sgd": 0.05, "adagrad": 0.2, "adam": 0.01}
_STEP_TOKENS = {"cpu": 2048, "gpu": 65_536, "tpu": 65_536}
# The defaults were tuned on a run of this many words. A shorter run needs a higher rate, smaller
# steps so that there are enough of them, and milder subsampling.
_TUNED_WORDS = 85e6
_MIN_STEPS_PER_EPOCH = 128
_MIN_SUBSAMPLED_COUNT = 600
_ROUND_LENGTH = 1 << 20
_MIN_STEPS_PER_ROUND = 64
_MIN_ROWS_TO_CENTER = 100  # The mean of fewer rows is largely their own meaning.


def set_up(inputs: Inputs) -> Job:
    counts = np.array(inputs.vocabulary.counts, np.float64)
    config = _with_defaults(inputs.config, counts.sum())
    assert config.subsample is not None and config.step_tokens and config.negatives
    assert config.shared_negatives and config.devices
    if inputs.corpus.length == 2 * inputs.corpus.counts.sum():
        raise InputError(
            "Every line has one token, so none has a context. Put a sentence on each line."
        )

    keep = sampling.keep_probabilities(counts, config.subsample)
    noise = sampling.noise_probabilities(counts)
    round_length = max(_ROUND_LENGTH, _MIN_STEPS_PER_ROUND * config.step_tokens)
    rounds = Rounds(inputs.corpus, config.epochs, round_length, config.seed)
    blocks = math.ceil(config.step_tokens / BLOCK_LENGTH / config.devices) * config.devices
    slots = 2 * (BLOCK_LENGTH + config.window) + config.shared_negatives
    require_memory(config, 2 * len(counts) * config.d_model, 3 * blocks * slots * config.d_model)
    steps = math.ceil(rounds.capacity(keep) / (blocks * BLOCK_LENGTH))
    step_tokens = min(blocks * BLOCK_LENGTH, counts @ keep)
    plan = BlockPlan(
        shape=BlockShape(steps, blocks, config.window, config.shared_negatives),
        is_cbow=config.model == "cbow",
        negatives=config.negatives,
        sampling=sampling.sampling_tables(keep, noise),
        damping=_damping(
            config, step_tokens * counts * keep / (counts @ keep), step_tokens * noise
        ),
    )
    return Job(
        config=config,
        stepper=_stepper(plan, rounds, config, inputs),
        rounds_per_epoch=rounds.per_epoch,
        loss_limit=5 * (1 + config.negatives) * math.log(2),  # Five times an untrained model's.
        initial=functools.partial(_initial_tables, len(counts), config),
        finish=functools.partial(_model_arrays, is_cbow=plan.is_cbow),
    )


def _with_defaults(config: TrainConfig, tokens: float) -> TrainConfig:
    tuned = _DEFAULTS[config.model]
    fitting_step = 2 ** int(math.log2(max(tokens / _MIN_STEPS_PER_EPOCH, BLOCK_LENGTH)))
    shortness = min(max((_TUNED_WORDS / (tokens * config.epochs)) ** 0.3, 1), 3)
    rate = _LEARNING_RATES[config.optimizer] * shortness
    if config.model == "skipgram" and config.optimizer == "sgd":
        rate *= min(6 / (config.window + 1), 1) ** 0.75  # A wider window sums more pairs.
    defaults = {
        "negatives": tuned.negatives,
        "shared_negatives": max(tuned.shared_negatives, 4 * math.ceil((config.negatives or 0) / 2)),
        "subsample": min(max(tuned.subsample, _MIN_SUBSAMPLED_COUNT / tokens), 1),
        "learning_rate": round(rate, 3),
        "step_tokens": min(_STEP_TOKENS[config.platform], fitting_step),
    }
    open_values = {name: value for name, value in defaults.items() if getattr(config, name) is None}
    return dataclasses.replace(config, **open_values)


def _damping(config: TrainConfig, seen: np.ndarray, drawn: np.ndarray) -> dict[str, Damping]:
    """`seen` and `drawn` are how often a step has a token as a centre, and as one negative."""
    pairs = config.window + 1  # A centre's, under a shrinking window.
    negatives = config.negatives or 0
    gains, masses = (1, 1), (2 * seen * pairs, (seen + drawn * negatives / 5) * pairs)
    if config.model == "cbow":
        # As in word2vec.c, each context gets its mean's whole gradient, not its share of it.
        gains, masses = (pairs, 1), (2 * seen * pairs, (seen + drawn) * max(negatives, 5))
    return {
        table: Damping(np.full(len(mass), gain, np.float32), mass.astype(np.float32))
        for table, gain, mass in zip(("input", "output"), gains, masses, strict=True)
    }


def _initial_tables(vocab_size: int, config: TrainConfig) -> Arrays:
    shape = (vocab_size, config.d_model)
    table = np.random.default_rng([config.seed, 2]).random(shape, np.float32)
    table -= 0.5
    table /= math.sqrt(config.d_model)
    return {"input": table, "output": np.zeros(shape, np.float32)}


def _model_arrays(tables: Arrays, is_cbow: bool) -> Arrays:
    """A token's vector is its row as a centre, less the mean that all those rows share.

    For CBOW that is the output table, which answers more analogies than the input table does.
    """
    center, context = ("output", "input") if is_cbow else ("input", "output")
    mean = tables[center].mean(0, dtype=np.float64).astype(np.float32)
    mean *= len(tables[center]) >= _MIN_ROWS_TO_CENTER
    return {"embeddings": tables[center] - mean, "mean": mean, "context": tables[context]}


def _stepper(plan: BlockPlan, rounds: Rounds, config: TrainConfig, inputs: Inputs) -> Stepper:
    # Each back end is imported only if chosen: JAX takes seconds to start.
    if config.backend == "kernel":
        from tokenembed.kernel.stepper import KernelStepper

        return KernelStepper(plan, rounds, config, inputs.pool, inputs.threads)

    from tokenembed.models import word2vec
    from tokenembed.models.blocks import sample_blocks
    from tokenembed.training.jax_stepper import JaxStepper

    return JaxStepper(
        config,
        objective=(word2vec.cbow if plan.is_cbow else word2vec.skipgram)(plan.negatives),
        damping=plan.damping,
        total_steps=len(rounds) * plan.shape.steps,
        read=rounds.read,
        batches=functools.partial(sample_blocks, shape=plan.shape),
        constants=plan.sampling,
    )
