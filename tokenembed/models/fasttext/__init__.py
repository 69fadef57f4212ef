"""fastText: skip-gram whose centre is the mean of a word's row and its n-grams' rows."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from jax import Array


def fasttext_loss(rows: "Array", context: "Array", noise: "Array") -> "Array":
    """fastText's loss of one pair, from Bojanowski et al. (2017), "Enriching Word Vectors with
    Subword Information".

    Args:
        rows: (n, d), the centre's own row and those of its n-grams.
        context: (d,), the row that is pulled toward their mean.
        noise: (k, d), the rows that are pushed away.
    """
    from tokenembed.models.losses import negative_sampling_loss  # It starts JAX.

    return negative_sampling_loss(rows.mean(0), context, noise)
