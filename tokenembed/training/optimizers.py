"""Optax optimizers, applied to the rows that a step touched."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from tokenembed.errors import UsageError
from tokenembed.models.damping import Damping

_IN_BOUNDS: dict[str, Any] = {"mode": "promise_in_bounds", "wrap_negative_indices": False}


class RowOptimizer(NamedTuple):
    """`update(table, state, ids, gradients, damping)` gives the next table and state.

    `ids` (n,) may repeat, and `gradients` is (n, d_model).
    """

    init: Callable[[Array], optax.OptState]
    update: Callable[[Array, optax.OptState, Array, Array, Damping], tuple[Array, optax.OptState]]


def make_optimizer(name: str, schedule: optax.Schedule) -> RowOptimizer:
    """An optimizer for `make_step`, which updates only the rows that a step touched.

    Args:
        name: sgd, adagrad or adam.
        schedule: An optax schedule of the learning rate.
    """
    if name == "sgd":
        return damped_sgd(schedule)
    return on_touched_rows({"adagrad": optax.adagrad, "adam": optax.adam}[name](schedule))


def from_optax(optimizer: optax.GradientTransformation) -> RowOptimizer:
    """Any elementwise optimizer. One that follows the gradient's size is damped, as SGD is."""
    generator = np.random.default_rng(0)
    table, gradients = jnp.float32(generator.normal(size=(2, 130, 129)))  # Adafactor needs 128.

    def updates_of(table: Array, gradients: Array) -> Array:
        state, total = optimizer.init(table), 0
        for factor in (1, -3, 5):  # A first step may depend on signs alone, or have a rate of 0.
            updates, state = optimizer.update(factor * gradients + table**2, state, table)
            total += updates
        return jnp.asarray(total)

    def trials() -> tuple[Array, ...]:
        zeros = jnp.zeros_like(table)
        part = updates_of(table[:2, :3], gradients[:2, :3])
        small, large = (updates_of(zeros, size * gradients) / size for size in (1e-2, 1e2))
        return updates_of(table, gradients)[:2, :3], part, small, large

    try:
        whole, part, small, large = map(np.asarray, jax.jit(trials)())
        leaves = jax.tree.leaves(jax.eval_shape(optimizer.init, table))
    except TypeError as error:
        raise UsageError(f"optimizer needs more than gradients ({error}). Give another.") from None
    is_factored = any(leaf.shape != table.shape and leaf.size > 16 for leaf in leaves)
    if is_factored or not np.allclose(whole, part, rtol=1e-3, atol=0):
        raise UsageError(
            "optimizer is not elementwise: it reads a whole table, but a step sees only a few "
            "rows. Use one such as adamw or lion, and optax.clip in place of a norm."
        )
    is_linear = np.allclose(small, large, rtol=1e-3, atol=1e-4 * abs(large).max())
    return damped(optimizer) if is_linear and large.any() else on_touched_rows(optimizer)


def damped_sgd(schedule: optax.Schedule) -> RowOptimizer:
    """SGD is linear, so the updates of a repeated row can simply be added."""
    sgd = optax.sgd(schedule)

    def update(
        table: Array, state: optax.OptState, ids: Array, gradients: Array, damping: Damping
    ) -> tuple[Array, optax.OptState]:
        rate = schedule(optax.tree.get(state, "count"))
        updates, state = sgd.update(gradients * _damping_factors(damping, ids, rate), state)
        return table.at[ids].add(updates, **_IN_BOUNDS), state

    return RowOptimizer(sgd.init, update)


def damped(optimizer: optax.GradientTransformation) -> RowOptimizer:
    """A linear optimizer, such as SGD with momentum.

    Its rate is hidden inside it. So a second copy runs beside it on a gradient of 1, and how far
    that moves is the rate by which rows are damped.
    """
    inner, unit = on_touched_rows(optimizer), jnp.ones((1, 1))

    def update(
        table: Array, state: Any, ids: Array, gradients: Array, damping: Damping
    ) -> tuple[Array, optax.OptState]:
        moved, gauge = optimizer.update(unit, state["gauge"], 0 * unit)
        factors = _damping_factors(
            damping._replace(gain=damping.gain.clip(1)), ids, abs(moved[0, 0])
        )
        table, rows = inner.update(table, state["rows"], ids, gradients * factors, damping)
        return table, {"rows": rows, "gauge": gauge}

    return RowOptimizer(
        lambda table: {"rows": inner.init(table), "gauge": optimizer.init(0 * unit)}, update
    )


def _damping_factors(damping: Damping, ids: Array, rate: Any) -> Array:
    gain, mass = (jnp.asarray(values).at[ids].get(**_IN_BOUNDS) for values in damping)
    return (gain / (1 + rate * mass))[:, None]


def on_touched_rows(optimizer: optax.GradientTransformation) -> RowOptimizer:
    """Untouched rows keep their state, so Adam's moments and weight decay act lazily.

    Such optimizers scale their own steps: of `damping`, they heed only a gain below 1.
    """

    def update(
        table: Array, state: optax.OptState, ids: Array, gradients: Array, damping: Damping
    ) -> tuple[Array, optax.OptState]:
        def by_row(leaf: Array) -> bool:
            return leaf.shape == table.shape

        # Every copy of a row gets the row's summed gradient, so all write the same result.
        first_copy = jnp.full(len(table), len(ids), int).at[ids].min(jnp.arange(len(ids)))[ids]
        summed = jnp.zeros_like(gradients).at[first_copy].add(gradients)[first_copy]
        row_state = jax.tree.map(lambda leaf: leaf[ids] if by_row(leaf) else leaf, state)
        updates, row_state = optimizer.update(summed, row_state, table[ids])
        state = jax.tree.map(
            lambda leaf, rows: leaf.at[ids].set(rows) if by_row(leaf) else rows, state, row_state
        )
        is_first = first_copy == jnp.arange(len(ids))
        factors = jnp.minimum(jnp.asarray(damping.gain)[ids], 1) * is_first
        return table.at[ids].add(factors[:, None] * updates, **_IN_BOUNDS), state

    return RowOptimizer(optimizer.init, update)
