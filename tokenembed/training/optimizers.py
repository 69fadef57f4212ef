"""Optax optimizers and schedules, applied to the rows that a step touched."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from tokenembed.data.blocks import FINAL_RATE, Damping

_IN_BOUNDS: dict[str, Any] = {"mode": "promise_in_bounds", "wrap_negative_indices": False}


class RowOptimizer(NamedTuple):
    """`update(table, state, ids, gradients, damping)` gives the next table and state.

    `ids` (n,) may repeat, and `gradients` is (n, d_model).
    """

    init: Callable[[Array], optax.OptState]
    update: Callable[[Array, optax.OptState, Array, Array, Damping], tuple[Array, optax.OptState]]


def make_schedule(name: str, peak: float, steps: int) -> optax.Schedule:
    return {
        "linear": optax.linear_schedule(peak, peak * FINAL_RATE, steps),
        "cosine": optax.cosine_decay_schedule(peak, steps, FINAL_RATE),
        "constant": optax.constant_schedule(peak),
    }[name]


def make_optimizer(name: str, schedule: optax.Schedule) -> RowOptimizer:
    """`name` is sgd, adagrad or adam."""
    if name == "sgd":
        return damped_sgd(schedule)
    return on_touched_rows({"adagrad": optax.adagrad, "adam": optax.adam}[name](schedule))


def damped_sgd(schedule: optax.Schedule) -> RowOptimizer:
    """SGD is linear, so the updates of a repeated row can simply be added."""
    sgd = optax.sgd(schedule)

    def update(
        table: Array, state: optax.OptState, ids: Array, gradients: Array, damping: Damping
    ) -> tuple[Array, optax.OptState]:
        rate = schedule(optax.tree.get(state, "count"))
        gain, mass = (jnp.asarray(values).at[ids].get(**_IN_BOUNDS) for values in damping)
        updates, state = sgd.update(gradients * (gain / (1 + rate * mass))[:, None], state)
        return table.at[ids].add(updates, **_IN_BOUNDS), state

    return RowOptimizer(sgd.init, update)


def on_touched_rows(optimizer: optax.GradientTransformation) -> RowOptimizer:
    """Any elementwise optimizer. Untouched rows keep their state, so Adam's moments decay lazily.

    Such optimizers scale their own steps: of `damping`, they heed only a gain below 1.
    """

    def update(
        table: Array, state: optax.OptState, ids: Array, gradients: Array, damping: Damping
    ) -> tuple[Array, optax.OptState]:
        # Every copy of a row gets the row's summed gradient, so all write the same result.
        first_copy = jnp.full(len(table), len(ids), int).at[ids].min(jnp.arange(len(ids)))[ids]
        summed = jnp.zeros_like(gradients).at[first_copy].add(gradients)[first_copy]
        row_state = jax.tree.map(lambda leaf: leaf[ids] if leaf.ndim else leaf, state)
        updates, row_state = optimizer.update(summed, row_state)
        state = jax.tree.map(
            lambda leaf, rows: leaf.at[ids].set(rows) if leaf.ndim else rows, state, row_state
        )
        pace = jnp.minimum(jnp.asarray(damping.gain)[ids], 1) * (first_copy == jnp.arange(len(ids)))
        return table.at[ids].add(pace[:, None] * updates, **_IN_BOUNDS), state

    return RowOptimizer(optimizer.init, update)
