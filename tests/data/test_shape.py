import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from tokenembed.data.bursts import burst_sizes

from tokenembed.data.encoded import write_encoded
from tokenembed.text.tokenizer import number_tokens, with_line_breaks


def plain_burst_sizes(tokens, keep, passage_length):
    copies, passed = Counter(), 0
    for token in (token for token in tokens if token in keep):
        copies[token, passed // passage_length] += keep[token]
        passed += keep[token]
    return [max(n for (other, _), n in copies.items() if other == token) for token in keep]


@given(
    st.lists(st.text("abcdef", min_size=1, max_size=60), min_size=1, max_size=5),
    st.lists(st.sampled_from([0.25, 0.5, 1]), min_size=1, max_size=6),
    st.sampled_from([4, 16]),
)
def test_burst_sizes_are_the_plain_ones(lines, chances, passage_length):
    with tempfile.TemporaryDirectory() as folder:
        corpus = write_encoded(number_tokens([with_line_breaks(lines)]), Path(folder))
        keep = dict(zip(corpus.tokens, chances, strict=False))
        found = burst_sizes(corpus, np.array(list(keep.values())), passage_length)
    assert found.tolist() == plain_burst_sizes("".join(lines), keep, passage_length)
