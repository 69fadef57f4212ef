"""Negative sampling, for one example. These are the formulas that train: edit one, and runs follow.

From Mikolov et al. (2013), "Distributed Representations of Words and Phrases and their
Compositionality".
"""

from jax import Array
from jax.nn import log_sigmoid


def negative_sampling_loss(center: Array, context: Array, noise: Array) -> Array:
    """Skip-gram's loss of one pair: equation 4 of Mikolov et al. (2013).

    Args:
        center: (d,), the row that predicts.
        context: (d,), the row that is pulled toward it.
        noise: (k, d), the rows that are pushed away.

    >>> import jax.numpy as jnp
    >>> round(float(negative_sampling_loss(jnp.ones(4), jnp.zeros(4), jnp.zeros((5, 4)))), 3)
    4.159
    """
    return -log_sigmoid(center @ context) - log_sigmoid(-noise @ center).sum()


def cbow_loss(contexts: Array, weights: Array, center: Array, noise: Array) -> Array:
    """CBOW's loss of one centre, which the mean of its contexts predicts.

    Args:
        contexts: (n, d), the rows of the tokens around the centre.
        weights: (n,), each context's weight in the mean. Those outside the window have 0.
        center: (d,), the row that is pulled toward the mean.
        noise: (k, d), the rows that are pushed away.

    From Mikolov et al. (2013), "Efficient Estimation of Word Representations in Vector Space".
    """
    return negative_sampling_loss(weights @ contexts / weights.sum(), center, noise)
