"""What the row-sparse step needs from a model made of tables."""

from collections.abc import Callable
from typing import Any, NamedTuple

from jax import Array

Rows = dict[str, Array]


class Objective(NamedTuple):
    """Two pure functions of one example, which the step batches with `vmap`."""

    ids: Callable[[Any], dict[str, Array]]  # The rows that the example touches in each table.
    loss: Callable[[Rows, Any], tuple[Array, Array]]  # Their summed loss, and its weight.
