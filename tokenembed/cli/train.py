"""The `train` command, and the demo."""

import itertools
import math
import time
from dataclasses import dataclass
from pathlib import Path

from tokenembed.cli import output
from tokenembed.cli.flags import JsonFlag, OverwriteFlag, command
from tokenembed.config import TrainConfig
from tokenembed.data.sources import DEMOS
from tokenembed.files import split_paths
from tokenembed.names import UNFINISHED
from tokenembed.options import option
from tokenembed.reporting import counted, shown
from tokenembed.vectors.embeddings import Embeddings

_DEMO_QUERIES = {
    "demo:en": {"cat": (["cat"], []), "king - man + woman": (["king", "woman"], ["man"])},
    "demo:ja": {"猫": (["猫"], []), "王 - 男 + 女": (["王", "女"], ["男"])},
}
CORPUS_HELP = (
    "Files, folders or globs between commas; - for standard input; text8; demo:en; demo:ja."
)


@dataclass(frozen=True, kw_only=True)
class TrainFlags(OverwriteFlag, JsonFlag, TrainConfig):
    corpus: str = option(",".join(DEMOS), CORPUS_HELP)
    output_dir: str | None = option(None, "The model's folder. By default, a new one under runs/.")


@command(TrainFlags, "--corpus=PATH[,PATH…] --output_dir=DIR")
def train(flags: TrainFlags, arguments: list[str]) -> None:
    from tokenembed.training import run

    started = time.monotonic()
    folder = flags.output_dir or str(default_folder(flags.corpus, UNFINISHED))
    vectors = run.train(
        flags.corpus, TrainConfig(**flags.values_of(TrainConfig)), folder, flags.overwrite
    )
    if flags.process_id > 0:
        return
    seconds, last = time.monotonic() - started, vectors.metrics[-1]
    answers = _demo_answers(vectors, flags.corpus)
    changes = vectors.info.get("changes", {})
    if flags.json:
        sizes = {"vocab_size": len(vectors), "d_model": vectors.d_model}
        demo = {"synthetic_demo": answers} if answers else {}
        return output.json_document(
            {"output_dir": folder, **sizes, "seconds": seconds, **last, **changes, **demo}
        )
    output.line(
        f"Saved {len(vectors):,} vectors of {vectors.d_model} numbers to {folder}, "
        f"in {seconds:.1f} s."
    )
    output.table(list(last.get("scores", {}).items()))
    if "held_out_loss" in last:
        loss = last["held_out_loss"]
        output.line(f"Held-out loss: {loss:.3f} (perplexity {math.exp(loss):,.1f}).")
    if changes:
        output.line(f"Added {counted(changes['new_tokens'], 'token')}.")
    if moved := changes.get("moved_most"):
        rows = [[shown(token), cosine] for token, cosine in moved.items()]
        output.table(rows[:10], ["moved most", "cosine to before"])
    if answers:
        output.line(
            "The text was synthetic, from a small grammar. What the vectors learned from it:"
        )
        output.table(
            [
                [f"  {query}", "→", ", ".join(f"{t} {c:.2f}" for t, c in found)]
                for query, found in answers.items()
            ]
        )
        output.line(
            f"Next: tokenembed neighbors --vectors={folder} WORD, "
            "or --corpus=FILE for your own text."
        )


def default_folder(corpus: str, resumable_marker: str, suffix: str = "") -> Path:
    """The first of runs/NAME, runs/NAME-2, … that is free or can be resumed."""
    name = "".join(
        itertools.takewhile(lambda c: c.isalnum() or c in "_-", Path(corpus).name)
    ).strip("-")
    stem = (name or "model") + suffix
    folders = (
        Path("runs", stem if number == 1 else f"{stem}-{number}") for number in itertools.count(1)
    )
    return next(
        folder for folder in folders if not folder.exists() or (folder / resumable_marker).exists()
    )


def _demo_answers(vectors: Embeddings, corpus: str) -> dict[str, list[tuple[str, float]]]:
    return {
        query: vectors.analogy(positive, negative, top_k=3)
        for name in split_paths(corpus)
        for query, (positive, negative) in _DEMO_QUERIES.get(name, {}).items()
        if all(word in vectors for word in positive + negative)
    }
