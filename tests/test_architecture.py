import ast
import subprocess
import sys
from pathlib import Path

import pytest

import tokenembed

LAYERS = [
    "errors", "habits", "names", "reporting", "tables", "progress_bars", "checks", "machine",
    "parallel", "files", "writing", "fingerprints", "labelled", "options", "config",
    "intrinsics", "jit",
    "text", "data", "formats", "tokenizing", "vectors", "analysis", "pictures", "kernel",
    "models", "contextual", "loading", "sklearn", "training", "distilling", "sweeps", "cli",
]  # fmt: skip
PEERS = {"gensim", "tokenizers", "tiktoken", "model2vec", "pickle", "torch", "transformers"}
PACKAGE = Path(tokenembed.__file__).parent


def imported_by(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield node.module.split(".")


def test_imports_point_one_way():
    for path in PACKAGE.rglob("[a-z]*.py"):
        layer = LAYERS.index(path.relative_to(PACKAGE).parts[0].removesuffix(".py"))
        for top, *rest in imported_by(path):
            assert top not in PEERS, path
            if top == "tokenembed" and rest:
                assert LAYERS.index(rest[0]) <= layer, (path, rest)
            if top in ("jax", "flax", "optax") and path.name != "device_blocks.py":
                assert layer >= LAYERS.index("models"), path


def python(code, *arguments):
    subprocess.run(
        [sys.executable, "-c", code, *map(str, arguments)], check=True, cwd=PACKAGE.parent
    )


@pytest.mark.parametrize(
    "arguments", [["--help"], ["tokenize", "a b"], ["neighbors", "--vectors={}", "cat"]]
)
def test_light_commands_import_no_compiler(arguments, demo_model):
    code = (
        "import sys; from tokenembed.cli.main import main\n"
        "assert main(sys.argv[1:]) == 0 and not {'jax', 'numba', 'scipy'} & set(sys.modules)"
    )
    python(code, *(argument.format(demo_model) for argument in arguments))


def test_importing_defines_no_flags_and_sets_nothing():
    python(
        "import jax, optax, flax.nnx; from absl.flags import FLAGS\n"
        "before = set(FLAGS), dict(jax.config.values)\n"
        "import tokenembed as te, tokenembed.training.jax_stepper, tokenembed.cli.sweep\n"
        "[getattr(te, name) for name in te.__all__]\n"
        "assert before == (set(FLAGS), dict(jax.config.values))"
    )
