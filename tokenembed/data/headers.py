"""Finding where a table starts: its header, below any titles, and the column to read."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tokenembed.config import ReadConfig
from tokenembed.errors import InputError, UsageError
from tokenembed.text.columns import (
    choose_column,
    column_number,
    is_named,
    missing_column,
    numbered_column,
)

HEAD_ROWS = 50
_NUMBERS = re.compile(r"[-+]?[0-9][0-9.,:/ -]*")
_NO_HEADER = " If the table has no header, pass --noheader and the column's number."

Row = Sequence[str]


class Layout(NamedTuple):
    delimiter: str
    first_record: int  # Its place among the rows.
    width: int
    column: int
    header: Row | None
    is_named: bool  # Whether the column's name showed which row is the header.

    @property
    def header_is_doubtful(self) -> bool:
        return self.header is not None and not self.is_named and not _is_all_names(self.header)


def find_layout(heads: Mapping[str, list[Row]], name: str, config: ReadConfig) -> Layout | None:
    """`heads` has the first rows as each delimiter splits them, the usual one first.

    It gives None if all of them are blank.
    """
    if not all(any(map(_filled, rows)) for rows in heads.values()):
        return None
    wanted, number = config.text_column, column_number(config.text_column)
    delimiter, start, width = _shape(heads)
    first, *below = heads[delimiter][start:]
    if not config.header:
        if number is None and (wanted or width > 1):
            raise UsageError(
                f"{name}: without a header, columns have no names. "
                f"Set --text_column to a number from 1 to {width}."
            )
        column = numbered_column(name, width, 1 if number is None else number)
        return Layout(delimiter, 0, width, column, None, False)
    if named := _named_layout(heads, name, wanted):
        return named
    if number is None:
        raise missing_column(name, first, wanted, _NO_HEADER)
    if any(_continues_numbers(first, below, column) for column in range(width)):
        raise InputError(
            f"{name}: its first row looks like a record, so it seems to have no header. Pass "
            f"--noheader and a --text_column from 1 to {width}, or else give the column's name."
        )
    return Layout(delimiter, start + 1, width, numbered_column(name, width, number), first, False)


def _shape(heads: Mapping[str, list[Row]]) -> tuple[str, int, int]:
    """The delimiter that makes the most rows equally wide, the first such row, and its width."""
    usual = next(iter(heads))
    best = (0.0, usual, next(i for i, row in enumerate(heads[usual]) if _filled(row)), 1)
    # Commas stand in prose and in numbers, so in a tie another delimiter is the likelier.
    for delimiter in sorted(heads, key=lambda delimiter: delimiter == ","):
        rows = {i: row for i, row in enumerate(heads[delimiter]) if _filled(row)}
        widths = Counter(len(row) for row in rows.values() if len(row) > 1)
        if widths:
            width = max(reversed(widths), key=widths.__getitem__)  # In a tie, a title is earlier.
            wide = [i for i, row in rows.items() if len(row) == width]
            start = next((i for i in wide if _filled(rows[i]) > 1), wide[0])
            share = len(wide) / len(rows)
            if share > best[0] and share >= 0.5:
                best = (share, delimiter, start, width)
    return best[1:]


def _named_layout(heads: Mapping[str, list[Row]], name: str, wanted: str | None) -> Layout | None:
    naming = [
        (place, delimiter)
        for place in range(HEAD_ROWS)
        for delimiter, rows in heads.items()
        if place < len(rows) and any(is_named(cell, wanted) for cell in rows[place])
    ]
    if not naming:
        return None
    # A title may be the column's name, just above the header.
    place, delimiter = max(
        (found for found in naming if found[0] <= naming[0][0] + 2),
        key=lambda found: _names_in(heads[found[1]][found[0]]) > 1,
    )
    rows = heads[delimiter]
    if _is_a_record(rows[:place], rows[place], rows[place + 1 :], wanted):
        return None
    header = rows[place]
    return Layout(
        delimiter, place + 1, len(header), choose_column(name, header, wanted), header, True
    )


def _is_a_record(above: list[Row], row: Row, below: list[Row], wanted: str | None) -> bool:
    """Whether a row has the wanted name only as one of its values, as a label might be."""
    column = next(i for i, cell in enumerate(row) if is_named(cell, wanted))
    number = column_number(wanted)
    if number is not None and number <= len(row) and _continues_numbers(row, below, column):
        return True
    if any(1 < _names_in(other) == len(row) for other in above):
        return True
    has_table_above = any(_filled(other) >= max(_filled(row), 2) for other in above)
    others = [other[column] for other in below if len(other) == len(row) and other != row]
    recurs = any(is_named(cell, wanted) for cell in others)
    has_values = not _is_all_names([*row[:column], *row[column + 1 :]])
    # Each of these is found in some real headers, but hardly two of them.
    return has_table_above + recurs + (has_values and not _counts_from_zero(row)) >= 2


def _continues_numbers(row: Row, below: list[Row], column: int) -> bool:
    """Whether a cell is a number on top of a column of numbers."""
    cells = [other[column].strip() for other in (row, *below) if column < len(other)]
    numbers = [bool(_NUMBERS.fullmatch(cell)) for cell in cells]
    return numbers[0] and 2 * sum(numbers) > len(cells) + 1 and not _counts_from_zero(row)


def _counts_from_zero(row: Row) -> bool:
    """As the header that pandas writes for columns without names."""
    cells = [cell for cell in row if cell]
    return cells == list(map(str, range(len(cells))))


def _filled(row: Row) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _names_in(row: Row) -> int:
    return sum(0 < len(cell.strip()) < 30 and not cell[0].isdigit() for cell in row)


def _is_all_names(row: Row) -> bool:
    return _names_in(row) == _filled(row)
