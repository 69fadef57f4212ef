"""A training run, from a corpus to a saved model."""

import contextlib
import dataclasses
import functools
import importlib
import importlib.metadata
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from tokenembed import checks
from tokenembed.analysis.benchmarks import Benchmark, load_benchmarks
from tokenembed.config import BPE_KINDS, ENCODERS, TrainConfig
from tokenembed.contextual.model import as_embeddings
from tokenembed.data.corpus import Corpus, CorpusLike
from tokenembed.data.encoded import USUAL_HOLDOUT, EncodedCorpus
from tokenembed.errors import UsageError
from tokenembed.files import PathLike, split_paths
from tokenembed.formats import model_folder
from tokenembed.formats.checkpoint import Checkpoint
from tokenembed.names import METRICS, TOKENIZER
from tokenembed.options import warn_of_unused
from tokenembed.parallel import core_count
from tokenembed.reporting import counted, logger
from tokenembed.text.splitters import RULES
from tokenembed.text.tokenizer import Tokenizer
from tokenembed.training import devices, warm_start
from tokenembed.training.job import Arrays, Inputs, Job
from tokenembed.training.loop import Record, Scorer, run_loop
from tokenembed.training.run_folder import RunFolder, open_run_folder
from tokenembed.training.tokenizing import encode_corpus, tokenizer_kind, with_tokens
from tokenembed.vectors.embeddings import Embeddings, load_static
from tokenembed.writing import require_no_input

# The module whose `set_up(inputs)` gives a model's job, and whether the fused kernel runs it.
_MODELS = {
    "skipgram": ("tokenembed.training.word2vec", True),
    "cbow": ("tokenembed.training.word2vec", True),
    "fasttext": ("tokenembed.training.fasttext", True),
    "glove": ("tokenembed.training.glove", False),
    **dict.fromkeys(ENCODERS, ("tokenembed.training.encoders", False)),
}
_LIBRARIES = ("tokenembed", "numpy", "numba", "regex", "jax", "jaxlib", "flax", "optax")


def train(
    corpus: CorpusLike,
    config: TrainConfig = TrainConfig(),
    output_dir: PathLike | None = None,
    overwrite: bool = False,
) -> Embeddings:
    """Trains on files, or on any iterable of strings or token lists.

    With `output_dir`, the run keeps checkpoints there, resumes from them, and saves the model.
    """
    checks.instance("config", config, TrainConfig)
    output_dir = None if output_dir is None else checks.path("output_dir", output_dir)
    overwrite = checks.switch("overwrite", overwrite)
    is_bpe = tokenizer_kind(config) in BPE_KINDS
    if not is_bpe and (config.special_tokens or config.unknown_token or config.bpe_split):
        raise UsageError(
            "--special_tokens, --unknown_token and --bpe_split are for learning BPE. "
            "Drop them, or pass --tokenizer=bpe."
        )
    warn_of_unused([config])
    opened = Corpus(corpus, config)
    if output_dir is not None:
        outputs = [Path(output_dir, name) for name in model_folder.FILES]
        require_no_input(outputs, input_files(opened, config), "--output_dir")
    source = load_static(config.init_from) if config.init_from else None
    config = placed(warm_start.following(config, source) if source else config)
    is_kept = output_dir is not None and config.process_id == 0
    with contextlib.ExitStack() as stack:
        kept_in = output_dir if is_kept else None
        path = kept_in or stack.enter_context(tempfile.TemporaryDirectory())
        folder = stack.enter_context(open_run_folder(path, overwrite))
        given = {key: value for key, value in config.result_values().items() if value is not None}
        stored = folder.resumable(given)  # Other flags are refused before any reading.
        rules = int(devices.from_leader(config, np.int32(stored.rules if stored else RULES)))
        is_cached = config.cache_dir is not None and opened.is_repeatable
        cache = Path(config.cache_dir or "").expanduser() if is_cached else folder.scratch
        benchmarks = load_benchmarks(config.benchmarks) if config.benchmarks else []
        with ThreadPoolExecutor(1) as importer:
            if config.backend == "jax":  # It takes seconds, which reading hides.
                importer.submit(importlib.import_module, "tokenembed.training.jax_stepper")
            inherited = warm_start.inherited_tokenizer(config, source, rules)
            tokenizer, encoded = encode_corpus(opened, config, cache, inherited, rules)
        is_other_run = rules < RULES and devices.any_process(
            config, stored is not None and not folder.resumable({"corpus": encoded.fingerprint})
        )
        if is_other_run and opened.can_reread:  # A new run splits by today's rules.
            inherited = warm_start.inherited_tokenizer(config, source, RULES)
            tokenizer, encoded = encode_corpus(opened, config, cache, inherited)
        elif is_other_run:
            logger.warning(
                "The corpus can be read only once, so it stays split as the older release's "
                "checkpoint needed. For today's splitting, train again."
            )
        return train_encoded(
            encoded, opened.name, tokenizer, config, folder, is_kept, benchmarks, source
        )


