"""Writes tiny random sentence models, with the vectors that sentence-transformers gives.

Run it by hand, with that library installed. The tests do not need it.
"""

import json
import shutil
import tempfile
from pathlib import Path

FOLDER = Path(__file__).parents[1] / "fixtures/sentence_models"
TEXTS = ["The bank.", "", "I sat [SEP] on the river Bank, café 猫", "the cat sat on " * 140]
SIZES = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}


def main():
    import torch
    import transformers as tf
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer import modules as st

    def dense(width, activation):
        return st.Dense(width, 5, activation_function=activation)

    torch.manual_seed(0)
    words = tf.BertTokenizer.from_pretrained(
        FOLDER.with_name("pretrained") / "bert", mask_token=None
    )
    sizes = SIZES | {"vocab_size": len(words), "max_position_embeddings": 42}
    many = ("cls", "max", "mean_sqrt_len_tokens", "weightedmean", "lasttoken")
    cases = {
        "roberta": (
            tf.RobertaConfig(intermediate_size=12, pad_token_id=0, **sizes),
            [st.Pooling(8, many), dense(40, torch.nn.Tanh()), st.Normalize()],
            {},
        ),
        "distilbert": (
            tf.DistilBertConfig(hidden_dim=12, **sizes),
            [st.Pooling(8, include_prompt=False), dense(8, torch.nn.Identity())],
            {"prompts": {"query": "on cat "}, "default_prompt_name": "query"},
        ),
        "mpnet": (
            tf.MPNetConfig(intermediate_size=12, **sizes | {"max_position_embeddings": 202}),
            [st.Pooling(8)],
            {},
        ),
    }
    expected = {}
    for kind, (config, later, settings) in cases.items():
        model = tf.AutoModel.from_config(config)
        with torch.no_grad(), tempfile.TemporaryDirectory() as scratch:
            for parameter in model.parameters():
                parameter.normal_(0, 0.5)
            model.save_pretrained(scratch)
            words.save_pretrained(scratch)
            first = st.Transformer(scratch, max_seq_length=config.max_position_embeddings - 2)
            whole = SentenceTransformer(modules=[first, *later], **settings)
            shutil.rmtree(FOLDER / kind, ignore_errors=True)
            whole.save(str(FOLDER / kind), create_model_card=False)
        # MPNet gives the ID 1 no position, as it pads with it. Here that is the unknown token.
        texts = [text.replace("猫", "") for text in TEXTS] if kind == "mpnet" else TEXTS
        expected[kind] = dict(zip(texts, whole.encode(texts).tolist(), strict=True))
        if kind == "distilbert":
            (FOLDER / kind / "model.safetensors").unlink()
            model.save_pretrained(FOLDER / kind, max_shard_size="3KB")
    (FOLDER / "expected.json").write_text(json.dumps(expected, ensure_ascii=False) + "\n", "utf-8")


if __name__ == "__main__":
    main()
