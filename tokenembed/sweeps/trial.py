"""One trial: training as `train` does, then scoring. This is what a worker runs."""

import dataclasses
import functools
import hashlib
import math
import time
from pathlib import Path
from typing import Any, NamedTuple

from threadpoolctl import threadpool_limits

from tokenembed.analysis import held_out
from tokenembed.analysis.benchmarks import Benchmark
from tokenembed.analysis.evaluation import headline_scores
from tokenembed.config import ENCODERS, TrainConfig
from tokenembed.data.encoded import EncodedCorpus, open_encoded
from tokenembed.errors import TokenembedError
from tokenembed.files import json_bytes, read_json
from tokenembed.formats.tokenizer_files import read_tokenizer
from tokenembed.names import MODEL
from tokenembed.text.tokenizer import Tokenizer
from tokenembed.training.run import placed, train_encoded
from tokenembed.training.run_folder import open_run_folder
from tokenembed.vectors.embeddings import Embeddings, load_static
from tokenembed.writing import current_file, write_file

_RESULT = "trial.json"
_BYTES_PER_TOKEN = 50  # In the vocabulary and tokenizer files.


def short_hash(document: Any) -> str:
    return hashlib.sha256(json_bytes(document, None)).hexdigest()[:16]


def trial_name(config: TrainConfig, fingerprint: str) -> str:
    """Flags at their defaults are left out, so that new flags do not change the names."""
    return short_hash([sorted(config.changed_values().items()), fingerprint])


class Trial(NamedTuple):
    config: TrainConfig
    folder: Path
    corpus_folder: Path
    corpus_name: str
    vocab_size: int
    benchmarks: list[Benchmark]
    scoring: str  # A hash of the benchmarks.
    source_rows: int = 0  # Of --init_from, which the model keeps beside the corpus's own.

    @property
    def parameters(self) -> int:
        """Of the embedding matrix, and about those of an encoder's layers."""
        config = self.config
        matrices = (16 if config.model == "elmo" else 12) * config.layers
        layer_rows = matrices * config.d_model if config.model in ENCODERS else 0
        return (self.vocab_size + layer_rows) * config.d_model

    @property
    def stored_numbers(self) -> int:
        """An estimate: fastText has about five n-grams for each word, beside the two tables."""
        tables = 7 if self.config.model == "fasttext" else 2
        return tables * (self.parameters + self.source_rows * self.config.d_model)

    @property
    def stored_bytes(self) -> int:
        return 4 * self.stored_numbers + _BYTES_PER_TOKEN * (self.vocab_size + self.source_rows)

    @property
    def cost(self) -> float:
        """An estimate, by which trials are ordered."""
        config = self.config
        rows = config.window + 10 + (config.negatives or 5)
        return config.epochs * (config.d_model + 30) * rows

    @property
    def is_trained(self) -> bool:
        return current_file(self.folder, MODEL).exists()


@dataclasses.dataclass(frozen=True)
class Outcome:
    scores: dict[str, float] = dataclasses.field(default_factory=dict)
    coverage: dict[str, float] = dataclasses.field(default_factory=dict)
    seconds: float | None = None
    scoring: str = ""
    error: str | None = None

    @property
    def score(self) -> float | None:
        return sum(self.scores.values()) / len(self.scores) if self.scores else None


def stored_outcome(trial: Trial) -> Outcome:
    path = trial.folder / _RESULT
    try:
        return Outcome(**read_json(path)) if trial.is_trained else Outcome()
    except (TokenembedError, TypeError):  # It is missing or damaged, and can be computed again.
        return Outcome()


def run_trial(trial: Trial) -> Outcome:
    """A failure is an outcome too. A model that is there already is only scored."""
    try:
        if trial.is_trained:
            vectors, seconds = load_static(trial.folder), stored_outcome(trial).seconds
        else:
            vectors, seconds = _train(trial)
        with threadpool_limits(1):
            outcome = _score(trial, vectors, seconds)
        write_file(trial.folder / _RESULT, json_bytes(dataclasses.asdict(outcome)), overwrite=True)
    except (TokenembedError, OSError, MemoryError) as error:
        return Outcome(error=getattr(error, "with_flags", str(error)) or type(error).__name__)
    return outcome


@functools.lru_cache(1)
def _open_corpus(folder: Path) -> tuple[Tokenizer, EncodedCorpus]:
    corpus = open_encoded(folder)
    return read_tokenizer(folder), corpus


def _train(trial: Trial) -> tuple[Embeddings, float | None]:
    """The seconds are unknown for a trial that resumes from a checkpoint."""
    tokenizer, corpus = _open_corpus(trial.corpus_folder)
    config, started = placed(trial.config), time.monotonic()
    with open_run_folder(trial.folder, overwrite=True) as folder:
        is_resumed = folder.checkpoint_path.exists()
        source = load_static(config.init_from) if config.init_from else None
        vectors = train_encoded(
            corpus, trial.corpus_name, tokenizer, config, folder, True, [], source
        )
    return vectors, None if is_resumed else round(time.monotonic() - started, 3)


def _score(trial: Trial, vectors: Embeddings, seconds: float | None) -> Outcome:
    found = headline_scores(vectors, trial.benchmarks)
    scores = {name: score.value or 0.0 for name, score in found.items()}
    coverage = {b.name: len(b.items) / (len(b.items) + b.omitted) for b in trial.benchmarks}
    if not trial.benchmarks:
        scores[held_out.NAME], coverage[held_out.NAME] = _held_out_score(trial, vectors)
    return Outcome(scores, coverage, seconds, trial.scoring)


def _held_out_score(trial: Trial, vectors: Embeddings) -> tuple[float, float]:
    corpus = dataclasses.replace(_open_corpus(trial.corpus_folder)[1], holdout=trial.config.holdout)
    if trial.config.model in ENCODERS:  # The mean chance that it gives the right token.
        return math.exp(-vectors.metrics[-1].get("held_out_loss", math.inf)), 1.0
    rows = vectors.rows_of(corpus.tokens[: trial.vocab_size])
    context = vectors.other_arrays["context"][rows]
    centers = vectors.matrix[rows] + vectors.other_arrays["mean"]
    if trial.config.model == "glove" and not trial.config.init_from:
        centers -= context
    return held_out.score_context_task(held_out.context_task(corpus), centers, context)
