"""Byte BPE beside Hugging Face's tokenizers, gigabpe, tiktoken and gigatoken.

Training is timed as a whole process for everyone. Encoding is one call on a batch of all lines.
"""

import json
import tempfile
from pathlib import Path

from absl import app, flags

from experiments.benchmarks.measure import print_header, print_row, task, tokenembed

CORPUS = flags.DEFINE_string("corpus", None, "Uncompressed UTF-8 text.", required=True)
VOCAB_SIZE = flags.DEFINE_integer("vocab_size", 32_000, "Tokens to learn.")
TOKENIZER = flags.DEFINE_string(
    "tokenizer", None, "Skip training, and encode with this tokenizer.json."
)
ENCODERS = (
    "tokenizers",
    "tiktoken batch",
    "tiktoken in threads",
    "gigatoken",
    "tokenembed encode_batch",
    "tokenembed encode_flat",
)


def compare_training(folder: Path) -> Path:
    ours = [
        "train_tokenizer",
        "--tokenizer=byte_bpe",
        f"--vocab_size={VOCAB_SIZE.value}",
        "--overwrite",
    ]
    files = {name: folder / f"{name}.json" for name in ("tokenizers", "gigabpe", "tokenembed")}
    tokenembed(*ours, "--corpus=demo:en", f"--output={files['tokenembed']}")  # Numba compiles once.
    print_header("Trainer", "Seconds", "Peak MB", "Hugging Face's merges")
    for name, file in files.items():
        if name == "tokenembed":
            run = tokenembed(*ours, f"--corpus={CORPUS.value}", f"--output={file}")
        else:
            run = task(
                "train_bpe",
                library=name,
                corpus=CORPUS.value,
                output=file,
                vocab_size=VOCAB_SIZE.value,
            )
        print_row(
            name, f"{run.seconds:.1f}", run.megabytes, _merges(file) == _merges(files["tokenizers"])
        )
    print()
    return files["tokenembed"]


def _merges(file: Path) -> list[list[str]]:
    merges = json.loads(file.read_text("utf-8"))["model"]["merges"]
    return [merge.split(" ") if isinstance(merge, str) else merge for merge in merges]


def main(argv: list[str]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        tokenizer = TOKENIZER.value or compare_training(Path(folder))
        print_header("Encoder", "MB/s", "Peak MB", "Hugging Face's IDs")
        checksums = []
        for library in ENCODERS:
            run = task("encode", library=library, corpus=CORPUS.value, tokenizer=tokenizer)
            checksums.append(run.result["checksum"])
            rate = Path(CORPUS.value).stat().st_size / 1e6 / run.result["seconds"]
            print_row(library, f"{rate:.1f}", run.megabytes, checksums[-1] == checksums[0])


if __name__ == "__main__":
    app.run(main)
