"""Choosing a table's text column, by its name or its number."""

from collections.abc import Sequence

from tokenembed.errors import InputError

USUAL_COLUMN = "text"


class MissingColumnError(InputError):
    """A table lacks the column that was asked for."""


def is_named(column: str, wanted: str | None) -> bool:
    return column.strip().casefold() == (wanted or USUAL_COLUMN).strip().casefold()


def column_number(wanted: str | None) -> int | None:
    """What `wanted` means if no column has it as its name. The first column is 1."""
    digits = (wanted or "").strip()
    return int(digits) if digits.isdecimal() and len(digits) < 10 else None


def named_column(name: str, columns: Sequence[str], wanted: str | None) -> int | None:
    found = [i for i, column in enumerate(columns) if is_named(column, wanted)]
    if len(found) > 1:
        found = [i for i in found if columns[i] == (wanted or USUAL_COLUMN)]
        if len(found) != 1:
            raise InputError(
                f"{name}: several columns are named {wanted or USUAL_COLUMN!r}. Rename one."
            )
    return found[0] if found else None


def numbered_column(name: str, width: int, number: int) -> int:
    if not 1 <= number <= width:
        raise MissingColumnError(
            f"{name}: there is no column {number}. Set --text_column to a number from 1 to {width}."
        )
    return number - 1


def choose_column(name: str, columns: Sequence[str], wanted: str | None) -> int:
    """A name wins over a number. If nothing is asked for, a lone column serves."""
    found, number = named_column(name, columns, wanted), column_number(wanted)
    if found is None and number is not None:
        return numbered_column(name, len(columns), number)
    if found is None and (wanted or len(columns) != 1):
        raise missing_column(name, columns, wanted)
    return found or 0


def missing_column(
    name: str, columns: Sequence[str], wanted: str | None, advice: str = ""
) -> MissingColumnError:
    listed = ", ".join(repr(column[:40]) for column in columns[:30])
    return MissingColumnError(
        f"{name}: no column is named {wanted or USUAL_COLUMN!r}. "
        f"Set --text_column to one of: {listed}.{advice}"
    )
