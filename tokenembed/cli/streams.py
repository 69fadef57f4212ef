"""What commands with `--input` and `--output=FILE.npy` share."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import DTypeLike

from tokenembed.errors import UsageError
from tokenembed.writing import atomic_file, warn_of_misleading_name

INPUT_HELP = "Text files or tables, as --corpus takes them; - for standard input."


def require_one_input(arguments: list[str], input_path: str | None) -> None:
    if bool(arguments) == bool(input_path):
        raise UsageError("Give either a text, in quotes, or --input=FILE.")


def write_npy(
    path: str,
    parts: Iterable[np.ndarray],
    dtype: DTypeLike,
    row_shape: tuple[int, ...],
    overwrite: bool,
) -> int:
    """Streams arrays to one .npy file, and gives its length. The header has room for any length."""
    rows = 0
    with atomic_file(path, overwrite) as stream:

        def write_header() -> None:
            header = {
                "descr": np.dtype(dtype).str,
                "fortran_order": False,
                "shape": (rows, *row_shape),
            }
            stream.seek(0)
            np.lib.format.write_array_header_1_0(stream, header)

        write_header()
        for part in parts:
            stream.write(np.ascontiguousarray(part, dtype).data)
            rows += len(part)
        write_header()
    warn_of_misleading_name(path, "a NumPy array", [".npy"])
    return rows
