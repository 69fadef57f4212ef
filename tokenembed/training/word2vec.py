"""Setting up skip-gram and CBOW: their tuned defaults, their damping, and the back end."""

import functools
import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from tokenembed.config import TrainConfig
from tokenembed.data import sampling
from tokenembed.data.blocks import BlockPlan, BlockShape, Damping
from tokenembed.data.bursts import burst_sizes
from tokenembed.data.rounds import SEGMENT_LENGTH, Rounds
from tokenembed.data.sampling import BLOCK_LENGTH
from tokenembed.errors import InputError
from tokenembed.training.devices import require_memory
from tokenembed.training.job import Arrays, Inputs, Job, Stepper
from tokenembed.training.tables import USUAL_NORM, random_table, shared_mean, typical_norm
from tokenembed.training.warm_start import WarmStart, same_tables

if TYPE_CHECKING:  # Each back end is imported only if chosen: JAX takes seconds to start.
    from tokenembed.kernel.stepper import KernelStepper
    from tokenembed.training.jax_stepper import Learner


class _Defaults(NamedTuple):
    negatives: int
    shared_negatives: int
    subsample: float


_DEFAULTS = {
    "skipgram": _Defaults(negatives=5, shared_negatives=16, subsample=1e-4),
    "fasttext": _Defaults(negatives=10, shared_negatives=32, subsample=1e-4),
    "cbow": _Defaults(negatives=10, shared_negatives=24, subsample=7e-5),
}
_LEARNING_RATES = {"sgd": 0.05, "adagrad": 0.2, "adam": 0.01}
_MAX_CBOW_STEP = 16_384  # Four times this loses a fifth of its analogies.
_MAX_SUMMED_RATE = 0.9  # Over a pair and its noise. At 1.15, small corpora diverge.
_HARMLESS_BURST = 3  # Copies of a token in a block.
_BURST_CURVATURE = 0.3  # For each score of each further copy.
_STEP_TOKENS = {"cpu": 2048, "gpu": 65_536, "tpu": 65_536}
# The defaults were tuned on a run of this many words. A shorter run needs a higher rate, smaller
# steps so that there are enough of them, and milder subsampling.
_TUNED_WORDS = 85e6
_MIN_STEPS_PER_EPOCH = 128
_MIN_SUBSAMPLED_COUNT = 600
_ROUND_LENGTH = 1 << 20
_MIN_STEPS_PER_ROUND = 64


@dataclass(frozen=True)
class Run:
    """A run over blocks, from which either back end can be built."""

    inputs: Inputs
    config: TrainConfig  # With every open value chosen.
    rounds: Rounds
    plan: BlockPlan
    kept: np.ndarray  # How often an epoch has each token, after subsampling.
    scale: float  # Of the centres while they train, to those that are stored.
    mean: np.ndarray | None  # What the stored centres lack, if that is fixed beforehand.

    def job(self, stepper: Stepper) -> Job:
        untrained_loss = (1 + self.plan.negatives) * math.log(2)
        return Job(
            self.config, stepper, self.rounds.per_epoch, 5 * untrained_loss,
            self.initial, self.model_arrays,
        )  # fmt: skip

    def kernel(self) -> "KernelStepper":
        from tokenembed.kernel.stepper import KernelStepper

        inputs = self.inputs
        return KernelStepper(self.plan, self.rounds, self.config, inputs.pool, inputs.threads)

    def learner(self) -> "Learner":
        from tokenembed.models import word2vec
        from tokenembed.models.blocks import sample_blocks
        from tokenembed.training.jax_stepper import table_learner

        plan = self.plan
        return table_learner(
            self.config,
            objective=(word2vec.cbow if plan.is_cbow else word2vec.skipgram)(plan.negatives),
            damping=plan.damping,
            total_steps=len(self.rounds) * plan.shape.steps,
            batches=functools.partial(sample_blocks, shape=plan.shape),
            constants=plan.sampling,
        )

    def on_jax(self, learner: "Learner") -> Stepper:
        from tokenembed.training.jax_stepper import JaxStepper

        return JaxStepper(self.config, learner, self.rounds.read)

    def initial(self) -> Arrays:
        table, warm = random_table(len(self.kept), self.config, 2), self.inputs.warm
        tables = {"input": table, "output": np.zeros_like(table)}
        if warm:
            center, context = _roles(self.config)
            tables[center] += (warm.vectors + self.mean) * self.scale
            warm.fill(tables[center], (warm.vectors + self.mean) * self.scale)
            known = _known_contexts(warm, self.config)
            tables[context][known.any(1)] = known[known.any(1)] / self.scale
        return tables

    def model_arrays(self, tables: Arrays) -> Arrays:
        """A token's vector is its row as a centre, less the mean that all those rows share.

        For CBOW that is the output table, which answers more analogies than the input table does.
        """
        center, context = (tables[name] for name in _roles(self.config))
        if self.mean is None:
            mean = shared_mean(center)
            return {"embeddings": center - mean, "mean": mean, "context": context}
        embeddings = center / self.scale - self.mean
        return {"embeddings": embeddings, "mean": self.mean, "context": context * self.scale}


