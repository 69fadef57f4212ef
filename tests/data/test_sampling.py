import dataclasses
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tokenembed.data import sampling
from tokenembed.data.encoded import EncodedCorpus
from tokenembed.data.rounds import Rounds


@given(counts=st.lists(st.integers(1, 10**9), min_size=1, max_size=50))
def test_the_alias_table_draws_by_count_to_the_three_quarters(counts):
    counts = np.array(counts, float)
    tables = sampling.sampling_tables(np.ones(len(counts)), sampling.noise_probabilities(counts))
    stays = tables.accept / sampling.CERTAIN
    drawn = (stays + np.bincount(tables.alias, 1 - stays, len(counts))) / len(counts)
    assert drawn == pytest.approx(counts**0.75 / (counts**0.75).sum(), abs=1e-7)


def test_subsampling_follows_word2vec():
    assert sampling.keep_probabilities(np.array([900.0, 99, 1]), 0.009)[[0, 2]] == pytest.approx(
        [0.11, 1]
    )


def test_window_weights_are_the_mean_of_all_shrunken_windows():
    pairs = Counter(
        pair for reach in (1, 2, 3) for pair in sampling.context_pairs(range(22), reach)
    )
    expected = [[pairs[center, context] / 3 for center in range(3, 19)] for context in range(22)]
    assert sampling.window_weights(3) == pytest.approx(np.array(expected))


@pytest.fixture
def corpus(tmp_path):
    np.arange(50_000, dtype=np.int32).tofile(tmp_path / "ids.bin")
    return EncodedCorpus(tmp_path, [], np.ones(50_000), 50_000, "")


def epoch_ids(rounds, epoch):
    ids = np.concatenate(
        [rounds.read(epoch * rounds.per_epoch + i).ids for i in range(rounds.per_epoch)]
    )
    return ids[ids >= 0]


def test_each_epoch_reads_everything_once_in_its_own_order(corpus):
    rounds = Rounds(corpus, epochs=2, round_length=20_000, seed=0)
    first, second = epoch_ids(rounds, 0), epoch_ids(rounds, 1)
    assert sorted(first) == sorted(second) == list(range(50_000)) and (first != second).any()


def test_held_out_text_is_never_trained_on(corpus):
    corpus = dataclasses.replace(corpus, holdout=0.1)
    held_out = set(np.concatenate(list(corpus.id_arrays(held_out=True))).tolist()) - {-1}
    assert len(held_out) == pytest.approx(5000, rel=0.05)
    assert set(epoch_ids(Rounds(corpus, 1, 20_000, 0), 0).tolist()) == set(range(50_000)) - held_out


def test_offsets_pass_32_bits(tmp_path):
    length = 2**31 + 4096
    with open(tmp_path / "ids.bin", "wb") as sparse:
        sparse.seek(4 * (length - 1))
        sparse.write(np.int32(7).tobytes())
    rounds = Rounds(EncodedCorpus(tmp_path, [], np.ones(8), length, ""), 1, 1 << 20, 0)
    number = next(n for n in range(len(rounds)) if length // 4096 - 1 in rounds._segments(n))
    assert rounds.read(number).ids.max() == 7
