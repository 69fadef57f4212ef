"""Setting up GloVe: counting, then damped steps over blocks of counts."""

import functools
import math

import numpy as np

from tokenembed.data.blocks import Damping
from tokenembed.data.cooccurrence import count_cooccurrences
from tokenembed.data.count_blocks import RowTotals, write_blocks
from tokenembed.data.sampling import BLOCK_LENGTH
from tokenembed.errors import InputError
from tokenembed.models.glove import glove
from tokenembed.training.devices import require_memory
from tokenembed.training.jax_stepper import JaxStepper, table_learner
from tokenembed.training.job import Arrays, Inputs, Job
from tokenembed.training.tables import USUAL_NORM, random_table, shared_mean
from tokenembed.training.warm_start import WarmStart

_LEARNING_RATES = {"sgd": 0.125, "adagrad": 0.2, "adam": 0.01}
_STEP_PAIRS = {"cpu": 2048, "gpu": 262_144, "tpu": 262_144}
_MIN_STEPS_PER_EPOCH = 128
_CURVATURE = 2  # Of the loss, for each unit of weight in a row.
_LOSS_LIMIT = 100  # An error of 14 in a count's logarithm.


def set_up(inputs: Inputs) -> Job:
    config, size = inputs.config, len(inputs.vocabulary)
    require_memory(
        config, 2 * size * (config.d_model + 1), 3 * (config.step_tokens or 0) * config.d_model
    )
    rows = count_cooccurrences(inputs.corpus, size, config.window, inputs.scratch, inputs.threads)
    data = write_blocks(
        rows, config.x_max, inputs.scratch / "counts.bin", config.seed, inputs.threads
    )
    if not data.size:
        raise InputError("No two kept tokens share a line. Put a sentence on each line.")
    fitting = math.ceil(data.size / _MIN_STEPS_PER_EPOCH) * BLOCK_LENGTH
    config = config.with_defaults(
        learning_rate=_LEARNING_RATES[config.optimizer],
        step_tokens=min(_STEP_PAIRS[config.platform], fitting),
    )
    assert config.step_tokens and config.devices
    blocks = math.ceil(config.step_tokens / BLOCK_LENGTH / config.devices) * config.devices
    steps = math.ceil(data.round_blocks / blocks)
    pace = inputs.warm.pace if inputs.warm else np.ones(size, np.float32)
    learner = table_learner(
        config,
        glove(config.x_max),
        damping=_damping(data.totals, min(blocks / data.size, 1), pace),
        total_steps=config.epochs * data.rounds_per_epoch * steps,
    )
    scale = inputs.warm.scale_to(USUAL_NORM) if inputs.warm else 1
    return Job(
        config=config,
        stepper=JaxStepper(config, learner, lambda number: data.read(number, steps, blocks)),
        rounds_per_epoch=data.rounds_per_epoch,
        loss_limit=_LOSS_LIMIT,
        initial=functools.partial(_initial_tables, inputs, data.totals, scale),
        finish=functools.partial(_model_arrays, warm=inputs.warm, scale=scale),
    )


def _damping(totals: RowTotals, step_share: float, pace: np.ndarray) -> dict[str, Damping]:
    in_step = totals.weights * step_share
    in_block = totals.weights / np.maximum(totals.blocks, 1)  # A centre meets these all at once.
    masses = {"input": in_step + in_block, "output": in_step + in_block / BLOCK_LENGTH}
    return {
        table: Damping(
            pace if table == "input" else np.ones_like(pace), (_CURVATURE * mass).astype(np.float32)
        )
        for table, mass in masses.items()
    }


def _initial_tables(inputs: Inputs, totals: RowTotals, scale: float) -> Arrays:
    """The biases start where they explain each row's mean."""
    row_means = totals.weighted_logs / np.maximum(totals.weights, 1e-9)
    biases = row_means - totals.weighted_logs.sum() / totals.weights.sum() / 2
    tables = {}
    for stream, name in enumerate(("input", "output"), 4):
        vectors = random_table(len(biases), inputs.config, stream) / 4
        if inputs.warm and name == "input":
            inputs.warm.fill(vectors, inputs.warm.vectors * scale)
        tables[name] = np.column_stack([vectors, biases]).astype(np.float32)
    return tables


def _model_arrays(tables: Arrays, warm: WarmStart | None, scale: float) -> Arrays:
    """A token's vector is the sum of its two rows, less the mean that all those sums share.

    After a warm start it is the centre's row alone, which is the one that started from the source.
    """
    center, context = tables["input"][:, :-1] / scale, tables["output"][:, :-1] * scale
    sums = center if warm else center + context
    mean = np.zeros_like(sums[0]) if warm else shared_mean(sums)
    biases = np.column_stack([tables["input"][:, -1], tables["output"][:, -1]])
    return {"embeddings": sums - mean, "mean": mean, "context": context, "biases": biases}