def input_files(corpus: Corpus, config: TrainConfig) -> list[str]:
    """What a run reads, other than the vectors that it may update in place."""
    files = [*corpus.files, *split_paths(config.benchmarks), *filter(None, [config.freeze])]
    if tokenizer_kind(config) is None:
        files += [config.tokenizer, str(Path(config.tokenizer, TOKENIZER))]
    return files


def placed(config: TrainConfig) -> TrainConfig:
    """Chooses the platform, the devices and the back end, and what an encoder always uses."""
    if config.model in ENCODERS:
        if config.optimizer == "adagrad":
            raise UsageError(f"--model={config.model} trains with AdamW. Drop --optimizer.")
        config = dataclasses.replace(
            config, optimizer="adam", holdout=config.holdout or USUAL_HOLDOUT
        )
    count = config.devices or max(config.processes, config.replicas)
    can_replicate = count == 2 and config.optimizer == "sgd"  # An encoder's is not.
    if config.replicas > 1 and not can_replicate:
        raise UsageError("--replicas=2 is for static models, with SGD, on two devices. Drop it.")
    config = dataclasses.replace(config, devices=count)
    obstacles = {
        f"--model={config.model}": not _MODELS[config.model][1],
        f"--optimizer={config.optimizer}": config.optimizer != "sgd",
        "several devices": count > 1,
        f"--platform={config.platform}": config.platform in ("gpu", "tpu"),
    }
    obstacle = next((name for name, applies in obstacles.items() if applies), None)
    if config.backend == "kernel" and obstacle:
        raise UsageError(f"The fused kernel does not run {obstacle}. Drop --backend=kernel.")
    devices.join_hosts(config)
    platform = devices.choose_platform(config)
    fastest = "jax" if obstacle or platform != "cpu" else "kernel"
    backend = fastest if config.backend == "auto" else config.backend
    return dataclasses.replace(config, platform=platform, backend=backend)


def train_encoded(
    corpus: EncodedCorpus,
    corpus_name: str,
    tokenizer: Tokenizer,
    config: TrainConfig,
    folder: RunFolder,
    is_kept: bool,
    benchmarks: list[Benchmark],
    source: Embeddings | None,
) -> Embeddings:
    """`config` is `placed`. Only if `is_kept` are checkpoints and the model written to `folder`."""
    vocabulary = corpus.vocabulary(corpus_name, config.min_count, config.vocab_size)
    corpus.require_contexts(corpus_name, len(vocabulary))
    corpus = dataclasses.replace(corpus, holdout=config.holdout)
    threads = config.threads or core_count()
    warm = warm_start.warm_start(source, corpus, len(vocabulary), config) if source else None
    with ThreadPoolExecutor(threads) as pool, devices.explained_failures():
        inputs = Inputs(config, corpus, vocabulary, folder.scratch, pool, threads, warm)
        job, identity = _set_up(inputs, folder)
        start = _starting_point(job, identity, folder)._replace(rules=corpus.rules)
        window = "" if config.model in ENCODERS else f"window {config.window}, "
        logger.info(
            f"Training {config.model} (d_model {config.d_model}, {window}"
            f"{counted(config.epochs, 'epoch')}) with {job.stepper.description}."
        )
        as_vectors = functools.partial(_as_vectors, job, inputs, tokenizer)
        checkpoint_path = folder.checkpoint_path if is_kept else None
        score = _scorer(job, benchmarks, as_vectors) if benchmarks or job.measure else None
        state, metrics = run_loop(job, inputs, start, folder.metrics_path, checkpoint_path, score)
    vectors = as_vectors(state)
    vectors.metrics = metrics
    vectors.info = {
        "config": dataclasses.asdict(job.config),
        "corpus": {"fingerprint": corpus.fingerprint, "tokens": int(corpus.counts.sum())},
        "libraries": _library_versions(),
        **job.info,
        **({"changes": warm_start.changes(warm, vectors)} if warm else {}),
    }
    if is_kept:
        has_own_metrics = folder.metrics_path == folder.path / METRICS
        model_folder.write_model(vectors, folder.path, True, has_own_metrics)
    return as_embeddings(vectors)


