"""ELMo, BERT and GPT."""
