"""AdamW on all of a model's weights, for models that are more than tables."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from tokenembed.config import TrainConfig
from tokenembed.training.jax_stepper import Learner
from tokenembed.training.optimizers import make_schedule
from tokenembed.training.step import TrainState, own_part

_WARM_UP_SHARE = 0.04
_WEIGHT_DECAY = 0.1

Loss = Callable[[dict[str, Array], Any, Any], tuple[Array, Array]]


def dense_learner(
    config: TrainConfig, loss: Loss, total_steps: int, paces: Mapping[str, np.ndarray]
) -> Learner:
    """A step's data is a batch, which the devices split, and a part that they all get.

    `loss(weights, batch, shared)` gives a sum and its weight. `paces` scale some weights' updates.
    """
    assert config.learning_rate is not None
    falling = make_schedule(config.schedule, config.learning_rate, total_steps)
    rising = optax.linear_schedule(0.01, 1, math.ceil(_WARM_UP_SHARE * total_steps))
    optimizer = optax.chain(
        optax.clip_by_global_norm(1),
        optax.adamw(
            lambda count: rising(count) * falling(count),
            b2=0.98,
            weight_decay=_WEIGHT_DECAY,
            mask=lambda weights: {name: array.ndim > 1 for name, array in weights.items()},
        ),
    )

    def run_round(state: TrainState, data: Any, paces: Any, axis: str | None) -> Any:
        def step(state: TrainState, data: Any) -> tuple[TrainState, Array]:
            batch, shared = data
            found = jax.value_and_grad(loss, has_aux=True)(
                state.tables, own_part(batch, axis), shared
            )
            (total, weight), gradients = found if axis is None else jax.lax.psum(found, axis)
            gradients = optax.tree.scale(1 / jnp.maximum(weight, 1), gradients)
            updates, moments = optimizer.update(gradients, state.optimizer["all"], state.tables)
            updates |= {name: pace * updates[name] for name, pace in paces.items()}
            weights = optax.apply_updates(state.tables, updates)
            return TrainState(weights, {"all": moments}), jnp.stack([total, weight])

        return jax.lax.scan(step, state, data)

    return Learner(
        lambda weights: TrainState(weights, {"all": optimizer.init(weights)}), run_round, paces
    )
