"""A whole new model: a skip-gram that knows word order, with context rows for each offset.

After Ling et al. (2015), "Two/Too Simple Adaptations of Word2Vec for Syntax Problems". Train it
with `tokenembed --model=experiments/examples/by_offset.py:ByOffset`.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

import tokenembed as te
from tokenembed.models.losses import negative_sampling_loss


@dataclass(frozen=True, kw_only=True)
class ByOffset(te.Model):
    reach: int = 2  # A setting of its own, which a sweep's grid can name.
    negatives: int = 5  # These two are flags too.
    optimizer: str = "adagrad"

    def tables(self, data: te.TrainingData, batches: te.Batches) -> dict[str, np.ndarray]:
        size = len(data.vocabulary)
        return {
            "words": data.random_table(size, self.d_model),  # The first table is the result.
            "contexts": np.zeros((2 * self.reach * size, self.d_model)),
        }

    def batches(self, data: te.TrainingData) -> te.Batches:
        size, lines = len(data.vocabulary), list(data.lines())
        pairs = []
        for distance in range(1, self.reach + 1):
            left = np.concatenate([line[:-distance] for line in lines])
            right = np.concatenate([line[distance:] for line in lines])
            pairs += [(left, right), (right, left)]
        words = np.concatenate([word for word, _ in pairs])
        contexts = np.concatenate([part * size + other for part, (_, other) in enumerate(pairs)])

        def examples(generator: np.random.Generator) -> dict[str, np.ndarray]:
            noise = generator.choice(words, (len(words), self.negatives))
            at_same_offset = (contexts - contexts % size)[:, None] + noise
            return {"word": words, "contexts": np.column_stack([contexts, at_same_offset])}

        return data.shuffled(examples, batch_size=1024)

    def objective(self, data: te.TrainingData) -> te.Objective:
        def ids(example: Any) -> Any:
            return {"words": example["word"], "contexts": example["contexts"]}

        def loss(rows: Any, example: Any) -> Any:
            context, noise = rows["contexts"][0], rows["contexts"][1:]
            return negative_sampling_loss(rows["words"], context, noise), 1.0

        return te.Objective(ids, loss)
