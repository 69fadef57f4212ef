"""Setting up ELMo, BERT and GPT: their shape, their windows, and their held-out loss."""

import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from flax import nnx

from tokenembed.config import TrainConfig
from tokenembed.data.encoded import LINE_BREAK, EncodedCorpus
from tokenembed.data.rounds import Rounds
from tokenembed.data.sampling import noise_probabilities
from tokenembed.data.windows import (
    Candidates,
    Windows,
    draw_candidates,
    inclusion_chances,
    make_windows,
)
from tokenembed.errors import UsageError
from tokenembed.formats.encoder_shape import BREAK, KEY, SPECIAL_ROWS, TABLE, UNKNOWN, EncoderShape
from tokenembed.models.encoders import TOKEN_BIAS, new_encoder, token_loss, weights_of
from tokenembed.training.dense import dense_learner
from tokenembed.training.devices import require_memory
from tokenembed.training.jax_stepper import JaxStepper, without_optimizer
from tokenembed.training.job import Arrays, Inputs, Job
from tokenembed.training.warm_start import has_layers

_LEARNING_RATES = {"elmo": 0.01, "bert": 0.004, "gpt": 0.004}  # At a d_model of 100.
_STEP_TOKENS = {"cpu": 1024, "gpu": 16_384, "tpu": 16_384}
_MIN_STEPS_PER_EPOCH = 256
_STEPS_PER_ROUND = 64
_CANDIDATES = 512
_MAX_HELD_OUT_TOKENS = 40_000
_SPECIALS = -UNKNOWN


def set_up(inputs: Inputs) -> Job:
    config, size = _with_defaults(inputs.config, inputs.corpus.length), len(inputs.vocabulary)
    assert config.step_tokens and config.devices and config.shared_negatives
    corpus, shape, length = inputs.corpus, _shape(config, inputs), config.context_length
    windows = math.ceil(config.step_tokens / length / config.devices) * config.devices
    _require_memory(config, size, windows * length)
    rounds = Rounds(corpus, config.epochs, _STEPS_PER_ROUND * windows * length, config.seed)
    steps = math.ceil(len(rounds.read(0).ids) / (windows * length))
    counts = np.append(corpus.counts[:size], corpus.counts[size:].sum() + 1)  # The last: rare ones.
    chances = inclusion_chances(noise_probabilities(counts), config.shared_negatives)

    def read(number: int) -> tuple[Windows, Candidates]:
        ids, keys = rounds.read(number)
        generator = np.random.default_rng(keys)
        ids = np.pad(ids, (0, steps * windows * length - len(ids)), constant_values=LINE_BREAK)
        cut = np.roll(ids, generator.integers(length)).reshape(-1, length)
        made = make_windows(generator.permutation(cut), size, config.model, generator)
        by_step = Windows(*(part.reshape(steps, windows, -1) for part in made))
        return by_step, draw_candidates(chances, steps, generator)

    pace = np.append(inputs.warm.pace if inputs.warm else np.ones(size), np.ones(_SPECIALS))
    learner = dense_learner(
        config,
        lambda weights, batch, candidates: token_loss(weights, shape, batch, candidates),
        total_steps=len(rounds) * steps,
        paces={TABLE: pace[:, None].astype(np.float32)},
    )
    return Job(
        config=config,
        stepper=JaxStepper(config, learner, read),
        rounds_per_epoch=rounds.per_epoch,
        loss_limit=5 * math.log(size + 1),
        initial=functools.partial(_initial_weights, inputs, shape, counts),
        finish=functools.partial(_model_arrays, shape=shape),
        measure=_held_out_measure(held_out_windows(corpus, size, config), size, shape),
        info={KEY: shape._asdict()},
    )


