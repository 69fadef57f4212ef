"""The explorer's map: how long the page takes, and how well the map keeps neighbours."""

import base64
import json
import re
import tempfile
from pathlib import Path

import numpy as np
from absl import app, flags
from sklearn.neighbors import NearestNeighbors

from experiments.benchmarks.measure import Measurement, print_header, print_row, tokenembed

VECTORS = flags.DEFINE_list("vectors", None, "Models.", required=True)


def kept_neighbors(page: str) -> float:
    """The share of a word's 10 nearest that are among its 50 nearest on the page's map."""
    (data,) = map(json.loads, re.findall(r'type="application/json">(.*?)</script>', page))

    def nearest(name: str, count: int) -> np.ndarray:
        rows = np.frombuffer(base64.b64decode(data[name]), "<f4").reshape(len(data["tokens"]), -1)
        return NearestNeighbors(n_neighbors=count).fit(rows).kneighbors(return_distance=False)

    return float((nearest("units", 10)[:, :, None] == nearest("points", 50)[:, None]).any(2).mean())


def main(argv: list[str]) -> None:
    print_header("Model", "Map", "Seconds", "Peak MB", "Neighbours kept")
    with tempfile.TemporaryDirectory() as folder:
        runs: dict[tuple[str, str, Path], Measurement] = {}
        for model in VECTORS.value:
            for method in ("tsne", "pca"):
                page = Path(folder, f"{len(runs)}.html")
                given = [f"--vectors={model}", f"--projection={method}", f"--output={page}"]
                runs[model, method, page] = tokenembed("explore", *given)
        # Scoring comes last, or a later command would inherit its peak.
        for (model, method, page), run in runs.items():
            kept = kept_neighbors(page.read_text("utf-8"))
            print_row(model, method, round(run.seconds), run.megabytes, kept)


if __name__ == "__main__":
    app.run(main)
