"""Training beside gensim, one after the other on the same corpus and cores.

We are timed as a whole command, from raw text to the saved model. gensim gets text that is already
split, `corpus_file` and all cores, and only its training call is timed. With --tokenizer=sudachi,
its time includes SudachiPy's.
"""

import tempfile
from pathlib import Path
from typing import Any

from absl import app, flags

from experiments.benchmarks.measure import ROOT, print_header, print_row, scores, task, tokenembed

_TUNED = {"sample": 1e-4, "alpha": 0.05}
PEERS: dict[str, dict[str, Any]] = {
    "gensim": {"sg": 1},
    "gensim_tuned": {"sg": 1, **_TUNED},
    "gensim_cbow": {},
    "gensim_cbow_tuned": {"negative": 15, **_TUNED},
    "gensim_large": {"sg": 1, "vector_size": 300, "window": 10},
}
# Our flags, and the peer to which the time is compared.
OURS = {
    "skipgram": ([], "gensim"),
    "one_thread": (["--threads=1"], "gensim"),
    "jax": (["--backend=jax"], "gensim"),
    "fast": ([f"--flagfile={ROOT}/experiments/configs/fast.flags"], "gensim"),
    "quality": ([f"--flagfile={ROOT}/experiments/configs/quality.flags"], "gensim"),
    "cbow": (["--model=cbow"], "gensim_cbow_tuned"),
    "large": (["--d_model=300", "--window=10"], "gensim_large"),
    "large_steps": (["--step_tokens=65536"], "gensim"),
    "eight_devices": (["--devices=8", "--platform=cpu"], "gensim"),
}

CORPUS = flags.DEFINE_string("corpus", None, "Raw text.", required=True)
BENCHMARKS = flags.DEFINE_string("benchmarks", "google,men", "Evaluation sets.")
TOKENIZER = flags.DEFINE_enum("tokenizer", "word", ["word", "sudachi"], "How to split the text.")
EPOCHS = flags.DEFINE_integer("epochs", 5, "For both sides, unless a case sets its own.")
CASES = flags.DEFINE_list(
    "cases",
    "gensim,gensim_tuned,skipgram,gensim_cbow,gensim_cbow_tuned,cbow",
    f"In order, among: {', '.join([*PEERS, *OURS])}.",
)


def main(argv: list[str]) -> None:
    if unknown := set(CASES.value) - {*PEERS, *OURS}:
        raise app.UsageError(f"Unknown cases: {', '.join(unknown)}.")
    seconds: dict[str, float] = {}
    with tempfile.TemporaryDirectory() as folder:
        split, reading = (
            Path(folder, "split.txt"),
            [f"--corpus={CORPUS.value}", f"--tokenizer={TOKENIZER.value}"],
        )
        splitting = 0.0
        if set(CASES.value) & set(PEERS):
            done = task(
                "split_corpus", corpus=CORPUS.value, output=split, tokenizer=TOKENIZER.value
            )
            splitting = done.result["seconds"] if TOKENIZER.value == "sudachi" else 0.0
        # Numba compiles once for each installation: that is not part of a run.
        tokenembed("--corpus=demo:en,demo:en,demo:en", "--epochs=1", f"--output_dir={folder}/warm")
        for case in CASES.value:
            output, speedup = Path(folder, f"{case}-{len(seconds)}"), ""
            if case in PEERS:
                run = task(
                    "gensim_train", corpus=split, output=output, epochs=EPOCHS.value, **PEERS[case]
                )
                elapsed = splitting + run.result["seconds"]
            else:
                own_flags, peer = OURS[case]
                run = tokenembed(
                    *reading,
                    f"--epochs={EPOCHS.value}",
                    *own_flags,
                    f"--output_dir={output}",
                    "--overwrite",
                )
                elapsed = run.seconds
                speedup = f"{seconds[peer] / elapsed:.1f} × {peer}" if peer in seconds else ""
            found = scores(output, BENCHMARKS.value)
            if not seconds:
                print_header("Case", "Seconds", "Speed", "Peak MB", *found)
            seconds[case] = elapsed
            print_row(case, f"{elapsed:.1f}", speedup, run.megabytes, *found.values())


if __name__ == "__main__":
    app.run(main)
