"""What an earlier release split, it goes on splitting so: digits apart, and at a soft hyphen."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import tokenembed as te

OLD = Path(__file__).parents[1] / "fixtures/old_splitting"
CORPUS = OLD / "corpus.txt"
# A text, its tokens then, and its tokens now.
SPLITS = {
    "word": ("co\u00adop", ["co", "op"], ["coop"]),
    "sudachi": ("1945円", [*"1945円"], ["1945", "円"]),
}
each_kind = pytest.mark.parametrize("kind", SPLITS)


def config_of(kind, **changes):
    settings = {"d_model": 4, "epochs": 4, "min_count": 1, "platform": "cpu", "tokenizer": kind}
    return te.TrainConfig(**settings | changes)


@each_kind
def test_a_model_keeps_its_splitting_through_saving_and_more_training(kind, tmp_path, notes):
    text, then, now = SPLITS[kind]
    old = te.load(OLD / f"{kind}_model")
    assert old.tokenize(text) == old.tokenizer.tokenize(text) == then
    assert notes.text.count("keep numbers whole") == (kind == "sudachi")
    old.save(tmp_path / "again")
    assert te.load(tmp_path / "again").tokenize(text) == then
    more = te.train(CORPUS, te.TrainConfig(min_count=1, init_from=tmp_path / "again"))
    assert more.tokenize(text) == then and set(more.tokens) == set(old.tokens)
    assert te.train(CORPUS, config_of(kind)).tokenize(text) == now


@each_kind
def test_a_checkpoint_goes_on_with_its_splitting(kind, tmp_path, notes):
    run = shutil.copytree(OLD / f"{kind}_checkpoint", tmp_path / "run")
    resumed = te.train(CORPUS, config_of(kind), run)
    assert "Resuming from 75%" in notes.text
    assert notes.text.count("keep numbers whole") == (kind == "sudachi")
    assert resumed.tokens == te.load(OLD / f"{kind}_model").tokens
    assert te.load(run).tokenize(SPLITS[kind][0]) == SPLITS[kind][1]


@each_kind
def test_a_sweep_grows_with_its_splitting(kind, tmp_path):
    folder = shutil.copytree(OLD / f"{kind}_sweep", tmp_path / "sweep")
    config = config_of(kind, benchmarks=OLD / "pairs.txt")
    for expected in (1, 0):
        with ThreadPoolExecutor(1) as pool:
            result = te.sweep(CORPUS, "d_model=4,8", folder, config, te.SweepConfig(seeds=1), pool)
        assert result.trained == expected and not result.failures
    text, then, _ = SPLITS[kind]
    assert [te.load(trial).tokenize(text) for trial in (folder / "trials").iterdir()] == [then] * 2
