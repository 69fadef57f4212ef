"""Two copies of the tables that train apart for a round, and are then merged."""

from collections.abc import Mapping

import jax
import jax.numpy as jnp
from jax import Array

from tokenembed.models.damping import Damping

_STIFFNESS = 0.05  # The share of its mass by which a row's error falls.


def merge_replicas(
    before: Mapping[str, Array],
    after: Mapping[str, Array],
    damping: Mapping[str, Damping],
    summed_rates: Array,
    axis: str,
) -> dict[str, Array]:
    """A rare row takes the sum of both changes. A frequent one takes their mean, because each
    copy has by then removed the same error."""
    merged = {}
    for name in damping:
        table = before[name]
        left = jnp.exp(-_STIFFNESS * summed_rates * damping[name].mass / 2)
        merged[name] = table + (1 + left[:, None]) / 2 * jax.lax.psum(after[name] - table, axis)
    return merged
