"""Sources and Python objects as one stream of text, with a line for each paragraph or record."""

import contextlib
import sys
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import IO

from tokenembed.config import ReadConfig
from tokenembed.data import aozora, records
from tokenembed.data.decoding import BinaryFileError, decode_blocks, split_lines
from tokenembed.data.demo import demo_text
from tokenembed.data.sources import DEMOS, STANDARD_INPUT, Source, is_hidden, report_skipped
from tokenembed.errors import InputError
from tokenembed.files import content_suffix, open_bytes
from tokenembed.reporting import counted, logger, progress

_DELIMITED = (".csv", ".tsv")
_JSON_LINES = (".jsonl", ".ndjson")


def read_text(sources: Iterable[Source], config: ReadConfig) -> Iterator[str]:
    """Blocks of text. Lines end in LF, and no line runs from one file into the next."""
    skipped: dict[str, list[str]] = {"empty": [], "binary or UTF-16 (see --encoding)": []}
    empty, binary = skipped.values()
    tally: Counter[str] = Counter()
    with progress("Reading", "characters") as advance:
        for source, blocks in _open_all(sources, config, tally):
            needs_line_break = has_text = False
            try:
                for block in filter(None, blocks):
                    yield "\n" * (tally.pop("open line", 0)) + block
                    advance(len(block))
                    has_text = has_text or not block.isspace()
                    needs_line_break = not block.endswith("\n")
            except BinaryFileError:
                if not source.is_found:
                    raise
                binary.append(source.name)
                continue
            tally["open line"] |= needs_line_break
            tally["files"] += has_text
            if not has_text and source.is_found:
                empty.append(source.name)
    for reason, names in skipped.items():
        report_skipped(names, reason)
    if tally["files"] > 1:
        logger.info(f"Read {counted(tally['files'], 'file')}.")
    if tally["aozora"]:
        logger.info(f"Removed {counted(tally['aozora'], 'character')} of Aozora Bunko markup.")


def lines_as_text(documents: Iterable[str]) -> Iterator[str]:
    for document in documents:
        text = document.replace("\r\n", "\n").replace("\r", "\n")
        yield text if text.endswith("\n") else text + "\n"


def _open_all(
    sources: Iterable[Source], config: ReadConfig, tally: Counter[str]
) -> Iterator[tuple[Source, Iterable[str]]]:
    for source in sources:
        if source.name in DEMOS:
            logger.info(f"{source.name} is synthetic text from a small grammar.")
            yield source, [demo_text(source.name.removeprefix("demo:"))]
        elif source.name == STANDARD_INPUT:
            yield (
                source,
                _read(contextlib.nullcontext(sys.stdin.buffer), "standard input", config, tally),
            )
        elif content_suffix(source.name) == ".zip":
            yield from _open_archive(source.name, config, tally)
        else:
            yield source, _read(open_bytes(source.name), source.name, config, tally)


def _open_archive(
    path: str, config: ReadConfig, tally: Counter[str]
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
    tally: Counter[str],
) -> Iterator[str]:
    suffix = content_suffix(name)
    with opened as stream:
        blocks = decode_blocks(stream, name, config.encoding)
        if suffix == ".parquet":
            blocks = _record_lines(records.read_parquet(stream, name, config), name)
        elif suffix in _DELIMITED + _JSON_LINES or (config.text_column and suffix == ".json"):
            read = records.read_delimited if suffix in _DELIMITED else records.read_json_lines
            blocks = _record_lines(read(split_lines(blocks, name), name, config), name)
        elif config.text_column:
            logger.warning(
                f"{name} is read as plain text: --text_column needs a name that ends in "
                ".csv, .tsv, .jsonl or .parquet."
            )
        if config.aozora:
            text = "".join(blocks)
            body = aozora.strip_aozora(text)
            tally["aozora"] += len(text) - len(body)
            yield body
            return
        first = next(blocks, "")
        if aozora.has_markup(first[:2000]) and not tally["aozora hint"]:
            tally["aozora hint"] = 1
            logger.warning(f"{name} has Aozora Bunko markup. Pass --aozora to remove it.")
        yield first
        yield from blocks


def _record_lines(texts: Iterable[str | None], name: str) -> Iterator[str]:
    total = kept = 0
    for text in texts:
        total += 1
        if text and not text.isspace():
            kept += 1
            yield from lines_as_text([text])
    logger.info(
        f"{name}: read {counted(kept, 'record')}, and skipped {total - kept:,} without text."
    )
