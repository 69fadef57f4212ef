"""The training step of a model that is more than tables: it updates all of the weights."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array

from tokenembed.models.objective import DenseObjective
from tokenembed.training.step import TrainState, own_part


def init_dense_state(
    weights: dict[str, Array], optimizer: optax.GradientTransformation
) -> TrainState:
    return TrainState(weights, {"all": optimizer.init(weights)})


def make_dense_step(
    objective: DenseObjective, optimizer: optax.GradientTransformation, axis: str | None
) -> Callable[[TrainState, Any], tuple[TrainState, Array]]:
    def step(state: TrainState, data: Any) -> tuple[TrainState, Array]:
        batch, shared = data
        differentiated = jax.value_and_grad(objective.loss, has_aux=True)
        found = differentiated(state.tables, own_part(batch, axis), shared)
        (total, weight), gradients = found if axis is None else jax.lax.psum(found, axis)
        gradients = optax.tree.scale(1 / jnp.maximum(weight, 1), gradients)
        updates, moments = optimizer.update(gradients, state.optimizer["all"], state.tables)
        updates |= {name: factor * updates[name] for name, factor in objective.rate_factors.items()}
        weights = optax.apply_updates(state.tables, updates)
        return TrainState(weights, {"all": moments}), jnp.stack([total, weight])

    return step