def set_up(inputs: Inputs) -> Job:
    run = plan_run(inputs)
    return run.job(run.kernel() if run.config.backend == "kernel" else run.on_jax(run.learner()))


def plan_run(inputs: Inputs, round_length: float | None = None) -> Run:
    counts = np.array(inputs.vocabulary.counts, np.float64)
    is_guarded = not inputs.is_version_1
    config = _with_defaults(inputs.config, counts.sum(), is_guarded)
    assert config.subsample is not None and config.step_tokens and config.negatives
    assert config.shared_negatives and config.devices
    keep = sampling.keep_probabilities(counts, config.subsample)
    if counts @ keep < 2:
        raise InputError(
            f"--subsample={config.subsample:g} leaves no tokens to learn from. Raise it."
        )
    noise = sampling.noise_probabilities(counts)
    usual = max(_ROUND_LENGTH, _MIN_STEPS_PER_ROUND * config.step_tokens)
    round_length = max(round_length or usual, 8 * config.step_tokens)
    # A segment repeats its own rare words, which the damping does not expect to meet in one step.
    # So in a round of few steps, the segments are shorter.
    steps_share = min(round_length / config.step_tokens / _MIN_STEPS_PER_ROUND, 1)
    segment = int(steps_share * SEGMENT_LENGTH) if is_guarded else SEGMENT_LENGTH
    rounds = Rounds(inputs.corpus, config.epochs, math.ceil(round_length), config.seed, segment)
    blocks = math.ceil(config.step_tokens / BLOCK_LENGTH / config.devices) * config.devices
    slots = 2 * (BLOCK_LENGTH + config.window) + config.shared_negatives
    require_memory(config, 2 * len(counts) * config.d_model, 3 * blocks * slots * config.d_model)
    steps = math.ceil(rounds.capacity(keep) / (blocks * BLOCK_LENGTH))
    step_tokens = min(blocks * BLOCK_LENGTH, counts @ keep)
    damping = _damping(config, step_tokens * counts * keep / (counts @ keep), step_tokens * noise)
    if is_guarded and config.model != "cbow":  # CBOW takes the mean of the copies, not their sum.
        bursts = burst_sizes(inputs.corpus, keep, BLOCK_LENGTH)
        np.maximum(damping["input"].mass, _burst_mass(config, bursts), out=damping["input"].mass)
    # Centring fastText's vectors lowers the scores of the words that it composes.
    scale, mean = 1.0, np.zeros(config.d_model, np.float32) if config.model == "fasttext" else None
    if warm := inputs.warm:
        scale, mean = _frame(warm, config)
        # Contexts move freely, so that they take up what is merely different about the corpus.
        paces = warm.pace, (warm.pace > 0) | ~_known_contexts(warm, config).any(1)
        for table, pace in zip(_roles(config), paces, strict=True):
            damping[table].gain[:] *= pace
    plan = BlockPlan(
        shape=BlockShape(steps, blocks, config.window, config.shared_negatives),
        is_cbow=config.model == "cbow",
        negatives=config.negatives,
        sampling=sampling.sampling_tables(keep, noise),
        damping=damping,
    )
    return Run(inputs, config, rounds, plan, counts * keep, scale, mean)


