"""Trials an hour beside a loop over gensim, on the same grid and cores.

Our whole command is timed: reading, training, scoring, saving and the report. Of gensim's loop,
only the training calls are, each on split text with `corpus_file` and all cores.
"""

import itertools
import tempfile
from pathlib import Path

from absl import app, flags

from experiments.benchmarks.measure import print_header, print_row, task, tokenembed

CORPUS = flags.DEFINE_string("corpus", None, "Raw text.", required=True)
D_MODELS = flags.DEFINE_list("d_models", "50,100", "Values of d_model.")
WINDOWS = flags.DEFINE_list("windows", "2,5", "Values of window.")
EPOCHS = flags.DEFINE_integer("epochs", 2, "Of each trial.")


def main(argv: list[str]) -> None:
    grid = list(itertools.product(map(int, D_MODELS.value), map(int, WINDOWS.value)))
    with tempfile.TemporaryDirectory() as folder:
        split = Path(folder, "split.txt")
        task("split_corpus", corpus=CORPUS.value, output=split, tokenizer="word")
        loop = (
            task(
                "gensim_train",
                corpus=split,
                output=f"{folder}/out",
                sg=1,
                vector_size=d,
                window=w,
                epochs=EPOCHS.value,
            )
            for d, w in grid
        )
        seconds = {"gensim loop": sum(run.result["seconds"] for run in loop)}
        seconds["tokenembed sweep"] = tokenembed(
            "sweep",
            f"--corpus={CORPUS.value}",
            f"--grid=d_model={','.join(D_MODELS.value)};window={','.join(WINDOWS.value)}",
            f"--epochs={EPOCHS.value}",
            "--seeds=1",
            f"--output_dir={folder}/sweep",
        ).seconds
    print_header("Runner", "Seconds", "Trials an hour")
    for name, elapsed in seconds.items():
        print_row(name, f"{elapsed:.1f}", round(3600 * len(grid) / elapsed))


if __name__ == "__main__":
    app.run(main)
