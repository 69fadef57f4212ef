"""The embedding matrix E as a Flax module."""

from collections.abc import Mapping
from typing import Self

import jax
import jax.numpy as jnp
from flax import nnx
from jax import Array
from jax.typing import ArrayLike

from tokenembed.text.vocabulary import checked_ids


class Embedding(nnx.Module):
    """Maps IDs of shape (batch, length) to (batch, length, d_model): one-hot times E, as a lookup.

    >>> Embedding(8, 4, rngs=nnx.Rngs(0))(jnp.array([[5, 1, 4, 0, 3]])).shape
    (1, 5, 4)
    """

    def __init__(
        self, vocab_size: int, d_model: int, *, rngs: nnx.Rngs, stddev: float = 0.02
    ) -> None:
        self.table = nnx.Param(stddev * jax.random.normal(rngs.params(), (vocab_size, d_model)))

    @classmethod
    def from_matrix(cls, matrix: ArrayLike) -> Self:
        """A layer that starts from trained vectors, (V, d_model)."""
        layer = nnx.eval_shape(lambda: cls(*jnp.shape(matrix), rngs=nnx.Rngs(0)))
        layer.table = nnx.Param(jnp.asarray(matrix))
        return layer

    def __call__(self, ids: ArrayLike) -> Array:
        """An ID out of range is an error. Under `jit`, where nothing can raise, its row is NaN."""
        if not isinstance(ids, jax.core.Tracer):
            ids = checked_ids(ids, len(self.table))
        return jnp.asarray(self.table[...]).at[ids].get(mode="fill", wrap_negative_indices=False)

    def rows(self, ids: Array) -> Array:
        """The lookup for IDs that are known to be in range."""
        return self.table[...].at[ids].get(mode="promise_in_bounds", wrap_negative_indices=False)


class Tables(nnx.Module):
    """A model that is nothing but named embedding tables, as word2vec's `input` and `output`."""

    def __init__(self, matrices: Mapping[str, ArrayLike]) -> None:
        self.layers = nnx.Dict({name: Embedding.from_matrix(m) for name, m in matrices.items()})

    def __call__(self, ids: Mapping[str, Array]) -> dict[str, Array]:
        return {name: self.layers[name].rows(table_ids) for name, table_ids in ids.items()}
