"""The commands `neighbors`, `similarity` and `analogy`."""

import re
from collections.abc import Container

from tokenembed.cli import output
from tokenembed.cli.flags import ANY_NUMBER, command
from tokenembed.cli.vector_flags import RankingFlags, VectorFlags
from tokenembed.errors import UsageError
from tokenembed.reporting import shown
from tokenembed.vectors.embeddings import Embeddings, Ranking

_SIGNS = {"+": 1, "＋": 1, "-": -1, "−": -1, "－": -1, "–": -1}


@command(RankingFlags, "--vectors=PATH WORD…", (1, ANY_NUMBER))
def neighbors(flags: RankingFlags, words: list[str]) -> None:
    vectors = flags.open_vectors()
    found = {word: vectors.neighbors(word, flags.top_k) for word in words}
    if flags.json:
        marks = {word: {"composed": True} if vectors.is_composed(word) else {} for word in found}
        return output.json_document(
            {word: [record | marks[word] for record in _records(found[word])] for word in found}
        )
    for number, (word, ranking) in enumerate(found.items()):
        if number:
            output.line()
        _show(f"nearest to {word}" + " (composed)" * vectors.is_composed(word), ranking)


@command(VectorFlags, "--vectors=PATH WORD WORD", (2, 2))
def similarity(flags: VectorFlags, words: list[str]) -> None:
    vectors = flags.open_vectors()
    cosine = vectors.similarity(*words)
    if flags.json:
        return output.json_document({"words": words, "cosine": cosine, **_composed(vectors, words)})
    output.line(f"{cosine:.4f}")


@command(RankingFlags, '--vectors=PATH "king - man + woman"', (1, ANY_NUMBER))
def analogy(flags: RankingFlags, arguments: list[str]) -> None:
    vectors, expression = flags.open_vectors(), " ".join(arguments)
    positive, negative = parse_sum(expression, set(vectors.tokens))
    ranking = vectors.analogy(positive, negative, flags.top_k)
    if flags.json:
        answer = {"positive": positive, "negative": negative, "answers": _records(ranking)}
        return output.json_document(answer | _composed(vectors, positive + negative))
    _show(expression, ranking)


def parse_sum(expression: str, tokens: Container[str]) -> tuple[list[str], list[str]]:
    """The added and the subtracted words. A token such as `e-mail` is not taken apart.

    >>> parse_sum("king-man + e-mail", {"e-mail"})
    (['king', 'e-mail'], ['man'])
    """
    operator = f"([{re.escape(''.join(_SIGNS))}])"
    terms: dict[int, list[str]] = {1: [], -1: []}
    sign: int | None = 1
    wrong = UsageError(
        f'{expression!r}: put + or - between each two words, as in "king - man + woman".'
    )
    for piece in expression.split():
        is_token = piece in tokens or piece.lower() in tokens
        for part in [piece] if is_token else filter(None, re.split(operator, piece)):
            if part in _SIGNS:
                sign = _SIGNS[part] * (sign or 1)
            elif sign is None:
                raise wrong
            else:
                terms[sign].append(part)
                sign = None
    if sign is not None:
        raise wrong
    return terms[1], terms[-1]


def _composed(vectors: Embeddings, words: list[str]) -> dict[str, list[str]]:
    return {"composed": list(filter(vectors.is_composed, words))} if vectors.subwords else {}


def _records(ranking: Ranking) -> list[dict[str, object]]:
    return [{"token": token, "cosine": cosine} for token, cosine in ranking]


def _show(title: str, ranking: Ranking) -> None:
    output.table([[shown(token), cosine] for token, cosine in ranking], [title, "cosine"])
