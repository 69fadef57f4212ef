"""One column of CSV, TSV, JSON Lines or Parquet. A record without text comes out as None."""

import csv
import itertools
import json
from collections.abc import Iterable, Iterator, Sequence
from typing import IO, Any, NamedTuple

from tokenembed.config import ReadConfig
from tokenembed.data.decoding import MAX_RECORD_LENGTH
from tokenembed.errors import InputError, import_extra
from tokenembed.files import content_suffix
from tokenembed.reporting import counted, logger

_DELIMITERS = ",\t;|"
_MAX_TITLE_LINES = 50


def _matches(column: str, wanted: str | None) -> bool:
    return column.strip().casefold() == (wanted or "text").strip().casefold()


def _missing_column(name: str, columns: Sequence[str], wanted: str | None) -> InputError:
    problem = f"no column is named {wanted or 'text'!r}"
    listed = ", ".join(repr(column[:40]) for column in columns[:30])
    return InputError(f"{name}: {problem}. Set --text_column to one of: {listed}.")


def _find_column(name: str, columns: Sequence[str], wanted: str | None) -> int | None:
    found = [i for i, column in enumerate(columns) if _matches(column, wanted)]
    if len(found) > 1:
        found = [i for i in found if columns[i] == (wanted or "text")]
        if len(found) != 1:
            raise InputError(f"{name}: several columns are named {wanted or 'text'!r}. Rename one.")
    return found[0] if found else None


def _choose_column(name: str, columns: Sequence[str], wanted: str | None) -> int:
    found = _find_column(name, columns, wanted)
    if found is None and (wanted or len(columns) != 1):
        raise _missing_column(name, columns, wanted)
    return found or 0


class _Header(NamedTuple):
    line: int
    delimiter: str
    cells: list[str]


def _find_header(head: list[str], name: str, wanted: str | None) -> _Header | None:
    """The row that names the column, which also tells the delimiter. None if all are blank."""
    # A lone column gets the first delimiter.
    delimiters = "\t,;|" if content_suffix(name) == ".tsv" else _DELIMITERS

    def cells(line: str, delimiter: str) -> list[str]:
        return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))

    rows = [
        _Header(number, delimiter, cells(line, delimiter))
        for number, line in enumerate(head)
        for delimiter in delimiters
        if line.strip(_DELIMITERS + ' "')
    ]
    if not rows:
        return None

    def names_in(row: _Header) -> int:
        return sum(0 < len(cell) < 30 and not any(map(str.isdigit, cell[:1])) for cell in row.cells)

    naming = [row for row in rows if any(_matches(cell, wanted) for cell in row.cells)]
    if not naming:
        raise _missing_column(name, max(rows[: 5 * len(_DELIMITERS)], key=names_in).cells, wanted)
    # A title may be the column's name, just above the header.
    header = max(
        (row for row in naming if row.line <= naming[0].line + 2), key=lambda r: names_in(r) > 1
    )
    for above in rows:
        is_alike = above.delimiter == header.delimiter
        is_as_wide = is_alike and 1 < names_in(above) == len(header.cells)
        if above.line < header.line and is_as_wide:  # The name was only a value in a row.
            raise _missing_column(name, above.cells, wanted)
    return header


def read_delimited(lines: Iterator[str], name: str, config: ReadConfig) -> Iterator[str | None]:
    csv.field_size_limit(MAX_RECORD_LENGTH)
    head = list(itertools.islice(lines, _MAX_TITLE_LINES))
    found = _find_header(head, name, config.text_column)
    if found is None:
        return
    titles, delimiter, header = found
    column = _choose_column(name, header, config.text_column)
    if skipped := sum(bool(line.strip()) for line in head[:titles]):
        logger.info(f"{name}: skipped {counted(skipped, 'line')} above the header.")

    rows = csv.reader(
        (line + "\n" for line in itertools.chain(head[titles + 1 :], lines)),
        delimiter=delimiter,
        quoting=csv.QUOTE_MINIMAL if config.csv_quotes else csv.QUOTE_NONE,
        skipinitialspace=config.csv_quotes,
        strict=True,
    )
    line = titles + 2
    try:
        for row in rows:
            if any(cell.strip() for cell in row[len(header) :]):
                raise InputError(
                    f"{name}, line {line}: {len(row)} cells under a header of {len(header)}. "
                    f"Put quotes around text that holds {delimiter!r}."
                )
            if row:
                yield row[column] if column < len(row) else None
            line = titles + 2 + rows.line_num
    except csv.Error as error:
        raise InputError(
            f"{name}, line {line}: {error}. Mend its quotes, "
            "or pass --nocsv_quotes if they are text."
        ) from None


def read_json_lines(lines: Iterable[str], name: str, config: ReadConfig) -> Iterator[str | None]:
    keys: dict[str, None] = {}
    found = False
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        place = f"{name}, line {number}"
        try:
            record = json.loads(line)
        except (ValueError, RecursionError) as error:
            reason = getattr(error, "msg", "too large")
            raise InputError(
                f"{place}: not JSON ({reason}). Put one record on each line."
            ) from None
        if isinstance(record, dict):
            column = _find_column(place, list(record), config.text_column)
            if not found:
                keys.update(dict.fromkeys(itertools.islice(record, max(30 - len(keys), 0))))
            found |= column is not None
            record = None if column is None else list(record.values())[column]
        yield _as_text(record, place)
    if keys and not found:
        raise _missing_column(name, list(keys), config.text_column)


def read_parquet(stream: IO[bytes], name: str, config: ReadConfig) -> Iterator[str | None]:
    arrow = import_extra("pyarrow", "parquet")
    try:
        file = import_extra("pyarrow.parquet", "parquet").ParquetFile(stream)
        columns = file.schema_arrow.names
        column = columns[_choose_column(name, columns, config.text_column)]
        for batch in file.iter_batches(1024, columns=[column]):
            for value in batch.column(0).to_pylist():
                yield _as_text(value, f"{name}, column {column!r}")
    except (arrow.ArrowException, OSError, UnicodeError) as error:
        raise InputError(f"{name}: not a whole Parquet file ({error}). Fetch it again.") from None


def _as_text(value: Any, place: str) -> str | None:
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        return " ".join(value)
    if isinstance(value, int | float) and value == value:  # NaN is a table's way to say nothing.
        return str(value)
    if isinstance(value, str | float | None):
        return value if isinstance(value, str) else None
    raise InputError(f"{place}: found {type(value).__name__}, not text. Check --text_column.")
