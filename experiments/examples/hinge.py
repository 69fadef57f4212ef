"""A new loss: skip-gram with a margin.

Train it with `tokenembed --model=experiments/examples/hinge.py:model`.
"""

import jax.numpy as jnp
from jax import Array

import tokenembed as te


def hinge(center: Array, context: Array, noise: Array) -> Array:
    """The context must outscore each noise row by 1."""
    return jnp.maximum(1 - center @ context + noise @ center, 0).mean()


model = te.SkipGram(loss=hinge)
