"""Every setting of reading, tokenizing and training. Each field is also a flag."""

import codecs
import io
import math
import numbers
from dataclasses import dataclass

from tokenembed.errors import UsageError
from tokenembed.options import Options, option

MAX_D_MODEL = 65_536
MAX_NGRAM = 32
ENCODERS = ("elmo", "bert", "gpt")
_PREDICTORS = ("skipgram", "cbow", "fasttext")
MODELS = (*_PREDICTORS, "glove", *ENCODERS)
SPACED_KINDS = ("word", "space")  # Their tokens stand between spaces.
BPE_KINDS = ("bpe", "byte_bpe")
TOKENIZER_KINDS = (*SPACED_KINDS, "char", "sudachi", *BPE_KINDS)
SUDACHI_MODES = ("A", "B", "C")
SUDACHI_FORMS = ("surface", "normalized", "dictionary")


@dataclass(frozen=True, kw_only=True)
class EncodingConfig(Options):
    encoding: str = option("utf-8-sig", "Encoding of text files: any Python codec, such as cp932.")

    def __post_init__(self) -> None:
        super().__post_init__()
        try:
            io.TextIOWrapper(io.BytesIO(), self.encoding)
        except (LookupError, UnicodeError):
            message = f"--encoding={self.encoding} is unknown. Try utf-8, cp932 or utf-16."
            raise UsageError(message) from None
        if codecs.lookup(self.encoding).name == "utf-8":  # A byte order mark is never text.
            object.__setattr__(self, "encoding", "utf-8-sig")


@dataclass(frozen=True, kw_only=True)
class ReadConfig(EncodingConfig):
    """How files become text."""

    text_column: str | None = option(
        None, "A table's column or key, by its name or by its number from 1. By default, `text`."
    )
    header: bool = option(True, "Whether a CSV, TSV or Excel table has a row of column names.")
    csv_quotes: bool = option(True, 'Whether " quotes cells in CSV and TSV, or is plain text.')
    aozora: bool = option(False, "Remove Aozora Bunko's ruby, notes, header and colophon.")

    def __post_init__(self) -> None:
        if isinstance(self.text_column, numbers.Integral) and type(self.text_column) is not bool:
            object.__setattr__(self, "text_column", str(self.text_column))
        super().__post_init__()


@dataclass(frozen=True, kw_only=True)
class TokenizerConfig(Options):
    """How text becomes tokens."""

    tokenizer: str = option("word", f"{', '.join(TOKENIZER_KINDS)}, or a tokenizer file.")
    lowercase: bool | None = option(None, "Fold letter case. By default, only `word` does.")
    vocab_size: int | None = option(
        None, "Most tokens to keep. By default no cap, and 32,000 for BPE.", within=(1, 10**8)
    )
    special_tokens: str = option(
        "",
        "Tokens to reserve in a BPE vocabulary, between commas.",
        used_with=("tokenizer", *BPE_KINDS),
    )
    unknown_token: str | None = option(None, "The token for what a tokenizer has never seen.")
    bpe_split: str | None = option(
        None,
        "The pieces that BPE merges within: `space` drops whitespace (the default for bpe), "
        "`gpt2` keeps it (the default for byte_bpe).",
        choices=("space", "gpt2"),
        used_with=("tokenizer", *BPE_KINDS),
    )
    sudachi_mode: str = option(
        "C",
        "Sudachi's units, from short to long.",
        choices=SUDACHI_MODES,
        used_with=("tokenizer", "sudachi"),
    )
    sudachi_form: str = option(
        "surface",
        "The form of Sudachi's words.",
        choices=SUDACHI_FORMS,
        used_with=("tokenizer", "sudachi"),
    )
    phrases: bool = option(False, "Join collocations into one token, as in new_york.")
    phrase_threshold: float = option(
        0.6,
        "With --phrases, how surely words must meet: 0 is by chance, 1 is always.",
        within=(0, 1),
        used_with=("phrases", "true"),
    )
    phrase_min_count: int = option(
        20,
        "With --phrases, rarer pairs stay apart.",
        within=(1, math.inf),
        used_with=("phrases", "true"),
    )
    threads: int | None = option(
        None, "CPU threads. By default, all cores.", within=(1, 1024), affects_result=False
    )


@dataclass(frozen=True, kw_only=True)
class DeviceConfig(Options):
    """Where training runs."""

    backend: str = option(
        "auto",
        "`kernel` is the fused CPU kernel, `jax` the Flax and optax step, `auto` the faster.",
        choices=("auto", "kernel", "jax"),
    )
    platform: str = option(
        "auto", "`auto` takes an accelerator if JAX has one.", choices=("auto", "cpu", "gpu", "tpu")
    )
    devices: int | None = option(
        None, "JAX devices, over all hosts. By default, one for each host.", within=(1, 4096)
    )
    replicas: int = option(
        1,
        "2 trains two copies on two JAX devices, and merges them after each round.",
        within=(1, 2),
    )
    deterministic: bool = option(False, "On a GPU, use only operations that repeat to the bit.")
    coordinator: str | None = option(
        None, "HOST:PORT of process 0, to train on several hosts.", affects_result=False
    )
    processes: int = option(1, "How many processes train together.", within=(1, 4096))
    process_id: int = option(
        0, "This process's number. Process 0 writes.", within=(0, 4095), affects_result=False
    )


