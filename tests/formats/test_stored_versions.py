"""What a release stored must open in every later one. These fixtures are never rewritten."""

import dataclasses
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import tokenembed as te
from tokenembed.errors import InputError
from tokenembed.formats.checkpoint import CHECKPOINT, read_checkpoint, write_checkpoint

FIXTURES = Path(__file__).parents[1] / "fixtures"
CORPUS = FIXTURES / "corpus.txt"
STORED = json.loads((FIXTURES / "outputs_v2.json").read_text())
CONFIG = te.TrainConfig(d_model=4, epochs=4, min_count=1, platform="cpu")


def test_model_version_1(tmp_path):
    vectors = te.load(FIXTURES / "model_v1")
    assert vectors.tokens[:2] == ["the", "likes"] and vectors.counts[:3].tolist() == [8, 8, 4]
    assert vectors.embed("The CAT").shape == (2, 4) and len(vectors.metrics) == 4
    assert vectors.info["config"]["d_model"] == 4 and set(vectors.other_arrays) == {
        "context",
        "mean",
    }
    vectors.save(tmp_path / "again")
    again = te.load(tmp_path / "again")
    assert (again.matrix == vectors.matrix).all() and (again.info, again.metrics) == (
        vectors.info,
        vectors.metrics,
    )


def test_a_later_version_is_refused(tmp_path):
    manifest = shutil.copytree(FIXTURES / "model_v1", tmp_path / "model") / "model.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"version": 99}))
    with pytest.raises(InputError, match="version 99.*Upgrade"):
        te.load(manifest.parent)


def test_tokenizers_version_1():
    assert te.load_tokenizer(FIXTURES / "bpe_v1.json").encode("こねこみみ") == [0, 5]
    assert te.load_tokenizer(FIXTURES / "sudachi_v1.json").encode("猫は犬") == [1, 2, 0]


def test_checkpoint_version_1(tmp_path, notes):
    resumed = te.train(
        CORPUS, CONFIG, shutil.copytree(FIXTURES / "checkpoint_v1", tmp_path / "run")
    )
    assert "Resuming from 75%" in notes.text
    np.testing.assert_allclose(resumed.matrix, te.load(FIXTURES / "model_v1").matrix, atol=1e-5)


def test_checkpoint_version_2(tmp_path, notes):
    run = shutil.copytree(FIXTURES / "checkpoint_v2", tmp_path / "run")
    resumed = te.train(CORPUS, CONFIG, run)
    assert "Resuming from 75%" in notes.text
    np.testing.assert_allclose(resumed.matrix, te.load(FIXTURES / "skipgram_v2").matrix, atol=1e-5)


def test_a_run_that_overwrites_an_old_checkpoint_is_a_new_one(tmp_path):
    (tmp_path / "other.txt").write_text(CORPUS.read_text() + "ha " * 20)
    run = shutil.copytree(FIXTURES / "checkpoint_v1", tmp_path / "run")
    replacing = te.train(tmp_path / "other.txt", CONFIG, run, overwrite=True)
    assert (replacing.matrix == te.train(tmp_path / "other.txt", CONFIG).matrix).all()


def test_a_checkpoint_keeps_the_rate_that_its_release_chose(tmp_path, notes):
    run = shutil.copytree(FIXTURES / "checkpoint_v1", tmp_path / "run")
    stored = read_checkpoint(run / "unfinished-run" / CHECKPOINT)
    stored.identity.update(negatives=8)  # For which today's default is 0.1.
    write_checkpoint(stored, run / "unfinished-run" / CHECKPOINT)
    resumed = te.train(CORPUS, dataclasses.replace(CONFIG, negatives=8), run)
    assert "Resuming from 75%" in notes.text and resumed.info["config"]["learning_rate"] == 0.15


def test_a_model_with_ngrams_and_phrases_version_2():
    vectors = te.load(FIXTURES / "fasttext_v2")
    assert vectors.tokenize("The cat likes") == STORED["tokens"] and "_" in "".join(vectors.tokens)
    np.testing.assert_allclose(vectors["likest"], STORED["fasttext"], atol=1e-6)


@pytest.mark.parametrize("model", ["elmo", "bert", "gpt", "pretrained"])
def test_encoders_version_2(model):
    states = te.load(FIXTURES / f"{model}_v2").embed("The cat likes zebras")
    np.testing.assert_allclose(states, STORED[model], atol=1e-5)


@pytest.mark.parametrize("model", ["fasttext", "glove", "gpt"])
def test_checkpoints_of_later_models_version_1(model, tmp_path, notes):
    finished = te.load(FIXTURES / f"{model}_v2")
    run = shutil.copytree(FIXTURES / f"checkpoint_{model}_v1", tmp_path / "run")
    resumed = te.train(CORPUS, te.TrainConfig(**finished.info["config"]), run)
    assert "Resuming from 75%" in notes.text
    np.testing.assert_allclose(resumed.matrix, finished.matrix, atol=1e-4)


def test_sweep_version_1(tmp_path):
    folder = shutil.copytree(FIXTURES / "sweep_v1", tmp_path / "sweep")
    config = te.TrainConfig(
        epochs=4, min_count=1, platform="cpu", benchmarks=FIXTURES / "pairs.txt"
    )
    result = te.sweep(CORPUS, "d_model=4", folder, config, te.SweepConfig(seeds=1))
    assert result.trained == 0 and result.best.flags == {"d_model": 4}