def _with_defaults(config: TrainConfig, tokens: int) -> TrainConfig:
    most_heads = max(config.d_model // 25, 1)
    config = config.with_defaults(
        heads=max(n for n in range(1, min(most_heads, 16) + 1) if config.d_model % n == 0),
        learning_rate=round(_LEARNING_RATES[config.model] * min(100 / config.d_model, 1), 6),
        step_tokens=min(_STEP_TOKENS[config.platform], max(tokens // _MIN_STEPS_PER_EPOCH, 16)),
        shared_negatives=_CANDIDATES,
    )
    if config.d_model % (config.heads or 1):
        raise UsageError(f"--heads={config.heads} does not divide --d_model={config.d_model}.")
    return config


def _shape(config: TrainConfig, inputs: Inputs) -> EncoderShape:
    shape = EncoderShape(
        config.model, config.layers, config.context_length, config.heads or 1, 4 * config.d_model,
        suffix=(BREAK,) * (config.model == "elmo"),
    )  # fmt: skip
    if inputs.warm is None:
        return shape
    source = inputs.warm.source
    goes_on = has_layers(source, config.model)
    return shape._replace(
        table_scale=source.info[KEY]["table_scale"] if goes_on else inputs.warm.scale_to(0.5)
    )


def _require_memory(config: TrainConfig, size: int, step_tokens: int) -> None:
    d_model, scores = config.d_model, (config.heads or 1) * config.context_length
    parameters = (size + 16 * config.layers * d_model) * d_model
    per_token = config.layers * (30 * d_model + 4 * scores) + 4 * (config.shared_negatives or 0)
    require_memory(config, parameters, parameters + step_tokens * per_token)


def _initial_weights(inputs: Inputs, shape: EncoderShape, counts: np.ndarray) -> Arrays:
    config, warm = inputs.config, inputs.warm

    @jax.jit
    def draw(key: jax.Array) -> dict[str, jax.Array]:
        rows = len(inputs.vocabulary) + _SPECIALS
        return weights_of(new_encoder(rows, config.d_model, shape, nnx.Rngs(key)))

    seeds = jax.numpy.asarray(np.random.SeedSequence(config.seed).generate_state(2))
    weights = jax.tree.map(np.array, draw(jax.random.wrap_key_data(seeds, impl="threefry2x32")))
    if warm:
        warm.fill(weights[TABLE][:-_SPECIALS], warm.vectors * shape.table_scale)
        if has_layers(warm.source, config.model):
            stored = warm.source.other_arrays
            weights[TABLE][-_SPECIALS:] = stored[SPECIAL_ROWS]
            weights |= {name: stored[f"{KEY}/{name}"] for name in weights if name != TABLE}
    return weights | {TOKEN_BIAS: np.log(counts / counts.sum()).astype(np.float32)}


def _model_arrays(state: Arrays, shape: EncoderShape) -> Arrays:
    layers = {
        f"{KEY}/{name}": array
        for name, array in without_optimizer(state).items()
        if name not in (TABLE, TOKEN_BIAS)
    }
    table = state[TABLE][:-_SPECIALS] / np.float32(shape.table_scale)
    return {"embeddings": table, SPECIAL_ROWS: state[TABLE][-_SPECIALS:], **layers}


def held_out_windows(corpus: EncodedCorpus, vocab_size: int, config: TrainConfig) -> Windows:
    """The same for every seed: an even sample of the held-out spans."""
    stride = math.ceil(corpus.length * corpus.holdout / _MAX_HELD_OUT_TOKENS)
    length, parts, seen = config.context_length, [], 0
    for ids in corpus.blocks(held_out=True):
        ids = ids[(ids != LINE_BREAK) | (np.roll(ids, 1) != LINE_BREAK)]
        padded = np.pad(ids, (1, -(len(ids) + 1) % length), constant_values=LINE_BREAK)
        cut = padded.reshape(-1, length)
        parts.append(cut[-seen % stride :: stride])
        seen += len(cut)
    generator = np.random.default_rng(0)
    return make_windows(np.concatenate(parts), vocab_size, config.model, generator, swaps=False)


def _held_out_measure(
    windows: Windows, vocab_size: int, shape: EncoderShape
) -> Callable[[Arrays], dict[str, Any]] | None:
    """The loss under the whole softmax, which training only samples."""
    if not (windows.targets >= 0).any():
        return None
    everyone = Candidates(np.arange(vocab_size + 1), np.zeros(vocab_size + 1, np.float32))

    @jax.jit
    def losses(weights: Any, windows: Windows) -> Any:
        one_by_one = jax.tree.map(lambda part: part[:, None], windows)
        return jax.lax.map(lambda window: token_loss(weights, shape, window, everyone), one_by_one)

    def measure(state: Arrays) -> dict[str, Any]:
        loss, count = np.asarray(losses(without_optimizer(state), windows), np.float64).sum(1)
        return {"held_out_loss": float(loss / count)}

    return measure