@dataclass(frozen=True, kw_only=True)
class TrainConfig(DeviceConfig, ReadConfig, TokenizerConfig):
    """A training run. `None` leaves a value to be chosen for the model, corpus and platform.

    >>> TrainConfig(d_model=128).window
    5
    """

    model: str = option("skipgram", "What to train.", choices=MODELS)
    d_model: int = option(100, "Length of each vector.", within=(1, MAX_D_MODEL))
    window: int = option(
        5,
        "Most context tokens on each side.",
        within=(1, 1000),
        used_with=("model", *_PREDICTORS, "glove"),
    )
    epochs: int = option(5, "Passes over the corpus.", within=(1, 100_000))
    min_count: int = option(5, "Rarer tokens are dropped.", within=(1, math.inf))
    negatives: int | None = option(
        None,
        "Noise tokens for each prediction. By default, tuned by model.",
        within=(1, 1000),
        used_with=("model", *_PREDICTORS),
    )
    shared_negatives: int | None = option(
        None,
        "Noise tokens for each 16 centres, or each step of an encoder; a multiple of 4.",
        within=(4, 4096),
        used_with=("model", *_PREDICTORS, *ENCODERS),
    )
    subsample: float | None = option(
        None,
        "Tokens above this frequency are thinned; 0 keeps all. By default, tuned by corpus size.",
        within=(0, 1),
        used_with=("model", *_PREDICTORS),
    )
    learning_rate: float | None = option(
        None,
        "Rate of the first step. By default, tuned by model and optimizer.",
        within=(1e-12, 1e12),
    )
    optimizer: str = option(
        "sgd",
        "For static vectors. ELMo, BERT and GPT always use AdamW.",
        choices=("sgd", "adagrad", "adam"),
    )
    schedule: str = option(
        "linear", "How the rate falls.", choices=("linear", "cosine", "constant")
    )
    step_tokens: int | None = option(
        None, "Tokens in each step. By default, chosen for the platform.", within=(16, 1 << 22)
    )
    min_ngram: int = option(
        3, "fastText: the shortest n-gram.", within=(1, MAX_NGRAM), used_with=("model", "fasttext")
    )
    max_ngram: int = option(
        6, "fastText: the longest n-gram.", within=(1, MAX_NGRAM), used_with=("model", "fasttext")
    )
    buckets: int = option(
        2_000_000,
        "fastText: n-grams are hashed into this many.",
        within=(1, 10**8),
        used_with=("model", "fasttext"),
    )
    x_max: float = option(
        10.0,
        "GloVe: the count that gets the full weight.",
        within=(1e-3, 1e9),
        used_with=("model", "glove"),
    )
    layers: int = option(
        2, "ELMo, BERT and GPT: their depth.", within=(1, 128), used_with=("model", *ENCODERS)
    )
    heads: int | None = option(
        None,
        "BERT and GPT: attention heads. By default, one for 25 numbers or more.",
        within=(1, 256),
        used_with=("model", "bert", "gpt"),
    )
    context_length: int = option(
        64,
        "ELMo, BERT and GPT: most tokens that are read at once.",
        within=(4, 4096),
        used_with=("model", *ENCODERS),
    )
    init_from: str | None = option(None, "A model or vector file to go on from.")
    old_rate: float | None = option(
        None,
        "How freely --init_from's rows move. By default 0.1, and for an encoder 1.",
        within=(0, 1),
    )
    freeze: str | None = option(
        None, "Rows of --init_from to keep as they are: `all`, or a file with a word on each line."
    )
    holdout: float = option(
        0.0,
        "Share of the corpus kept out of training, to score. For an encoder, 0 means 0.05.",
        within=(0, 0.5),
    )
    seed: int = option(0, "The only source of chance.", within=(0, 2**63 - 1))
    benchmarks: str = option(
        "",
        "Files or names of sets to score after each epoch, between commas.",
        affects_result=False,
    )
    checkpoint_seconds: float = option(
        60.0, "Time between checkpoints.", within=(0, math.inf), affects_result=False
    )
    cache_dir: str | None = option(
        None, "A folder that keeps encoded corpora for later runs.", affects_result=False
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.shared_negatives or 0) % 4:
            raise UsageError(f"--shared_negatives={self.shared_negatives}: use a multiple of 4.")
        if self.min_ngram > self.max_ngram:
            raise UsageError(f"--min_ngram={self.min_ngram} is above --max_ngram. Lower it.")
        if (self.freeze or self.old_rate is not None) and not self.init_from:
            raise UsageError("--freeze and --old_rate need existing vectors. Pass --init_from.")
        if self.process_id >= self.processes or (self.processes > 1) != bool(self.coordinator):
            raise UsageError(
                "Several hosts need --coordinator=HOST:PORT, --processes=N above 1, "
                "and --process_id below N."
            )
