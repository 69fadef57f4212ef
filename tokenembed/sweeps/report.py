"""A sweep's results.csv, its figures, and the one HTML file that holds them all."""

import base64
import csv
import html
import io
import string
from collections.abc import Iterable, Sequence
from importlib import resources
from typing import Any

from tokenembed.config import TrainConfig
from tokenembed.errors import TokenembedError
from tokenembed.reporting import cell_text, logger
from tokenembed.sweeps.grid import trial_flags
from tokenembed.sweeps.plots import sweep_figures
from tokenembed.sweeps.summary import SweepResult
from tokenembed.writing import write_file

RESULTS, REPORT = "results.csv", "report.html"
_FORMULA_STARTS = tuple("=+-@\t\r\n＝＋－＠")


def write_report(result: SweepResult, corpus_name: str, config: TrainConfig) -> None:
    write_file(result.folder / RESULTS, _csv(result.trials), overwrite=True)
    try:
        figures = dict(sweep_figures(result)) if result.settings else {}
    except TokenembedError as error:
        logger.warning(f"The report has no figures. {error}, and repeat the command.")
        figures = {}
    for name, image in figures.items():
        write_file(result.folder / f"{name}.png", image, overwrite=True)
    page = _page(result, corpus_name, config, figures)
    write_file(result.folder / REPORT, page.encode(errors="replace"), overwrite=True)


def _page(
    result: SweepResult, corpus_name: str, config: TrainConfig, figures: dict[str, bytes]
) -> str:
    varied = trial_flags(result.grid)
    fixed = [f"--{k}={v}" for k, v in config.changed_values().items() if k not in varied]
    columns = ["trial", *result.grid, "error"]
    failures = [[row[column] for column in columns] for row in result.failures]
    template = resources.files(__package__).joinpath("report.html").read_text("utf-8")
    return string.Template(template).substitute(
        corpus=html.escape(corpus_name),
        findings="".join(f"<li>{html.escape(line)}</li>" for line in result.findings()),
        flags=html.escape(" ".join(fixed) or "the defaults"),
        settings=_table(*settings_table(result)),
        failures=f"<h2>Failed trials</h2>{_table(failures, columns)}" if failures else "",
        figures="".join(
            f'<img alt="{name.replace("_", " ")}" '
            f'src="data:image/png;base64,{base64.b64encode(image).decode()}">'
            for name, image in figures.items()
        ),
    )


def settings_table(result: SweepResult) -> tuple[list[list[Any]], list[str]]:
    """The rows and the header."""
    if not result.settings:
        return [], []
    first = result.settings[0]
    scored = [f"{name} (coverage)" for name in first.scores]
    has_stale = any(setting.stale_seeds for setting in result.settings)
    header = [*first.flags, *first.resolved, "score", "spread", "seeds", *scored, "seconds"]
    header += ["parameters", *["stale seeds"] * has_stale]
    rows = [
        [
            *map(str, setting.flags.values()),
            *(f"{v:g}" if isinstance(v, float) else str(v) for v in setting.resolved.values()),
            setting.score,
            setting.spread,
            setting.seeds,
            *(
                f"{score:.3f} ({setting.coverage[name]:.0%})"
                for name, score in setting.scores.items()
            ),
            None if setting.seconds is None else f"{setting.seconds:.1f}",
            setting.parameters,
            *[setting.stale_seeds] * has_stale,
        ]
        for setting in result.settings
    ]
    return rows, header


def spreadsheet_text(value: Any) -> Any:
    """A leading apostrophe keeps a spreadsheet from running text as a formula."""
    is_formula = isinstance(value, str) and value.lstrip(" ").startswith(_FORMULA_STARTS)
    return f"'{value}" if is_formula else value


def _csv(rows: list[dict[str, Any]]) -> bytes:
    text = io.StringIO()
    lines: list[Iterable[Any]] = [rows[0], *(row.values() for row in rows)]
    csv.writer(text).writerows(map(spreadsheet_text, line) for line in lines)
    return text.getvalue().encode(errors="replace")


def _table(rows: Sequence[Sequence[Any]], header: Sequence[str]) -> str:
    def line(tag: str, cells: Sequence[Any]) -> str:
        escaped = (html.escape(cell_text(cell)) for cell in cells)
        return "<tr>" + "".join(f"<{tag}>{text}</{tag}>" for text in escaped) + "</tr>\n"

    return f"<table>\n{line('th', header)}{''.join(line('td', row) for row in rows)}</table>"
