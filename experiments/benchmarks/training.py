"""Training beside the peers, one after the other on the same corpus and cores.

We are timed as a whole command, from raw text to the saved model. The peers get text that is
already split, and all cores. Of gensim, which gets `corpus_file`, only the training call is timed.
With --tokenizer=sudachi, a peer's time includes SudachiPy's. fastText's and GloVe's programs must
be on the PATH.
"""

import tempfile
from pathlib import Path
from typing import Any

from absl import app, flags

from experiments.benchmarks.measure import ROOT, print_header, print_row, scores, task, tokenembed

_TUNED = {"sample": 1e-4, "alpha": 0.05}
# A peer's task, and its settings.
PEERS: dict[str, tuple[str, dict[str, Any]]] = {
    "gensim": ("gensim_train", {"sg": 1}),
    "gensim_tuned": ("gensim_train", {"sg": 1, **_TUNED}),
    "gensim_cbow": ("gensim_train", {}),
    "gensim_cbow_tuned": ("gensim_train", {"negative": 15, **_TUNED}),
    "gensim_large": ("gensim_train", {"sg": 1, "vector_size": 300, "window": 10}),
    "gensim_fasttext": ("gensim_train", {"model": "FastText", "sg": 1, **_TUNED}),
    "fasttext_program": ("fasttext_train", {}),
    "stanford": ("glove_train", {}),
    "stanford_long": ("glove_train", {"window": 15, "epochs": 15}),
}
# Our flags, and the peer to which the time is compared.
OURS = {
    "skipgram": ([], "gensim"),
    "one_thread": (["--threads=1"], "gensim"),
    "jax": (["--backend=jax"], "gensim"),
    "jax_replicas": (["--replicas=2"], "gensim"),
    "fast": ([f"--flagfile={ROOT}/experiments/configs/fast.flags"], "gensim"),
    "quality": ([f"--flagfile={ROOT}/experiments/configs/quality.flags"], "gensim"),
    "quality_cbow": ([f"--flagfile={ROOT}/experiments/configs/quality_cbow.flags"], "gensim"),
    "cbow": (["--model=cbow"], "gensim_cbow_tuned"),
    "large": (["--d_model=300", "--window=10"], "gensim_large"),
    "fasttext": (["--model=fasttext"], "fasttext_program"),
    "glove": (["--model=glove"], "stanford"),
    "glove_long": ([f"--flagfile={ROOT}/experiments/configs/glove.flags"], "stanford_long"),
    "large_steps": (["--step_tokens=65536"], "gensim"),
    "cbow_large_steps": (["--model=cbow", "--step_tokens=16384"], "gensim_cbow_tuned"),
    "fasttext_large_steps": (["--model=fasttext", "--step_tokens=65536"], "fasttext_program"),
    "eight_devices": (["--devices=8", "--platform=cpu", "--step_tokens=8192"], "gensim"),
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
        for model in ("fasttext", "glove"):
            warm_up = ["--corpus=demo:en,demo:en,demo:en", "--epochs=1", f"--model={model}"]
            tokenembed(*warm_up, f"--output_dir={folder}/warm-{model}")
        for case in CASES.value:
            output, speedup = Path(folder, f"{case}-{len(seconds)}"), ""
            if case in PEERS:
                name, settings = PEERS[case]
                run = task(name, corpus=split, output=output, **{"epochs": EPOCHS.value} | settings)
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
