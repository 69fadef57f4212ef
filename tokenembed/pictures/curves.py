"""The curves of training runs."""

from collections.abc import Mapping
from typing import Any

from tokenembed.pictures.figures import color_of, label_text

Records = list[dict[str, Any]]
_LOSSES = {"loss": "training", "held_out_loss": "held out"}


def draw_curves(figure: Any, runs: Mapping[str, Records]) -> None:
    """Losses by epoch, and beside them the scores, if a run recorded any."""
    panels: dict[str, dict[str, list[tuple[float, float]]]] = {"loss": {}}
    for run, records in runs.items():
        for record in records:
            found = [("loss", name, record.get(key)) for key, name in _LOSSES.items()]
            found += [("score", name, value) for name, value in record.get("scores", {}).items()]
            for panel, name, value in found:
                if value is not None:
                    line = f"{label_text(run)}: {name}" if len(runs) > 1 else label_text(name)
                    curve = panels.setdefault(panel, {}).setdefault(line, [])
                    curve.append((record["epoch"], value))
    figure.set_size_inches(1 + 5 * len(panels), 4.5)
    plots = figure.subplots(1, len(panels), squeeze=False)[0]
    for plot, (panel, curves) in zip(plots, panels.items(), strict=True):
        lines = [
            plot.plot(*zip(*curve, strict=True), "o-" if len(curve) < 30 else "-", c=color_of(i))[0]
            for i, curve in enumerate(curves.values())
        ]
        plot.set(xlabel="epoch", ylabel=panel)
        plot.set_xlim(left=0)
        plot.legend(lines, list(curves))
