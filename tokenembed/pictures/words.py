"""Pictures of words: a map with groups and arrows, and a heat map of cosines."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tokenembed.pictures.figures import INK, color_of, label_text, marker_of
from tokenembed.pictures.labels import place_labels
from tokenembed.pictures.projection import Projection
from tokenembed.vectors.basics import unit_vectors

_MAX_NUMBERED_WORDS = 20


def draw_map(
    figure: Any,
    words: Sequence[str],
    projection: Projection,
    groups: Sequence[str],
    arrows: Sequence[tuple[int, int]] = (),
) -> None:
    """`groups` has each word's group, or "" for none. `arrows` index the words."""
    side = float(np.clip(0.85 * len(words) ** 0.5, 6, 20))
    figure.set_size_inches(1.3 * side, side)
    plot, points = figure.subplots(), projection.points
    named = list(dict.fromkeys(filter(None, groups)))
    colors = [color_of(named.index(group)) if group else INK for group in groups]

    def scatter(name: str, color: str, marker: str) -> Any:
        members = points[[group == name for group in groups]]
        return plot.scatter(*members.T, 22, color, marker=marker, zorder=3)

    scatter("", INK, "o")
    dots = [scatter(name, color_of(i), marker_of(i)) for i, name in enumerate(named)]
    for start, end in arrows:
        style = {"arrowstyle": "-|>", "color": "0.6", "shrinkA": 4, "shrinkB": 4}
        plot.annotate("", points[end], points[start], arrowprops=style, zorder=1)
    if named:
        figure.legend(dots, list(map(label_text, named)), loc="outside upper center", ncols=6)
    plot.set(xticks=[], yticks=[], xlabel=projection.caption)
    plot.set_aspect("equal", adjustable="datalim")
    plot.spines[:].set(visible=True, color="0.85")
    plot.margins(0.12)
    place_labels(plot, points, words, colors, arrows)


def draw_heat_map(figure: Any, words: Sequence[str], vectors: np.ndarray) -> None:
    side = float(np.clip(2 + 0.4 * len(words), 4.5, 24))
    figure.set_size_inches(side + 1, side)
    figure.set_layout_engine("compressed")  # The usual one cuts off labels beside a square.
    plot, units = figure.subplots(), unit_vectors(vectors)
    cosines, names = units @ units.T, list(map(label_text, words))
    image = plot.imshow(cosines, cmap="RdBu_r", vmin=-1, vmax=1)
    figure.colorbar(image, label="cosine", shrink=0.8)
    plot.set_xticks(range(len(words)), names, rotation=45, ha="right", rotation_mode="anchor")
    plot.set_yticks(range(len(words)), names)
    if len(words) <= _MAX_NUMBERED_WORDS:
        for (row, column), cosine in np.ndenumerate(cosines):
            color = "white" if abs(cosine) > 0.6 else INK
            plot.text(column, row, f"{cosine:z.2f}", ha="center", va="center", size=8, color=color)
