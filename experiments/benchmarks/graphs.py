"""Graphs beside PecanPy with gensim: node accuracy on Cora, and time on a million edges.

Both sides are whole commands with 10 walks of 80 nodes from each node, for one epoch. PecanPy
has its defaults, which are d_model 128 and a window of 10, and so we get those too. Its program
must be on the PATH.
"""

import statistics
import tempfile
from pathlib import Path

import numpy as np
from absl import app, flags
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import ShuffleSplit, cross_val_score

import tokenembed as te
from experiments.benchmarks.measure import Measurement, print_header, print_row, task, tokenembed

CORA = flags.DEFINE_list("cora", [], "Cora's edge list, and its labels.")
EDGES = flags.DEFINE_integer("edges", 1_000_000, "Of the generated graph. 0 leaves it out.")
_DEGREE, _GROUPS, _INSIDE = 40, 50, 0.3
_LIKE_THEIRS = ("--d_model=128", "--window=10")


def accuracy(path: Path, labels: dict[str, str]) -> float:
    """Of logistic regression, on ten random halves of the nodes."""
    vectors, halves = te.load(path), ShuffleSplit(10, test_size=0.5, random_state=0)
    classifier = LogisticRegression(max_iter=1000)
    found = cross_val_score(classifier, vectors[list(labels)], list(labels.values()), cv=halves)
    return float(found.mean())


def write_graph(path: Path, edges: int) -> dict[str, str]:
    """Planted groups, with some nodes far busier than others. Gives some nodes' groups."""
    generator, nodes = np.random.default_rng(0), 2 * edges // _DEGREE // _GROUPS * _GROUPS
    sources = np.arange(edges) % nodes
    targets = (generator.random(edges) ** 2 * nodes).astype(int)
    inside = targets // _GROUPS * _GROUPS + sources % _GROUPS
    targets = np.where(generator.random(edges) < _INSIDE, inside, targets)
    np.savetxt(path, np.column_stack([sources, targets]), "%d", "\t")
    return {str(node): str(node % _GROUPS) for node in range(nodes - 5000, nodes)}


def compare(name: str, edges: Path, labels: dict[str, str], seeds: int, q: float) -> None:
    def show(side: str, runs: list[Measurement], places: list[Path]) -> None:
        seconds, peak = statistics.median(r.seconds for r in runs), max(r.megabytes for r in runs)
        score = statistics.fmean(accuracy(place, labels) for place in places)
        print_row(f"{name}, q {q:g}: {side}", f"{seconds:.1f}", peak, score)

    with tempfile.TemporaryDirectory() as folder:
        places = [Path(folder, str(seed)) for seed in range(seeds)]
        for side, settings in {"our defaults": (), "ours, as theirs": _LIKE_THEIRS}.items():
            common = ["--graph", f"--corpus={edges}", f"--q={q}", "--overwrite", *settings]
            runs = [tokenembed(*common, f"--seed={p.name}", f"--output_dir={p}") for p in places]
            show(side, runs, places)
        theirs = Path(folder, "theirs.txt")
        show("PecanPy", [task("pecanpy_train", edges=edges, output=theirs, q=q)], [theirs])


def main(argv: list[str]) -> None:
    print_header("Case", "Seconds", "Peak MB", "Node accuracy")
    if CORA.value:
        labels = dict(map(str.split, Path(CORA.value[1]).read_text().splitlines()))
        compare("Cora", Path(CORA.value[0]), labels, seeds=3, q=1)
    if EDGES.value:
        with tempfile.TemporaryDirectory() as folder:
            groups = write_graph(path := Path(folder, "edges.tsv"), EDGES.value)
            compare("generated", path, groups, seeds=1, q=0.5)


if __name__ == "__main__":
    app.run(main)
