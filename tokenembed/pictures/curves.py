"""The curves of training runs."""

from collections.abc import Mapping
from typing import Any

from tokenembed.pictures.figures import color_of, label_text, marker_of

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
                    line = f"{run}: {name}" if len(runs) > 1 else name
                    curve = panels.setdefault(panel, {}).setdefault(line, [])
                    curve.append((record["epoch"], value))
    figure.set_size_inches(1 + 5 * len(panels), 4.5)
    plots = figure.subplots(1, len(panels), squeeze=False)[0]
    for plot, (panel, curves) in zip(plots, panels.items(), strict=True):
        lines = []
        for number, curve in enumerate(curves.values()):
            style = {
                "marker": marker_of(number),
                "markevery": 1 + len(curve) // 20,
                "markersize": 4,
            }
            lines += plot.plot(*zip(*curve, strict=True), color=color_of(number), **style)
        plot.set(xlabel="epoch", ylabel=panel)
        plot.set_xlim(left=0)
        # The paths of runs differ at their ends.
        plot.legend(lines, [label_text("…" * (len(name) > 48) + name[-48:], 49) for name in curves])