def _set_up(inputs: Inputs, folder: RunFolder) -> tuple[Job, dict[str, Any]]:
    """The job and its identity. A stored run goes on by the rules under which it began."""
    config, stored = inputs.config, folder.resumable({})
    is_old = devices.any_process(config, stored is not None and stored.version == 1)
    model = importlib.import_module(_MODELS[config.model][0])
    job: Job = model.set_up(dataclasses.replace(inputs, is_version_1=is_old))
    source = inputs.warm and inputs.warm.fingerprint
    identity = {**job.config.result_values(), "corpus": inputs.corpus.fingerprint, "source": source}
    if is_old and not devices.any_process(config, folder.resumable(identity) is not None):
        folder.discard_checkpoint()
        return _set_up(inputs, folder)
    return job, identity


def _as_vectors(job: Job, inputs: Inputs, tokenizer: Tokenizer, state: Arrays) -> Embeddings:
    arrays = {name: np.ascontiguousarray(array) for name, array in job.finish(state).items()}
    tokens, counts = inputs.vocabulary.tokens, np.array(inputs.vocabulary.counts, np.int64)
    matrix = arrays.pop("embeddings")
    vectors = Embeddings(list(tokens), matrix, with_tokens(tokenizer, tokens), counts, arrays)
    vectors.subwords = job.subwords(state) if job.subwords else None
    return warm_start.merged(inputs.warm, vectors, job.config.model) if inputs.warm else vectors


def _starting_point(job: Job, identity: dict[str, Any], folder: RunFolder) -> Checkpoint:
    config = job.config
    start = folder.resumable(identity)
    if start:
        logger.info(f"Resuming from {start.rounds_done / start.rounds:.0%}.")
    else:
        folder.discard_checkpoint()
        start = Checkpoint(job.initial(), identity, 0, config.epochs * job.rounds_per_epoch, [])
    if config.processes == 1:
        return start
    devices.require_agreement(config, identity)
    rounds_done = int(devices.from_leader(config, np.int32(start.rounds_done)))
    if rounds_done == 0:
        return start
    if config.process_id > 0:  # Only process 0 has the checkpoint.
        shapes = job.stepper.fetch(job.stepper.place(start.arrays))
        start = start._replace(arrays=shapes, rounds_done=rounds_done, metrics=[{}] * rounds_done)
    return start._replace(arrays=devices.from_leader(config, start.arrays))


def _scorer(
    job: Job, benchmarks: list[Benchmark], as_vectors: Callable[[Arrays], Embeddings]
) -> Scorer:
    from tokenembed.analysis.evaluation import headline_scores  # SciPy takes long to import.

    def score(state: Arrays) -> Record:
        record = job.measure(state) if job.measure else {}
        if benchmarks:
            scores = headline_scores(as_vectors(state), benchmarks)
            record["scores"] = {name: score.value for name, score in scores.items()}
        return record

    return score


def _library_versions() -> dict[str, str]:
    versions = {}
    for library in _LIBRARIES:
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):  # Run from a checkout.
            versions[library] = importlib.metadata.version(library)
    return versions
