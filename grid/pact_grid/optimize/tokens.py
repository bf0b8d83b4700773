"""How much of a model's context a text takes, as far as that can be told without its tokenizer."""

BYTES_PER_TOKEN = 3
"""Fewer than is usual, so that what is said to fit does."""


def tokens_in(*texts: str) -> int:
    return sum(len(text.encode()) for text in texts) // BYTES_PER_TOKEN
