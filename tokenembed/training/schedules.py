"""The learning rate at each step, for both back ends."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tokenembed.config import TrainConfig
from tokenembed.errors import UsageError
from tokenembed.labelled import given

FINAL_RATE = 1e-4  # Of the first step's rate.

Schedule = Callable[[Any], Any]


def schedule_of(config: TrainConfig, total_steps: int) -> Schedule:
    """A function of a step's number, or of a NumPy or JAX array of them."""
    if (own := given(config.schedule)) is not None:
        return _checked(own)

    def rate_at(step: Any) -> Any:
        done = step / total_steps
        if config.schedule == "cosine":
            left = (1 + step.__array_namespace__().cos(np.pi * done)) / 2
        else:
            left = 1 - done * (config.schedule == "linear")
        return config.learning_rate * (FINAL_RATE + (1 - FINAL_RATE) * left)

    return rate_at


def _checked(schedule: Schedule) -> Schedule:
    import jax.numpy as jnp

    try:
        is_rate = 0 <= float(schedule(jnp.int32(0))) < np.inf
    except (TypeError, ValueError):
        is_rate = False
    if not is_rate:
        raise UsageError(
            "optimizer is neither an optax optimizer, such as optax.adam(0.01), nor a schedule "
            "from a step's number to a rate. Give one of those."
        )
    return jnp.vectorize(lambda step: jnp.float32(schedule(step)))
