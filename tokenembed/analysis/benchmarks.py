"""Reading analogy and similarity sets: the packaged ones by name, and users' files."""

import csv
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from tokenembed.data.decoding import read_lines
from tokenembed.errors import InputError, did_you_mean
from tokenembed.files import PathLike, split_paths
from tokenembed.reporting import counted, logger

_SETS = Path(__file__).with_name("sets")
_JWSD = {f"jwsd_{part}": f"jwsd_{part}.csv" for part in ("noun", "verb", "adj", "adv")}
PACKAGED = {"google": "google.txt", "men": "men.txt", **_JWSD}
MAX_ITEMS = 2_000_000
_NUMBER = re.compile(r"[-+]?([0-9]+[.,]?[0-9]*|[.,][0-9]+)(e[-+]?[0-9]{1,2})?", re.IGNORECASE)
_COLUMN_NAME = re.compile(r"(word|term|w|単語)[ _]?[1-4a-d]|[a-d]|[ab]\*", re.IGNORECASE)
_MAX_TITLE_LINES = 10


@dataclass(frozen=True)
class Benchmark:
    """Analogies (a, b, c, d: a is to b as c is to d) with their sections, or pairs with ratings."""

    name: str
    items: list[tuple[str, ...]]
    sections: list[str] | None = None
    ratings: list[float] | None = None


def load_benchmarks(
    names: str | Iterable[PathLike] = "", encoding: str = "utf-8-sig"
) -> list[Benchmark]:
    """Files or packaged names; with none, every packaged set. `jwsd` is all four of its parts."""
    benchmarks: list[Benchmark] = []
    for name in map(
        str, (split_paths(names) if isinstance(names, str) else list(names)) or PACKAGED
    ):
        packaged = [key for key in PACKAGED if name.lower() in (key, key.split("_")[0])]
        if Path(name).expanduser().is_file():
            is_taken = any(benchmark.name == Path(name).name for benchmark in benchmarks)
            benchmarks.append(read_benchmark(name, name if is_taken else Path(name).name, encoding))
        elif packaged:
            benchmarks += [read_benchmark(_SETS / PACKAGED[key], key) for key in packaged]
        else:
            hint = did_you_mean(name, PACKAGED)
            raise InputError(
                f"{name}: no such file, and the packaged sets are {', '.join(PACKAGED)}.{hint}"
            )
    return benchmarks


def read_benchmark(path: PathLike, name: str, encoding: str = "utf-8-sig") -> Benchmark:
    lines = {}
    for number, line in enumerate(read_lines(path, encoding), 1):
        if line.strip(' \t,;"') and not line.lstrip(' "').startswith(("#", "//")):
            lines[number] = line.strip(" ")
        if len(lines) > MAX_ITEMS or len(line) > 100_000:
            raise InputError(f"{path}, line {number}: too long for a benchmark. Check the path.")
    sample = [line for line in list(lines.values())[:200] if not line.lstrip('"').startswith(":")]
    delimiter = next(
        (d for d in "\t;,|" if 2 * sum(line.count(d) >= 2 for line in sample) >= len(sample)), " "
    )
    rows = {number: _cells(line, delimiter) for number, line in lines.items()}
    # A column of row numbers is not a word.
    if 2 * sum(
        len(r) > 3 and r[0].isdigit() and not _NUMBER.fullmatch(r[2]) for r in rows.values()
    ) >= len(rows):
        rows = {n: row[1:] if row[0].isdigit() else row for n, row in rows.items()}
    kinds = Counter(_rating_column(row) or (len(row) == 4 and "analogy") for row in rows.values())
    del kinds[False]
    if not kinds:
        raise InputError(
            f"{path}: found no benchmark. Put two words and a rating, or an analogy's four words, on each line."
        )
    kind = max(reversed(kinds), key=kinds.__getitem__)
    return (
        _analogies(rows, path, name) if kind == "analogy" else _pairs(rows, int(kind), path, name)
    )


def _cells(line: str, delimiter: str) -> list[str]:
    if delimiter == " ":
        return re.split("[ \t\u3000]+", line.strip())
    cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    return [
        cell.strip()
        for cell in cells[: max(i for i, cell in enumerate(["x", *cells]) if cell.strip()) or 1]
    ]


def _rating_column(row: list[str]) -> int | None:
    return next((i for i in range(2, len(row)) if _NUMBER.fullmatch(row[i])), None)


def _skip_title(
    path: PathLike, number: int, items: list[tuple[str, ...]], skipped: int, expected: str
) -> int:
    if items or skipped >= _MAX_TITLE_LINES:
        raise InputError(
            f"{path}, line {number}: expected {expected}. Mend the line, or start it with #."
        )
    return skipped + 1


def _note_titles(path: PathLike, skipped: int) -> None:
    if skipped and Path(path).parent != _SETS:
        logger.info(f"{path}: skipped {counted(skipped, 'line')} of header.")


def _analogies(rows: dict[int, list[str]], path: PathLike, name: str) -> Benchmark:
    items: list[tuple[str, ...]] = []
    sections, section, skipped = [], "", 0
    first_section = next((number for number, row in rows.items() if row[0].startswith(":")), 0)
    first_wrong = max(
        (n for n in list(rows)[:_MAX_TITLE_LINES] if n < first_section and len(rows[n]) != 4),
        default=0,
    )
    for number, row in rows.items():
        if row[0].startswith(":"):
            section = " ".join(row).removeprefix(":").strip()
        elif (
            len(row) == 4
            and number > first_wrong
            and (items or not all(map(_COLUMN_NAME.fullmatch, row[1:])))
        ):
            items.append(tuple(row))
            sections.append(section)
        else:
            skipped = _skip_title(path, number, items, skipped, "four words")
    _note_titles(path, skipped)
    return Benchmark(name, items, sections=sections)


def _pairs(rows: dict[int, list[str]], column: int, path: PathLike, name: str) -> Benchmark:
    items: list[tuple[str, ...]] = []
    ratings, skipped = [], 0
    widths = Counter(map(len, rows.values()))
    for number, row in rows.items():
        is_title = not items and widths[len(row)] == 1 and len(widths) < len(rows)
        if len(row) > column and _NUMBER.fullmatch(row[column]) and not is_title:
            items.append((row[0], row[1]))
            ratings.append(float(row[column].replace(",", ".")))
        else:
            skipped = _skip_title(path, number, items, skipped, "two words and a rating")
    _note_titles(path, skipped)
    return Benchmark(name, items, ratings=ratings)
