"""What the one training loop needs from a model."""

from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from tokenembed.config import TrainConfig
from tokenembed.data.encoded import EncodedCorpus
from tokenembed.formats.subwords import Subwords
from tokenembed.text.vocabulary import Vocabulary
from tokenembed.training.warm_start import WarmStart

Arrays = dict[str, np.ndarray]


class Stepper(Protocol):
    """Runs rounds of steps. Its state is opaque, and `advance` uses it up."""

    description: str

    def place(self, arrays: Arrays) -> Any:
        """The state for initial tables, or for what `fetch` gave."""

    def prepare(self, number: int) -> Any:
        """The data of a round. It runs on another thread, while the round before trains."""

    def advance(self, state: Any, batch: Any) -> tuple[Any, Any]:
        """The state after a round, and an array of (loss, weight) pairs that may come late."""

    def fetch(self, state: Any) -> Arrays:
        """All of the state, on the host."""


@dataclass(frozen=True)
class Inputs:
    """What a model is given to set up its job."""

    config: TrainConfig
    corpus: EncodedCorpus
    vocabulary: Vocabulary
    scratch: Path
    pool: Executor
    threads: int
    warm: WarmStart | None = None
    is_version_1: bool = False  # Whether the run began under that version of the checkpoint.


@dataclass(frozen=True)
class Job:
    config: TrainConfig  # With every open value chosen.
    stepper: Stepper
    rounds_per_epoch: int
    loss_limit: float  # A round's mean loss above this is divergence.
    initial: Callable[[], Arrays]
    finish: Callable[[Arrays], Arrays]  # To the model's arrays; `embeddings` is the main one.
    subwords: Callable[[Arrays], Subwords] | None = None
    measure: Callable[[Arrays], dict[str, Any]] | None = None  # More metrics, after each epoch.
    info: dict[str, Any] = field(default_factory=dict)  # More to record in the model.
