"""The `export` command."""

import dataclasses

from tokenembed.cli import output
from tokenembed.cli.flags import OverwriteFlag, command, required
from tokenembed.cli.vector_flags import VectorFlags
from tokenembed.formats.vector_files import EXPORTERS
from tokenembed.options import option
from tokenembed.writing import require_vacant


@dataclasses.dataclass(frozen=True, kw_only=True)
class ExportFlags(OverwriteFlag, VectorFlags):
    format: str = option("word2vec", "The format to write.", choices=tuple(EXPORTERS))
    output: str | None = option(
        None, "The file, or for projector and model2vec the folder, to write."
    )


@command(ExportFlags, "--vectors=PATH --format=FORMAT --output=PATH")
def export(flags: ExportFlags, arguments: list[str]) -> None:
    path = require_vacant(required(flags.output, "output", "where to write"), flags.overwrite)
    vectors = flags.open_vectors()
    vectors.export(path, flags.format, flags.overwrite)
    if flags.json:
        return output.json_document(
            {"output": str(path), "format": flags.format, "shape": vectors.matrix.shape}
        )
    output.line(f"Saved {len(vectors):,} vectors to {path}, as {flags.format}.")
