"""The Unigram model as it is taught. The compiled trainer and encoder are held to these.

Each token has a probability, and a word is cut into the tokens whose product is largest. Training
starts with far too many tokens, and drops those that are missed least. From Kudo (2018), "Subword
Regularization".

>>> scores = train_unigram({"ねこ": 5, "ねこみみ": 3, "みみ": 2, "こねこ": 2}, vocab_size=5)
>>> encode_word("こねこみみ", scores)
['こ', 'ねこ', 'みみ']
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping

MARKER = "▁"  # Stands for the space before a word.
MAX_TOKEN_LENGTH = 16
UNKNOWN_PENALTY = 10  # An unseen character scores this much below the rarest token.
SEEDS_PER_TOKEN = 8
KEPT_SHARE = 0.75  # Of the learned tokens, in each round.
STEPS_PER_ROUND = 2
# With words of at most 32 characters, no product of probabilities is too small for a float.
LEAST_PROBABILITY = 1e-9
DIGITS = 6  # Scores and losses are rounded, so that no choice hangs on the order of a sum.


def _substrings(word: str) -> Iterator[tuple[int, int]]:
    for start in range(len(word)):
        for end in range(start + 1, min(start + MAX_TOKEN_LENGTH, len(word)) + 1):
            yield start, end


def seed_tokens(word_counts: Mapping[str, int], size: int) -> dict[str, int]:
    """Every character, and the `size` most frequent longer strings, with their counts.

    A string is passed over if it occurs once, or always goes on with the same character.
    """
    counts: Counter[str] = Counter()
    for word, count in word_counts.items():
        for start, end in _substrings(word):
            counts[word[start:end]] += count
    unfinished = {text[:-1] for text, count in counts.items() if count == counts[text[:-1]]}
    longer = [t for t, count in counts.items() if len(t) > 1 and count > 1 and t not in unfinished]
    longer.sort(key=lambda text: (-counts[text], text))
    return {text: counts[text] for text in sorted(t for t in counts if len(t) == 1) + longer[:size]}


def probabilities_of(counts: Mapping[str, float]) -> dict[str, float]:
    total = sum(counts.values())
    return {token: max(count / total, LEAST_PROBABILITY) for token, count in counts.items()}


def expected_counts(
    word_counts: Mapping[str, int], probabilities: Mapping[str, float]
) -> dict[str, float]:
    """How often each token is used, if every way to cut a word counts by its probability."""
    counts = dict.fromkeys(probabilities, 0.0)
    for word, count in word_counts.items():
        spans = [(i, j, word[i:j]) for i, j in _substrings(word) if word[i:j] in probabilities]
        before: defaultdict[int, float] = defaultdict(float, {0: 1})  # Of all ways to reach here.
        after: defaultdict[int, float] = defaultdict(float, {len(word): 1})  # And to go on.
        for start, end, token in spans:
            before[end] += before[start] * probabilities[token]
        for start, end, token in reversed(spans):
            after[start] += probabilities[token] * after[end]
        for start, end, token in spans:
            counts[token] += count * before[start] * probabilities[token] * after[end] / after[0]
    return counts


def fewest_parts(token: str, tokens: Mapping[str, float]) -> int:
    """How many other tokens it takes to spell one."""
    fewest = [0] + [len(token)] * len(token)
    for start, end in _substrings(token):
        if token[start:end] in tokens and end - start < len(token):
            fewest[end] = min(fewest[end], fewest[start] + 1)
    return fewest[-1]


def prune(counts: Mapping[str, float], size: int) -> dict[str, float]:
    """Keeps the characters, and the `size` tokens without which the text would grow most."""
    longer = [token for token in counts if len(token) > 1]
    longer.sort(key=lambda t: -round(counts[t] * (fewest_parts(t, counts) - 1), DIGITS))
    dropped = set(longer[size:])
    return {token: count for token, count in counts.items() if token not in dropped}


def round_sizes(seed_count: int, room: int) -> Iterator[int]:
    """How many tokens, other than characters, each round keeps."""
    while seed_count > room:
        yield (seed_count := max(int(seed_count * KEPT_SHARE), room))


def train_unigram(word_counts: Mapping[str, int], vocab_size: int) -> dict[str, float]:
    """Each token's score, which is the logarithm of its probability."""

    def improved(counts: Mapping[str, float]) -> Mapping[str, float]:
        for _ in range(STEPS_PER_ROUND):
            counts = expected_counts(word_counts, probabilities_of(counts))
        return counts

    characters = len(set().union(*word_counts))
    room = max(vocab_size - characters, 0)
    counts = improved(seed_tokens(word_counts, SEEDS_PER_TOKEN * room))
    for size in round_sizes(len(counts) - characters, room):
        counts = improved(prune(counts, size))
    return scores_of(counts)


def scores_of(counts: Mapping[str, float]) -> dict[str, float]:
    """The most probable token first."""
    scores = {t: round(math.log(p), DIGITS) for t, p in probabilities_of(counts).items()}
    return dict(sorted(scores.items(), key=lambda item: -item[1]))


def encode_word(
    word: str, scores: Mapping[str, float], unknown_score: float | None = None
) -> list[str]:
    """The cut with the highest sum of scores. A run of unseen characters stays in one part."""
    if unknown_score is None:
        unknown_score = min(scores.values()) - UNKNOWN_PENALTY
    best, previous = [0.0] + [-math.inf] * len(word), [0] * (len(word) + 1)
    for start, end in _substrings(word):
        score = scores.get(word[start:end], unknown_score if end == start + 1 else -math.inf)
        if best[start] + score > best[end]:
            best[end], previous[end] = best[start] + score, start
    cuts, end, is_in_unseen = [len(word)], len(word), False
    while end:
        is_unseen = word[previous[end] : end] not in scores
        if is_unseen and is_in_unseen:
            cuts.pop()
        end, is_in_unseen = previous[end], is_unseen
        cuts.append(end)
    return [word[start:end] for start, end in zip(cuts[:0:-1], cuts[-2::-1], strict=True)]


def decode_words(tokens: Iterable[str]) -> str:
    """
    >>> decode_words(["▁cat", "s", "▁nap"])
    'cats nap'
    """
    return "".join(tokens).replace(MARKER, " ").removeprefix(" ")
