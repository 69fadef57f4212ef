"""What adapting a general model to a small corpus costs on the general sets, and what it adds.

It starts once from the model, and once from its word2vec export, which has no context table.
"""

import tempfile
from pathlib import Path

from absl import app, flags

import tokenembed as te
from experiments.benchmarks.measure import print_header, print_row

VECTORS = flags.DEFINE_string("vectors", None, "The general model.", required=True)
CORPUS = flags.DEFINE_string("corpus", None, "The text to adapt to.", required=True)
BENCHMARKS = flags.DEFINE_string("benchmarks", "google,men", "Evaluation sets.")
MODEL = flags.DEFINE_string("model", "skipgram", "What to train.")


def main(argv: list[str]) -> None:
    models = {"General": te.load(str(VECTORS.value))}
    with tempfile.TemporaryDirectory() as folder:
        bare = str(Path(folder, "vectors.bin"))
        models["General"].export(bare, "word2vec_binary")
        for name, source in {"From the model": VECTORS.value, "From its vectors": bare}.items():
            config = te.TrainConfig(model=MODEL.value, init_from=source)
            models[name] = te.train(str(CORPUS.value), config)
    found = te.evaluate(models, BENCHMARKS.value, methods=["3CosAdd"]).scores
    scores = [score for score in found if score.section is None]
    print_header("Model", "Tokens", *dict.fromkeys(score.benchmark for score in scores))
    for name, model in models.items():
        print_row(name, len(model), *(score.value for score in scores if score.model == name))
    for name, model in list(models.items())[1:]:
        print(f"\n{name}, moved most: {', '.join(list(model.info['changes']['moved_most'])[:8])}")
        for word in model.tokens[len(models["General"]) :][:10]:
            print(f"  {word}: {', '.join(token for token, _ in model.neighbors(word, 5))}")


if __name__ == "__main__":
    app.run(main)
