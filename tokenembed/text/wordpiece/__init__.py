"""WordPiece as it is taught. The compiled trainer and encoder are held to these.

From Wu et al. (2016), "Google's Neural Machine Translation System", with BERT's ## before a token
that continues a word. Tokens are learned as Hugging Face learns them: by BPE's counts.

>>> tokens = train_wordpiece({"hug": 10, "hugs": 5, "pug": 4}, vocab_size=10)
>>> encode_word("pugs", set(tokens))
['p', '##ug', '##s']
"""

from collections.abc import Container, Iterable, Mapping
from itertools import islice

from tokenembed.text.bpe import merge_rounds

PREFIX = "##"
MAX_WORD_LENGTH = 100  # As in BERT, a longer word is unknown.


def spell(word: str) -> tuple[str, ...]:
    """A word's characters as tokens.

    >>> spell("cat")
    ('c', '##a', '##t')
    """
    return (*word[:1], *(PREFIX + character for character in word[1:]))


def train_wordpiece(
    word_counts: Mapping[str, int], vocab_size: int, alphabet: Iterable[str] = ()
) -> list[str]:
    """Every character, then those that continue a word, then one token for each merge."""
    words = {spell(word): count for word, count in word_counts.items()}
    characters = sorted(set(alphabet).union(*word_counts))
    tokens = characters + sorted({symbol for word in words for symbol in word[1:]})
    rounds = islice(merge_rounds(words, tokens), max(vocab_size - len(tokens), 0))
    merged = [left + right for _, (left, right) in rounds]  # Such as "h##u##g".
    return tokens + [token[0] + token[1:].replace(PREFIX, "") for token in merged]


def encode_word(word: str, tokens: Container[str], unknown: str = "[UNK]") -> list[str]:
    """Takes the longest token that fits, from the left. If none does, the whole word is unknown."""
    if len(word) > MAX_WORD_LENGTH:
        return [unknown]
    found, start = [], 0
    while start < len(word):
        prefix = PREFIX if start else ""
        ends = range(len(word), start, -1)
        end = next((end for end in ends if prefix + word[start:end] in tokens), None)
        if end is None:
            return [unknown]
        found.append(prefix + word[start:end])
        start = end
    return found


def decode_words(tokens: Iterable[str]) -> str:
    """
    >>> decode_words(["hug", "##s", "!"])
    'hugs !'
    """
    return " ".join(tokens).replace(" " + PREFIX, "")
