"""The output folder while a run trains: its lock, its checkpoint, and its metrics so far."""

import contextlib
import shutil
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from tokenembed.config import TrainConfig
from tokenembed.errors import DivergenceError, InputError
from tokenembed.files import PathLike, remove_partials, require_vacant
from tokenembed.formats.checkpoint import CHECKPOINT, Checkpoint, read_checkpoint
from tokenembed.names import METRICS, MODEL, UNFINISHED
from tokenembed.reporting import logger

_NOT_FLAGS = {"corpus": "another corpus or tokenizer", "source": "other vectors to go on from"}


@dataclass(frozen=True)
class RunFolder:
    path: Path
    overwrite: bool

    @property
    def scratch(self) -> Path:
        return self.path / UNFINISHED

    @property
    def checkpoint_path(self) -> Path:
        return self.scratch / CHECKPOINT

    @property
    def metrics_path(self) -> Path:
        """A model that is being overwritten stays whole until the new one is."""
        return (self.scratch if (self.path / MODEL).exists() else self.path) / METRICS

    def resumable(self, identity: Mapping[str, Any]) -> Checkpoint | None:
        """The checkpoint, if it agrees with `identity` on all of that mapping's keys."""
        if not self.checkpoint_path.exists():
            return None
        try:
            checkpoint = read_checkpoint(self.checkpoint_path)
            require_same(self.path, "an unfinished run", checkpoint.identity, identity)
        except InputError:
            if not self.overwrite:
                raise
            logger.info(f"Discarding the checkpoint of another run in {self.path}.")
            self.checkpoint_path.unlink()
            return None
        return checkpoint


def require_same(
    folder: Path, what: str, stored: Mapping[str, Any], wanted: Mapping[str, Any]
) -> None:
    # A flag that is newer than the stored run had its default there.
    found = {**TrainConfig().result_values(), **stored}
    differences = [
        _NOT_FLAGS.get(key) or f"--{key}={found[key]}, not {value}"
        for key, value in wanted.items()
        if found.get(key, value) != value
    ]
    if differences:
        raise InputError(
            f"{folder} holds {what} with {'; '.join(differences)}. "
            "Repeat its command, choose another --output_dir, or pass --overwrite."
        )


@contextlib.contextmanager
def locked(lock_path: Path, folder: Path) -> Iterator[None]:
    """The system frees the lock if the process dies."""
    try:
        held = FileLock(lock_path).acquire(timeout=0)
    except Timeout:
        raise InputError(
            f"Another run is writing to {folder}. Wait, or choose another --output_dir."
        ) from None
    with held:
        yield


@contextlib.contextmanager
def open_run_folder(path: PathLike, overwrite: bool) -> Iterator[RunFolder]:
    """On leaving, only a model or a checkpoint that is worth resuming stays behind."""
    folder = RunFolder(Path(path).expanduser(), overwrite)
    if folder.path.is_file():
        raise InputError(f"{folder.path} is a file. Name a folder as --output_dir.")
    if (folder.path / MODEL).exists() and not (overwrite or folder.checkpoint_path.exists()):
        raise InputError(
            f"{folder.path} already holds a model. Choose another --output_dir, "
            "or pass --overwrite."
        )
    if not folder.scratch.exists():
        require_vacant(folder.path, overwrite)
    is_new = not folder.path.exists()
    folder.scratch.mkdir(parents=True, exist_ok=True)
    with locked(folder.scratch / "lock", folder.path):
        remove_partials(folder.path, "new")
        remove_partials(folder.scratch)
        try:
            yield folder
        except BaseException as error:
            if isinstance(error, DivergenceError) or not folder.checkpoint_path.exists():
                folder.metrics_path.unlink(missing_ok=True)
                shutil.rmtree(folder.scratch, ignore_errors=True)
                if is_new and not any(folder.path.iterdir()):
                    folder.path.rmdir()
            raise
        shutil.rmtree(folder.scratch, ignore_errors=True)
