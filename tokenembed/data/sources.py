"""Which files a `--corpus` names: paths, folders, globs, standard input and named corpora."""

import glob
import os
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from tokenembed.data.download import NAMED_CORPORA, download
from tokenembed.errors import InputError, UsageError, did_you_mean
from tokenembed.files import PathLike, require_existing, split_paths
from tokenembed.reporting import counted, logger

STANDARD_INPUT = "-"
DEMOS = ("demo:en", "demo:ja")


class Source(NamedTuple):
    name: str
    is_found: bool = False  # Found in a folder or by a glob: if it holds no text, it is skipped.

    @property
    def is_file(self) -> bool:
        return self.name not in (STANDARD_INPUT, *DEMOS)


def find_sources(corpus: PathLike | Iterable[PathLike]) -> list[Source]:
    """The sources in the order given; those in a folder or a glob are sorted."""
    names = split_paths(corpus) if isinstance(corpus, str) else corpus
    names = [names] if isinstance(names, os.PathLike) else names
    sources = [source for name in names for source in _expand(os.fspath(name))]
    if not sources:
        raise UsageError("--corpus is empty. Name a file, a folder or a glob.")
    return sources


def is_hidden(relative_path: str) -> bool:
    return any(part.startswith(".") or part == "__MACOSX" for part in Path(relative_path).parts)


def report_skipped(names: list[str], reason: str) -> None:
    if names:
        more = f" and {len(names) - 20:,} more" if len(names) > 20 else ""
        logger.info(
            f"Skipped {counted(len(names), reason + ' file')}: {', '.join(names[:20])}{more}"
        )


def _expand(name: str) -> list[Source]:
    if not Source(name).is_file:
        return [Source(name)]
    path = Path(name).expanduser()
    if not path.exists():
        if name in NAMED_CORPORA:
            return [Source(str(download(name)))]
        if name.startswith("demo:"):
            raise UsageError(
                f"{name}: the demos are {' and '.join(DEMOS)}.{did_you_mean(name, DEMOS)}"
            )
        if glob.has_magic(name):
            matches = sorted(glob.glob(str(path), recursive=True))
            if not matches:
                raise InputError(f"{name}: no file matches. Check the pattern.")
            found = (source.name for match in matches for source in _expand(match))
            return [Source(file, is_found=True) for file in dict.fromkeys(found)]
    if not require_existing(path).is_dir():
        return [Source(str(path))]
    files = sorted(str(file.relative_to(path)) for file in path.rglob("*") if file.is_file())
    report_skipped([str(path / file) for file in files if is_hidden(file)], "hidden")
    visible = [Source(str(path / file), is_found=True) for file in files if not is_hidden(file)]
    if not visible:
        raise InputError(f"{path}: the folder has no files to read. Check the path.")
    return visible
