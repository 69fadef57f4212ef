"""Negative sampling: the plain loss of one example, and the parts of its block form."""

import jax
import jax.numpy as jnp
from jax import Array
from jax.nn import log_sigmoid


def negative_sampling_loss(center: Array, context: Array, noise: Array) -> Array:
    """Loss of one pair: pull `context` (d,) toward `center` (d,), push `noise` (k, d) away."""
    return -log_sigmoid(center @ context) - log_sigmoid(-noise @ center).sum()


def cbow_loss(contexts: Array, weights: Array, center: Array, noise: Array) -> Array:
    """Loss of predicting `center` (d,) from the mean of `contexts` (n, d) under `weights` (n,)."""
    return negative_sampling_loss(weights @ contexts / weights.sum(), center, noise)


@jax.custom_jvp
def logistic_loss(scores: Array, attract: Array, repel: Array) -> Array:
    """The loss of scores that count `attract` times as true pairs and `repel` times as noise."""
    return -(attract * log_sigmoid(scores) + repel * log_sigmoid(-scores)).sum()


def _sigmoid(x: Array) -> Array:
    return 0.5 + 0.5 * jnp.tanh(0.5 * x)  # Faster than the exponential, and as exact near 0.5.


# The known derivative needs no logarithm, and is twice as fast as differentiating the formula.
logistic_loss.defjvps(
    lambda dot, _, scores, attract, repel: (
        dot * ((attract + repel) * _sigmoid(scores) - attract)
    ).sum(),
    lambda dot, _, scores, attract, repel: -(dot * log_sigmoid(scores)).sum(),
    lambda dot, _, scores, attract, repel: -(dot * log_sigmoid(-scores)).sum(),
)


def matmul(a: Array, b: Array) -> Array:
    """In full float32, which accelerators give only when asked."""
    return jnp.matmul(a, b, precision="highest")


@jax.custom_vjp
def all_scores(keys: Array, queries: Array) -> Array:
    """The dot product of each key (m, d) with each query (n, d), as (m, n)."""
    return matmul(keys, queries.T)


def _all_scores_backward(rows: tuple[Array, Array], slopes: Array) -> tuple[Array, Array]:
    keys, queries = rows
    # Folded into the product, the transpose would send XLA's CPU back end down a slow path.
    return matmul(slopes, queries), matmul(jax.lax.optimization_barrier(slopes.T), keys)


all_scores.defvjp(lambda *rows: (all_scores(*rows), rows), _all_scores_backward)
