"""Writes tiny classifiers with fastText, and the probabilities that it gives.

Run it by hand, with its Python module installed. The tests do not need it.
"""

import json
import tempfile
from pathlib import Path

FOLDER = Path(__file__).parents[1] / "fixtures/supervised"
ROWS = ["__label__pet the cat likes 魚"] * 9 + ["__label__royal the king rules"] * 6
ROWS += ["__label__food __label__pet café fish"] * 4 + ["__label__other a b c"] * 2
TEXTS = ["the cat likes 魚", "The kings café\trule __label__pet", "", "猫 c fish </s> king"]
CASES = {
    "softmax": {"wordNgrams": 3, "minn": 2, "maxn": 4},
    "ova": {"wordNgrams": 2},
    "hs": {},
}


def main():
    import fasttext

    FOLDER.mkdir(exist_ok=True)
    expected = {}
    with tempfile.NamedTemporaryFile("w", encoding="utf-8") as file:
        print(*ROWS, sep="\n", file=file, flush=True)
        for loss, settings in CASES.items():
            model = fasttext.train_supervised(
                file.name, loss=loss, dim=4, bucket=101, epoch=20, lr=0.5, thread=11, **settings
            )
            model.save_model(str(FOLDER / f"{loss}.bin"))
            # Beside NumPy 2, the arrays that its `predict` gives repeat their first number.
            found = {text: model.f.predict(text + "\n", -1, 0, "strict") for text in TEXTS}
            expected[loss] = {text: {label: p for p, label in own} for text, own in found.items()}
    (FOLDER / "expected.json").write_text(json.dumps(expected, ensure_ascii=False) + "\n", "utf-8")


if __name__ == "__main__":
    main()
