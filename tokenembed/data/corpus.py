"""What users call a corpus (paths, strings or token lists), as one kind of object."""

import hashlib
import itertools
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from tokenembed.config import ReadConfig
from tokenembed.data.reader import SURROGATE, lines_as_text, read_text
from tokenembed.data.sources import DEMOS, Source, find_sources
from tokenembed.errors import InputError, UsageError
from tokenembed.files import PathLike, content_suffix
from tokenembed.reporting import logger

CorpusLike = PathLike | Iterable[Path] | Iterable[str] | Iterable[Sequence[str]]
_PATH = re.compile(r"\w[./]|[./]\w")


class Corpus:
    """Opens a corpus without reading it. Standard input and iterators can be read only once."""

    def __init__(self, corpus: CorpusLike, config: ReadConfig) -> None:
        self.config = config
        self.sources: list[Source] = []
        self.is_split = False
        self._documents: Iterable[Any] = ()
        if isinstance(corpus, str | os.PathLike):
            self.sources = find_sources(corpus)
        elif not isinstance(corpus, Iterable):
            raise UsageError(
                f"A corpus is a path, or texts or token lists, not {type(corpus).__name__}."
            )
        else:
            rest = iter(corpus)
            head: list[Any] = list(itertools.islice(rest, 1))
            documents: Iterable[Any] = itertools.chain(head, rest)
            if head and (isinstance(head[0], os.PathLike) or _names_files(corpus)):
                self.sources = find_sources(documents)
            else:
                self._documents = documents
                self.is_split = bool(head) and _is_token_list(head[0])

    @property
    def name(self) -> str:
        names = [source.name for source in self.sources]
        return ", ".join(names[:3]) + ", …" * (len(names) > 3) or "the corpus"

    @property
    def is_repeatable(self) -> bool:
        return bool(self.sources) and all(
            source.name in DEMOS or (source.is_file and os.path.isfile(source.name))
            for source in self.sources
        )

    def text(self) -> Iterator[str]:
        if self.sources:
            return read_text(self.sources, self.config)
        documents = self._checked_documents()
        return lines_as_text(
            text if isinstance(text, str) else " ".join(text) for text in documents
        )

    def token_lists(self) -> Iterator[Sequence[str]]:
        """The documents of a corpus that `is_split`. A string among them is split at spaces."""
        return (
            text.split() if isinstance(text, str) else text for text in self._checked_documents()
        )

    def digest(self) -> str | None:
        """A hash of all that the text depends on, or None if reading it would use it up."""
        if not self.is_repeatable:
            return None
        digest = hashlib.sha256(repr(self.config.values_of(ReadConfig)).encode())
        for source in self.sources:
            if source.demo_text:
                digest.update(source.demo_text.encode())
                continue
            with open(source.name, "rb") as stream:
                digest.update(hashlib.file_digest(stream, "sha256").digest())
            digest.update(content_suffix(source.name).encode(errors="replace"))
        return digest.hexdigest()

    def _checked_documents(self) -> Iterator[str | Sequence[str]]:
        skipped = 0
        for number, document in enumerate(self._documents, 1):
            if document is None or (isinstance(document, float) and document != document):
                skipped += 1
                continue
            if _is_token_list(document):
                document = list(document)
            parts = document if isinstance(document, list) else [document]
            for wrong in (part for part in parts if not isinstance(part, str)):
                raise InputError(
                    f"Document {number} holds {type(wrong).__name__}. Give strings, "
                    "or lists of them."
                )
            if SURROGATE.search("".join(parts)):
                raise InputError(f"Document {number} has a lone surrogate. Remove it.")
            yield document
        if skipped:
            logger.info(f"Skipped {skipped:,} documents that were None or NaN.")


def _is_token_list(document: Any) -> bool:
    return isinstance(document, Iterable) and not isinstance(document, str | bytes | dict)


def _names_files(corpus: Iterable[Any]) -> bool:
    """Whether a list of strings holds paths rather than texts. A typo in one must not flip it."""
    return (
        isinstance(corpus, list | tuple)
        and all(isinstance(name, str) and "\n" not in name for name in corpus)
        and any(
            name in DEMOS or (_PATH.search(name) and os.path.exists(name)) for name in corpus[:10]
        )
    )
