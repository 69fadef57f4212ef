"""Finding the tokens that some passage repeats, as in "ha ha ha ha"."""

import numpy as np

from tokenembed.data.encoded import EncodedCorpus
from tokenembed.jit import compiled


def burst_sizes(corpus: EncodedCorpus, keep: np.ndarray, passage_length: int) -> np.ndarray:
    """The most copies of each token in one passage.

    An occurrence counts as its chance in `keep`, both as a copy and toward a passage's length.
    """
    # For each token: its chance, its last passage, its copies in that one, and the most so far.
    tallies = np.zeros((len(keep) + 1, 4))
    tallies[:-1, 0], passed = keep, 0.0
    for ids in corpus.id_arrays():
        passed = _tally(ids.view(np.uint32), tallies, 1 / passage_length, passed)
    return tallies[:-1, 3]


@compiled
def _tally(ids: np.ndarray, tallies: np.ndarray, per_token: float, passed: float) -> float:
    for token in ids:
        row = min(token, len(tallies) - 1)  # The last takes line breaks and rare tokens.
        chance, passage = tallies[row, 0], np.floor(passed)
        copies = chance + tallies[row, 2] * (tallies[row, 1] == passage)
        tallies[row, 1], tallies[row, 2] = passage, copies
        tallies[row, 3] = max(tallies[row, 3], copies)
        passed += chance * per_token
    return passed
