"""Matplotlib as every figure here uses it: no global state, Japanese glyphs, and literal text."""

import contextlib
import importlib.util
import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tokenembed.errors import import_extra

_STYLE = {
    "font.family": ["DejaVu Sans", "IPAexGothic"],
    "text.parse_math": False,  # Else a token with $ would be a formula.
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "svg.hashsalt": "tokenembed",
    "pdf.fonttype": 42,
}
_NO_DATE = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}


@contextlib.contextmanager
def new_figure(width: float = 7, height: float = 4.5) -> Iterator[Any]:
    """Draw and `render` inside the block, where the style holds."""
    matplotlib = import_extra("matplotlib", "plot")
    fonts = import_extra("matplotlib.font_manager", "plot").fontManager
    if all(font.name != "IPAexGothic" for font in fonts.ttflist):
        # Importing the font's package would change the user's matplotlib settings.
        package = (
            importlib.util.find_spec("matplotlib_fontja")
            or import_extra("matplotlib_fontja", "plot").__spec__
        )
        assert package and package.origin
        fonts.addfont(next(Path(package.origin).parent.rglob("*.ttf")))
    with matplotlib.rc_context(_STYLE):
        yield import_extra("matplotlib.figure", "plot").Figure(
            (width, height), dpi=130, layout="constrained"
        )


def render(figure: Any, format: str = "png") -> bytes:
    stream = io.BytesIO()
    figure.savefig(stream, format=format, metadata=_NO_DATE.get(format))
    return stream.getvalue()
