"""The facts that define the product, each from the library and from one command."""

import jax.numpy as jnp
import numpy as np
import pytest

from tokenembed.cli.explain import example_vectors
from tokenembed.data.sampling import context_pairs
from tokenembed.models.embedding import Embedding
from tokenembed.text import bpe
from tokenembed.vectors.basics import cosine, one_hot, parameter_count, sentence_matrix

SENTENCE = "猫は魚が好き"
WORD_COUNTS = {"ねこ": 5, "ねこみみ": 3, "みみ": 2, "こねこ": 2}
X = [[2, 2, 1, 0], [0, 1, 0, 0], [1, 0, 2, 1], [0, 1, 0, -1], [-1, 0, 1, 2]]


@pytest.mark.parametrize(
    "tokenizer, text, tokens",
    [
        ("sudachi", SENTENCE, ["猫", "は", "魚", "が", "好き"]),
        ("char", SENTENCE, ["猫", "は", "魚", "が", "好", "き"]),
        ("word", "Cats like fish", ["cats", "like", "fish"]),
        ("space", "Cats like fish", ["Cats", "like", "fish"]),
    ],
)
def test_splitting(cli, tokenizer, text, tokens):
    assert cli("tokenize", f"--tokenizer={tokenizer}", text, "--json").json["tokens"] == tokens


def test_bpe_rounds():
    rounds = list(bpe.merge_rounds(WORD_COUNTS, "こねみ"))[:3]
    assert [
        ({"+".join(pair): n for pair, n in counts.items()}, "".join(best))
        for counts, best in rounds
    ] == [
        ({"ね+こ": 10, "み+み": 5, "こ+み": 3, "こ+ね": 2}, "ねこ"),
        ({"み+み": 5, "ねこ+み": 3, "こ+ねこ": 2}, "みみ"),
        ({"ねこ+みみ": 3, "こ+ねこ": 2}, "ねこみみ"),
    ]
    tokens, merges = bpe.train_bpe(WORD_COUNTS, 6)
    assert tokens == ["こ", "ね", "み", "ねこ", "みみ", "ねこみみ"]
    assert bpe.encode_word("こねこ", bpe.merge_ranks(merges)) == ["こ", "ねこ"]
    assert bpe.decode_word(["こ", "ねこみみ"]) == "こねこみみ"


def test_bpe_by_command(cli, tmp_path):
    (tmp_path / "c.txt").write_text(
        "".join(f"{word} " * n for word, n in WORD_COUNTS.items()), "utf-8"
    )
    traced = cli(
        "train_tokenizer",
        "--corpus=c.txt",
        "--tokenizer=bpe",
        "--vocab_size=6",
        "--trace",
        "--output=t.json",
    )
    assert "Round 1: ね+こ 10, み+み 5, こ+み 3, こ+ね 2 → merge ねこ\n" in traced.out
    assert (
        "Round 3: ねこ+みみ 3, こ+ねこ 2 → merge ねこみみ\n" in traced.out
        and "6 tokens" in traced.out
    )
    assert cli("tokenize", "--tokenizer=t.json", "こねこみみ", "--json").json["tokens"] == [
        "こ",
        "ねこみみ",
    ]


def test_ids_one_hot_and_x(cli):
    shown = cli("explain", SENTENCE, "--json").json
    assert shown["ids"] == [5, 1, 4, 0, 3] and shown["matrix"] == X and shown["parameters"] == 32
    table, hot = example_vectors().matrix, one_hot(shown["ids"], 8)
    assert hot.tolist() == shown["one_hot"]
    assert (hot @ hot.T == np.eye(5)).all()
    assert (hot @ table).tolist() == sentence_matrix(shown["ids"], table).tolist() == X
    assert Embedding.from_matrix(table)(jnp.array([shown["ids"]] * 2)).tolist() == [X, X]


@pytest.mark.parametrize(
    "text, dot, similarity",
    [("猫 犬", 7, 0.95), ("魚 肉", 5, 0.91), ("猫 魚", 4, 0.54), ("猫 机", 0, 0)],
)
def test_cosines(cli, text, dot, similarity):
    (pair,) = cli("explain", text, "--json").json["pairs"]
    assert (pair["dot"], round(pair["cosine"], 2)) == (dot, similarity)


def test_parameter_counts_allocate_nothing():
    assert parameter_count(50_000, 512) == 25_600_000
    assert parameter_count(np.int32(50_257), np.int32(12_288)) == 617_558_016


def test_a_centre_with_window_2_has_four_pairs():
    pairs = context_pairs(["猫", "が", "ソファ", "で", "寝ている"], 2)
    assert [context for center, context in pairs if center == "ソファ"] == [
        "猫",
        "が",
        "で",
        "寝ている",
    ]


def test_king_minus_man_plus_woman(cli, tmp_path):
    king, man, woman, queen = np.array([(4, 3), (4, 1), (1, 1), (1, 3)])
    assert cosine(king - man + woman, queen) == pytest.approx(1)
    (tmp_path / "v.txt").write_text("王 4 3\n男 4 1\n女 1 1\n女王 1 3\n机 3 -1\n", "utf-8")
    assert (
        cli("analogy", "--vectors=v.txt", "王 − 男 + 女", "--json").json["answers"][0]["token"]
        == "女王"
    )


@pytest.mark.parametrize(
    "question, answer",
    [
        ("king - man + woman", "queen"),
        ("tokyo - japan + france", "paris"),
        ("walking - walk + swim", "swimming"),
        ("王 - 男 + 女", "女王"),
    ],
)
def test_the_demo_learns_analogies(cli, demo_model, question, answer):
    assert (
        cli("analogy", f"--vectors={demo_model}", question, "--json").json["answers"][0]["token"]
        == answer
    )
