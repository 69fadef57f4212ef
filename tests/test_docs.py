"""The manual's Python examples run. PyTorch's and spaCy's do if those are installed."""

import re
import shutil
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[1] / "docs"


def examples(page):
    return re.findall(r"```python\n(.*?)```", (DOCS / page).read_text("utf-8"), re.DOTALL)


def test_the_python_page(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec("\n".join(examples("python.md")), names)
    assert {"vectors", "tokenizer", "state"} <= names.keys()


@pytest.mark.parametrize("library", ["jax", "torch", "spacy"])
def test_recipes(library, demo_model, tmp_path, monkeypatch):
    pytest.importorskip(library)
    shutil.copytree(demo_model, tmp_path / "runs/demo")
    monkeypatch.chdir(tmp_path)
    start, *recipes = examples("vectors.md")
    (recipe,) = (code for code in recipes if code.startswith(f"import {library}"))
    exec(start + recipe, {})
