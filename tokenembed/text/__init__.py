"""Splitting text, vocabularies and BPE."""
