"""Writes tiny random models to tests/fixtures/pretrained, with the states that transformers gives.

Run it by hand, with torch and transformers installed. The tests need neither.
"""

import string
from pathlib import Path

FOLDER = Path(__file__).parents[1] / "fixtures/pretrained"
TEXTS = ["The bank.", "I sat on the river bank, and the cat sat on me", "Banks!", "café 猫"]


def tokenizers_by_kind():
    from tokenizers import BertWordPieceTokenizer, ByteLevelBPETokenizer

    pieces = [*string.ascii_lowercase, *(f"##{letter}" for letter in string.ascii_lowercase)]
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "the", "bank", "sat", "on", ".", ",", *pieces]
    bytes_first = ByteLevelBPETokenizer()
    bytes_first.train_from_iterator(TEXTS, 270, show_progress=False)
    return {
        "bert": BertWordPieceTokenizer({t: i for i, t in enumerate(tokens)}),
        "gpt2": bytes_first,
    }


def main():
    import torch
    import transformers as tf
    from safetensors.torch import save_file

    torch.manual_seed(0)
    for kind, tokenizer in tokenizers_by_kind().items():
        sizes = {"hidden_size": 8, "num_hidden_layers": 2, "num_attention_heads": 2}
        sizes |= {"vocab_size": tokenizer.get_vocab_size(), "max_position_embeddings": 40}
        if kind == "bert":
            model = tf.BertForMaskedLM(tf.BertConfig(intermediate_size=12, **sizes)).eval()
        else:
            model = tf.GPT2LMHeadModel(
                tf.GPT2Config(bos_token_id=0, eos_token_id=0, **sizes)
            ).eval()
        with torch.no_grad():
            for parameter in model.parameters():
                parameter.normal_(0, 0.5)
            ids = [torch.tensor(tokenizer.encode(text).ids) for text in TEXTS]
            padded = torch.nn.utils.rnn.pad_sequence(ids, batch_first=True, padding_value=-1)
            states = model(padded.clamp(0), attention_mask=padded >= 0, output_hidden_states=True)
        model.save_pretrained(FOLDER / kind)
        (FOLDER / kind / "generation_config.json").unlink(missing_ok=True)
        tokenizer.save(str(FOLDER / kind / "tokenizer.json"), pretty=False)
        by_layer = torch.stack(states.hidden_states)
        expected = {
            text: by_layer[:, i, : len(ids[i])].contiguous() for i, text in enumerate(TEXTS)
        }
        save_file(expected, FOLDER / f"{kind}_states.safetensors")


if __name__ == "__main__":
    main()
