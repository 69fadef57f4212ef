"""The names of the files that tokenembed writes, and by which it knows its own folders."""

MODEL = "model.json"
VECTORS = "vectors.safetensors"
TOKENIZER = "tokenizer.json"
METRICS = "metrics.jsonl"
UNFINISHED = "unfinished-run"  # Beside the model's files, while it trains.
SWEEP = "sweep.json"
ENCODED_IDS = "ids.bin"
OWN_MODULE = "<your model>"  # The __name__ of a file that --model names.
