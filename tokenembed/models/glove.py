"""GloVe: dot products that fit the logarithms of co-occurrence counts."""

import jax
import jax.numpy as jnp
from jax import Array

from tokenembed.models.objective import Objective, Rows


def count_weight(count: Array, x_max: float) -> Array:
    root = jnp.sqrt(jnp.minimum(count / x_max, 1))
    return root * jnp.sqrt(root)  # To the power 0.75.


def glove_loss(center: Array, context: Array, bias: Array, count: Array, x_max: float) -> Array:
    """Loss of one pair of vectors (d,) that was counted `count` times. `bias` is the sum of theirs.

    >>> float(glove_loss(jnp.ones(2), jnp.ones(2), 0.0, jnp.float32(1), x_max=16))
    0.25
    """
    error = (center * context).sum() + bias - jnp.log(jnp.where(count > 0, count, 1))
    return count_weight(count, x_max) * error**2 / 2


def glove(x_max: float) -> Objective:
    """An example is a centre with its contexts. The last number of a row is its bias."""

    def ids(block: dict[str, Array]) -> dict[str, Array]:
        return {"input": block["center"], "output": block["contexts"]}

    def loss(rows: Rows, block: dict[str, Array]) -> tuple[Array, Array]:
        # A 1 in the centre's row picks up the contexts' biases, so that their rows stay whole.
        center, bias = rows["input"].at[-1].set(1), rows["input"][-1]
        pair_losses = jax.vmap(glove_loss, (None, 0, None, 0, None))
        losses = pair_losses(center, rows["output"], bias, block["counts"], x_max)
        return losses.sum(), count_weight(block["counts"], x_max).sum()

    return Objective(ids, loss)
