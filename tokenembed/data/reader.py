"""Sources and Python objects as one stream of text, with a line for each paragraph or record."""

import contextlib
import re
import sys
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import IO

from tokenembed.config import ReadConfig
from tokenembed.data import aozora, records
from tokenembed.data.decoding import BinaryFileError, decode_blocks, split_lines
from tokenembed.data.sources import STANDARD_INPUT, Source, is_hidden, report_skipped
from tokenembed.errors import InputError
from tokenembed.files import content_suffix, open_bytes
from tokenembed.reporting import counted, logger, progress

SURROGATE = re.compile("[\ud800-\udfff]")
_RECORD_SUFFIXES = (".csv", ".tsv", ".jsonl", ".ndjson", ".json", ".parquet")


@dataclass
class _Tally:
    files: int = 0
    markup_removed: int = 0
    markup_seen_in: str | None = None
    empty: list[str] = field(default_factory=list)
    binary: list[str] = field(default_factory=list)

    def report(self) -> None:
        report_skipped(self.empty, "empty")
        report_skipped(self.binary, "binary or UTF-16 (see --encoding)")
        if self.files > 1:
            logger.info(f"Read {counted(self.files, 'file')}.")
        if self.markup_removed:
            logger.info(
                f"Removed {counted(self.markup_removed, 'character')} of Aozora Bunko markup."
            )
        if self.markup_seen_in:
            logger.warning(
                f"{self.markup_seen_in} has Aozora Bunko markup. Pass --aozora to remove it."
            )


def read_text(sources: Iterable[Source], config: ReadConfig) -> Iterator[str]:
    """Blocks of text. Lines end in LF, and no line runs from one file into the next."""
    tally, last_block = _Tally(), "\n"
    with progress("Reading", "characters") as advance:
        for source, blocks in _open_all(sources, config, tally):
            if not last_block.endswith("\n"):
                yield (last_block := "\n")
            has_text = False
            try:
                for last_block in filter(None, blocks):
                    yield last_block
                    advance(len(last_block))
                    has_text = has_text or not last_block.isspace()
            except BinaryFileError:
                if not source.is_found:
                    raise
                tally.binary.append(source.name)
                continue
            tally.files += has_text
            if not has_text and source.is_found:
                tally.empty.append(source.name)
    tally.report()


def lines_as_text(documents: Iterable[str]) -> Iterator[str]:
    for document in documents:
        text = document.replace("\r\n", "\n").replace("\r", "\n")
        yield text if text.endswith("\n") else text + "\n"


def _open_all(
    sources: Iterable[Source], config: ReadConfig, tally: _Tally
) -> Iterator[tuple[Source, Iterable[str]]]:
    for source in sources:
        if source.demo_text:
            logger.info(f"{source.name} is synthetic text from a small grammar.")
            yield source, [source.demo_text]
        elif source.name == STANDARD_INPUT:
            stream = contextlib.nullcontext(sys.stdin.buffer)
            yield source, _read(stream, "standard input", config, tally)
        elif content_suffix(source.name) == ".zip":
            yield from _open_archive(source.name, config, tally)
        else:
            yield source, _read(open_bytes(source.name), source.name, config, tally)


def _open_archive(
    path: str, config: ReadConfig, tally: _Tally
) -> Iterator[tuple[Source, Iterable[str]]]:
    @contextlib.contextmanager
    def explained() -> Iterator[None]:
        try:
            yield
        except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError) as error:
            if isinstance(error, InputError):
                raise
            raise InputError(
                f"{path}: cannot unzip it ({error}). Fetch it again, or unpack it."
            ) from None

    @contextlib.contextmanager
    def open_member(member: str) -> Iterator[IO[bytes]]:
        with explained(), archive.open(member) as stream:
            yield stream

    with explained(), zipfile.ZipFile(path) as archive:
        members = sorted(member for member in archive.namelist() if not member.endswith("/"))
        report_skipped([f"{path}/{member}" for member in members if is_hidden(member)], "hidden")
        for member in members:
            if not is_hidden(member):
                name = f"{path}/{member}"
                yield Source(name, is_found=True), _read(open_member(member), name, config, tally)


def _read(
    opened: contextlib.AbstractContextManager[IO[bytes]],
    name: str,
    config: ReadConfig,
    tally: _Tally,
) -> Iterator[str]:
    def body_of(work: str) -> str:
        if aozora.has_several_works(work):
            raise InputError(
                f"{name}: several works run together. Give each its own file or record."
            )
        body = aozora.strip_aozora(work)
        tally.markup_removed += len(work) - len(body)
        return body

    suffix = content_suffix(name)
    with opened as stream:
        blocks = decode_blocks(stream, name, config.encoding)
        if suffix in _RECORD_SUFFIXES:
            texts = _record_lines(_records(stream, blocks, name, config), name)
            blocks = map(body_of, texts) if config.aozora else texts
        else:
            if config.text_column:
                logger.warning(
                    f"{name} is read as plain text: --text_column needs a name that ends in "
                    ".csv, .tsv, .jsonl or .parquet."
                )
            blocks = iter([body_of("".join(blocks))]) if config.aozora else blocks
        first = next(blocks, "")
        if aozora.has_markup(first[:2000]):
            tally.markup_seen_in = name
        yield first
        yield from blocks


def _records(
    stream: IO[bytes], blocks: Iterator[str], name: str, config: ReadConfig
) -> Iterator[str | None]:
    suffix = content_suffix(name)
    if suffix == ".parquet":
        return records.read_parquet(stream, name, config)
    read = records.read_delimited if suffix in (".csv", ".tsv") else records.read_json_lines
    return read(split_lines(blocks, name), name, config)


def _record_lines(texts: Iterable[str | None], name: str) -> Iterator[str]:
    total = kept = broken = 0
    for text in texts:
        total += 1
        if text and not text.isspace():
            kept += 1
            if not text.isascii():  # JSON can spell half an emoji, as in a text that was cut.
                text, halves = SURROGATE.subn("\ufffd", text)
                broken += halves
            yield from lines_as_text([text])
    logger.info(
        f"{name}: read {counted(kept, 'record')}, and skipped {total - kept:,} without text."
    )
    if broken:
        logger.warning(f"{name}: {counted(broken, 'broken character')} became \ufffd.")
