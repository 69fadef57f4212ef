"""Skip-gram and CBOW on blocks: each gathered row is used many times, by small matrix products.

A block's loss is the expected plain loss of its pairs, each with `negatives` noise tokens.
"""

import jax.numpy as jnp
from jax import Array

from tokenembed.models.blocks import Block
from tokenembed.models.losses import all_scores, logistic_loss, matmul
from tokenembed.models.objective import Objective, Rows


def prediction_loss(
    queries: Array, keys: Array, weights: Array, negatives: int
) -> tuple[Array, Array]:
    """Loss of `queries` (n, d) against `keys`: m true ones under `weights` (m, n), then noise."""
    noise_count = len(keys) - len(weights)
    is_noise = (jnp.arange(len(keys)) >= len(weights))[:, None]
    attract = jnp.pad(weights, ((0, noise_count), (0, 0)))
    repel = is_noise * (weights.sum(0) * (negatives / noise_count))
    return logistic_loss(all_scores(keys, queries), attract, repel), weights.sum()


def skipgram(negatives: int) -> Objective:
    """Each centre predicts its contexts."""

    def ids(block: Block) -> dict[str, Array]:
        return {"input": block.centers, "output": jnp.concatenate([block.tokens, block.noise])}

    def loss(rows: Rows, block: Block) -> tuple[Array, Array]:
        return prediction_loss(rows["input"], rows["output"], block.pair_weights(), negatives)

    return Objective(ids, loss)


def cbow(negatives: int) -> Objective:
    """The mean of its contexts predicts each centre."""

    def ids(block: Block) -> dict[str, Array]:
        return {"input": block.tokens, "output": jnp.concatenate([block.centers, block.noise])}

    def loss(rows: Rows, block: Block) -> tuple[Array, Array]:
        # The loss of the expected mean is not the expected loss, and it scores lower.
        weights = block.within_reach().astype(rows["input"].dtype)
        total = weights.sum(0)
        means = matmul((weights / jnp.where(total > 0, total, 1)).T, rows["input"])
        has_context = (total > 0).astype(weights.dtype)
        return prediction_loss(means, rows["output"], jnp.diag(has_context), negatives)

    return Objective(ids, loss)
