"""Spreading a round's changes through the n-grams, in JAX."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from tokenembed.models.fasttext.links import Spreading

_LINKS_AT_ONCE = 1 << 16


def spread(change: Array, links: Spreading) -> Array:
    """How each word's mean moves, (V, d), once every word's `change` is added to all its rows."""
    if not len(links.gain):
        return links.own[:, None] * change
    steps = links.gain[:, None] * _sum_rows(change, links.words, links.ngrams, len(links.gain))
    shared = _sum_rows(steps, links.ngrams, links.words, len(change))
    return links.own[:, None] * change + links.share[:, None] * shared


def _sum_rows(table: Array, sources: np.ndarray, targets: np.ndarray, size: int) -> Array:
    """Adds row sources[i] to row targets[i], a few at a time, so that no (links, d) is built."""
    width = min(_LINKS_AT_ONCE, len(sources))
    pairs = jnp.stack([sources, targets], -1)
    pairs = jnp.pad(pairs, ((0, -len(pairs) % width), (0, 0)), constant_values=size)

    def add(sums: Array, part: Array) -> tuple[Array, None]:
        return sums.at[part[:, 1]].add(table.at[part[:, 0]].get(mode="clip"), mode="drop"), None

    zeros = jnp.zeros((size, table.shape[1]), table.dtype)
    return jax.lax.scan(add, zeros, pairs.reshape(-1, width, 2))[0]
