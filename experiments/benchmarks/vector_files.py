"""Loading a word2vec text file and answering an analogy set, beside gensim."""

import tempfile
from pathlib import Path

from absl import app, flags

from experiments.benchmarks.measure import ROOT, print_header, print_row, task

ROWS = flags.DEFINE_integer("rows", 400_000, "Random vectors to write.")
D_MODEL = flags.DEFINE_integer("d_model", 100, "Their length.")
QUESTIONS = flags.DEFINE_string(
    "questions", str(ROOT / "tokenembed/analysis/sets/google.txt"), "Analogies."
)
TOP_WORDS = flags.DEFINE_integer("top_words", 300_000, "Candidate answers.")


def main(argv: list[str]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        vectors, questions = Path(folder, "vectors.txt"), QUESTIONS.value
        task(
            "random_vectors",
            output=vectors,
            rows=ROWS.value,
            d_model=D_MODEL.value,
            questions=questions,
        )
        print_header("Library", "Load, seconds", "Analogies, seconds", "Peak MB")
        for library in ("gensim", "tokenembed"):
            run = task(
                "load_and_evaluate",
                library=library,
                vectors=vectors,
                questions=questions,
                top_words=TOP_WORDS.value,
            )
            print_row(
                library,
                f"{run.result['loading']:.1f}",
                f"{run.result['seconds']:.1f}",
                run.megabytes,
            )


if __name__ == "__main__":
    app.run(main)