def _with_defaults(config: TrainConfig, tokens: float, is_guarded: bool) -> TrainConfig:
    tuned = _DEFAULTS[config.model]
    fitting_step = 2 ** int(math.log2(max(tokens / _MIN_STEPS_PER_EPOCH, BLOCK_LENGTH)))
    usual_step = min(_STEP_TOKENS[config.platform], fitting_step)
    if is_guarded and config.model == "cbow":
        usual_step = min(usual_step, _MAX_CBOW_STEP)
    return config.with_defaults(
        negatives=tuned.negatives,
        shared_negatives=max(tuned.shared_negatives, 4 * math.ceil((config.negatives or 0) / 2)),
        subsample=min(max(tuned.subsample, _MIN_SUBSAMPLED_COUNT / tokens), 1),
        learning_rate=_default_rate(config, tokens, usual_step, is_guarded),
        step_tokens=usual_step,
    )


def _default_rate(config: TrainConfig, tokens: float, usual_step: int, is_guarded: bool) -> float:
    raised = max((_TUNED_WORDS / (tokens * config.epochs)) ** 0.3, 1)
    if is_guarded and config.optimizer == "sgd":
        # A large step is damped more, and needs a higher rate. A small one bears less.
        step, tuned_step = config.step_tokens or usual_step, _STEP_TOKENS["cpu"]
        raised = min(raised, 3) * min(step / min(usual_step, tuned_step), 1) ** 0.25
        raised *= max(step / tuned_step, 1) ** 0.17
    rate = _LEARNING_RATES[config.optimizer] * (1 if config.init_from else min(max(raised, 1), 3))
    if config.model == "fasttext":
        rate *= 0.7
    if config.model != "cbow" and config.optimizer == "sgd":
        # A centre sums the steps of all its pairs and their noise, which damping does not foresee.
        negatives = config.negatives or _DEFAULTS[config.model].negatives
        rate = min(rate, _MAX_SUMMED_RATE / (1 + negatives)) if is_guarded else rate
        rate *= min(6 / (config.window + 1), 1) ** 0.75
    return round(rate, 3) or rate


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


def _burst_mass(config: TrainConfig, bursts: np.ndarray) -> np.ndarray:
    """A rare token is hardly damped. If one passage repeats it, its summed step would explode."""
    scores = (config.window + 1) * (1 + (config.negatives or 0))
    return _BURST_CURVATURE * scores * np.maximum(bursts - _HARMLESS_BURST, 0)


def _roles(config: TrainConfig) -> tuple[str, str]:
    """The table of centres, and that of contexts."""
    return ("output", "input") if config.model == "cbow" else ("input", "output")


def _known_contexts(warm: WarmStart, config: TrainConfig) -> np.ndarray:
    return warm.aligned("context") * same_tables(warm, config.model)


def _frame(warm: WarmStart, config: TrainConfig) -> tuple[float, np.ndarray]:
    """The scale and the shift that make the source's vectors centres that train well."""
    vectors, contexts = warm.vectors[warm.is_seeded], _known_contexts(warm, config)
    if contexts.any():
        mean = warm.source.other_arrays.get("mean", np.zeros_like(vectors[0]))
        balance = math.sqrt(typical_norm(contexts[contexts.any(1)]) * typical_norm(vectors))
        return warm.scale_to(balance), mean
    # Scores have no bias, so centres need a shared part. It goes where they differ least.
    with threadpool_limits(1):  # So that no number of threads changes a bit.
        least_used = np.linalg.eigh(vectors.T.astype(np.float64) @ vectors).eigenvectors[:, 0]
    mean = least_used * typical_norm(vectors) - shared_mean(vectors)
    return warm.scale_to(USUAL_NORM), mean.astype(np.float32)
