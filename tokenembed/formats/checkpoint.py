"""A checkpoint is one safetensors file, so that one rename makes it current."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tokenembed.errors import InputError
from tokenembed.files import require_version
from tokenembed.formats.arrays import read_arrays, write_arrays

VERSION = 2  # Version 1 has the same fields. Its run goes on without the guards against bursts.
CHECKPOINT = "checkpoint.safetensors"


class Checkpoint(NamedTuple):
    """No random state is kept: a round's sampling follows from the seed and its number."""

    arrays: dict[str, np.ndarray]
    identity: dict[str, Any]  # The flags that the result depends on, and the corpus's fingerprint.
    rounds_done: int
    rounds: int
    metrics: list[dict[str, Any]]
    version: int = VERSION


def write_checkpoint(checkpoint: Checkpoint, path: Path) -> None:
    fields = checkpoint._asdict()
    arrays = fields.pop("arrays")
    write_arrays(path, arrays, fields)


def read_checkpoint(path: Path) -> Checkpoint:
    arrays, fields = read_arrays(path)
    if not isinstance(fields, dict) or "version" not in fields:
        raise InputError(f"{path}: not a tokenembed checkpoint. Check the path.")
    require_version(path, fields["version"], VERSION)
    try:
        return Checkpoint(arrays, **fields)
    except TypeError:
        raise InputError(
            f"{path}: the checkpoint is damaged. Pass --overwrite to start again."
        ) from None
