"""Opening users' files, and writing ours so that a crash leaves the old state or the new."""

import contextlib
import json
import lzma
import os
import shutil
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

from xopen import xopen

from tokenembed.errors import InputError, did_you_mean

PathLike = str | os.PathLike[str]
_PARTIAL_SUFFIX = ".partial"
COMPRESSED_SUFFIXES = (".gz", ".bz2", ".xz", ".zst")


def require_existing(path: PathLike) -> Path:
    path = Path(path).expanduser()
    if not path.exists():
        siblings = os.listdir(path.parent) if path.parent.is_dir() else []
        hint = did_you_mean(path.name, siblings) or " Check the path."
        raise InputError(f"{path}: no such file or folder.{hint}")
    return path


def content_suffix(name: PathLike) -> str:
    """The suffix that tells a file's format: `.csv` for `News.CSV.gz`."""
    path = Path(os.fspath(name).lower())
    return Path(path.stem).suffix if path.suffix in COMPRESSED_SUFFIXES else path.suffix


@contextlib.contextmanager
def open_bytes(path: PathLike) -> Iterator[BinaryIO]:
    """Reads a plain, .gz, .bz2, .xz or .zst file."""
    path = require_existing(path)
    try:
        with xopen(path, "rb", threads=0) as stream:
            yield stream
    except Exception as error:
        damaged = isinstance(error, EOFError | lzma.LZMAError | zlib.error) or (
            type(error).__name__ in ("ZstdError", "IsalError", "error")
            or (isinstance(error, OSError) and error.errno is None)
        )
        if damaged:
            raise InputError(f"{path}: damaged or cut short ({error}). Fetch it again.") from error
        raise


def read_json(path: PathLike) -> Any:
    with open_bytes(path) as stream:
        try:
            return json.load(stream)
        except (ValueError, RecursionError) as error:
            raise InputError(f"{path}: not valid JSON ({error}). Restore the file.") from error


def json_lines_bytes(records: Iterable[Any]) -> bytes:
    return b"".join(json_bytes(record, indent=None) for record in records)


def json_bytes(document: Any, indent: int | None = 1) -> bytes:
    return (json.dumps(document, ensure_ascii=False, indent=indent) + "\n").encode()


def require_version(path: PathLike, found: Any, supported: int) -> None:
    if not isinstance(found, int) or found < 1:
        raise InputError(
            f"{path}: format version {found!r} is no whole number above 0. Restore it."
        )
    if found > supported:
        raise InputError(
            f"{path}: format version {found!r}, but this release reads up to {supported}. "
            "Upgrade tokenembed."
        )


def require_vacant(path: PathLike, overwrite: bool) -> Path:
    """Refuses, before any work is done, an output that would destroy something."""
    path = Path(path).expanduser()
    occupied = any(path.iterdir()) if path.is_dir() else path.exists()
    if occupied and not overwrite:
        raise InputError(f"{path} already exists. Choose another place, or pass --overwrite.")
    return path


def _partial_name(path: Path) -> Path:
    return path.with_name(f".{path.name}.{os.getpid()}{_PARTIAL_SUFFIX}")


@contextlib.contextmanager
def atomic_path(path: PathLike, overwrite: bool = False) -> Iterator[Path]:
    """A file to fill, which appears at `path` whole once the block ends without an error."""
    path = require_vacant(path, overwrite)
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file to write.")
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = _partial_name(path)
    try:
        partial.touch()
        yield partial
        with open(partial, "rb+") as stream:
            os.fsync(stream.fileno())
        partial.replace(path)
    except OSError as error:
        if error.filename in (None, str(partial)):
            error.filename = str(path)
        raise
    finally:
        partial.unlink(missing_ok=True)


@contextlib.contextmanager
def atomic_file(path: PathLike, overwrite: bool = False) -> Iterator[BinaryIO]:
    with atomic_path(path, overwrite) as partial, open(partial, "wb") as stream:
        yield stream


def remove_partials(folder: Path, name: str = "*") -> None:
    """Deletes what killed writers left. The caller holds the lock that those writers held."""
    for leftover in folder.glob(f".{name}.*{_PARTIAL_SUFFIX}"):
        if leftover.is_dir():
            shutil.rmtree(leftover)
        else:
            leftover.unlink()


def write_file(path: PathLike, content: bytes, overwrite: bool = False) -> None:
    with atomic_file(path, overwrite) as stream:
        stream.write(content)


@contextlib.contextmanager
def atomic_folder(path: PathLike, overwrite: bool = False, marker: str = "") -> Iterator[Path]:
    """A folder to fill, which then appears at `path`.

    An existing folder keeps its files of other names. Its file `marker` goes first and comes back
    last, so that a mix of old and new files is never taken for a whole.
    """
    path = require_vacant(path, overwrite).absolute()
    if path.is_file():
        raise InputError(f"{path} is a file. Name a folder to write.")
    exists = path.exists()
    partial = _partial_name(path / "new" if exists else path)
    shutil.rmtree(partial, ignore_errors=True)  # Left by a killed process with the same ID.
    partial.mkdir(parents=True)
    try:
        yield partial
        if not exists:
            partial.replace(path)
            return
        if marker:
            (path / marker).unlink(missing_ok=True)
        for file in sorted(partial.iterdir(), key=lambda file: file.name == marker):
            file.replace(path / file.name)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def split_paths(listed: str) -> list[str]:
    """Splits at commas, except those inside the name of a file that exists."""
    parts, paths = listed.split(","), []
    while parts:
        joined = (",".join(parts[:count]) for count in range(min(len(parts), 8), 1, -1))
        path = next((name for name in joined if os.path.exists(name)), parts[0])
        del parts[: path.count(",") + 1]
        paths.append(path if os.path.exists(path) else path.strip())
    return [path for path in paths if path]
