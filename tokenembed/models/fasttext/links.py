"""Which words share which n-grams, as both back ends need it to train fastText.

A word's vector is the mean of its own row and its n-grams' rows. A round trains those means as
skip-gram's rows. Then each word's change is added to all its rows, and so spreads to the words that
share them. A round thus touches each n-gram once, rather than at every occurrence.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from tokenembed.text.ngrams import NgramScheme, ngram_buckets

_COMMON_STIFFNESS = 4


class Spreading(NamedTuple):
    """A word moves by `own` times its change, plus `share` times the steps of its shared n-grams.

    An n-gram's step is its `gain` times the summed changes of its words.
    """

    words: np.ndarray  # (links,), ascending.
    ngrams: np.ndarray  # (links,)
    gain: np.ndarray  # (shared n-grams,)
    own: np.ndarray  # (V,)
    share: np.ndarray  # (V,)


class NgramLinks(NamedTuple):
    buckets: np.ndarray  # Those in use, ascending.
    to_rows: sparse.csr_array  # (buckets, V): from the words' summed changes to the n-grams' rows.
    spreading: Spreading


def link_ngrams(
    tokens: Sequence[str],
    scheme: NgramScheme,
    saturation: np.ndarray,
    rate_factor: np.ndarray,
    top_gain: float = 1,
) -> NgramLinks:
    """`saturation` is the share of its error that each word removes in a round.

    The words of a frequent n-gram would all remove the same error, so its step is damped to their
    mean. `top_gain` is the gain of the other rows: lower, it leaves more for the frequent n-grams
    to learn. `rate_factor` is how much each word follows its n-grams.
    """
    words, all_buckets = ngram_buckets(tokens, scheme)
    buckets, ngrams = np.unique(all_buckets, return_inverse=True)
    loads = np.bincount(ngrams, saturation[words])
    # A prefix of most tokens, as IDs have, moves them all one way, which is far stiffer.
    loads += _COMMON_STIFFNESS * (loads - 1).clip(0) * loads / max(saturation.sum(), 1)
    gain = (1 / np.maximum(loads, 1 / top_gain)).astype(np.float32)
    is_shared = np.bincount(ngrams) > 1
    is_link = is_shared[ngrams]
    rows = 1 + np.bincount(words, minlength=len(tokens))
    own = 1 + np.bincount(words[~is_link], minlength=len(tokens))
    spreading = Spreading(
        words=words[is_link],
        ngrams=(is_shared.cumsum() - 1)[ngrams[is_link]].astype(np.int32),
        gain=gain[is_shared],
        own=(top_gain * own / rows).astype(np.float32),
        share=(rate_factor / rows).astype(np.float32),
    )
    to_rows = sparse.csr_array((gain[ngrams], (ngrams, words)), (len(buckets), len(tokens)))
    return NgramLinks(buckets, to_rows, spreading)
