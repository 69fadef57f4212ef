"""Static vectors to query: lookup, neighbours, similarity and analogy, in NumPy alone."""

import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import Literal

import numpy as np

from tokenembed.errors import UsageError
from tokenembed.files import PathLike
from tokenembed.formats.model_folder import write_model
from tokenembed.formats.stored import StoredVectors
from tokenembed.formats.vector_files import export_vectors, read_vectors
from tokenembed.reporting import counted, logger
from tokenembed.text.splitters import normalize_token, split_spaces, split_words
from tokenembed.text.vocabulary import unknown_token_error
from tokenembed.vectors.basics import cosine, inverse_norms, top_indices, unit_vectors

Ranking = list[tuple[str, float]]


class Embeddings(StoredVectors):
    """`tokens` and their `matrix`. Queries are split and normalised as the corpus was.

    `vectors[word]` is a word's vector, and `word in vectors` says whether it has a row. A model
    also has its `tokenizer`, `counts`, `metrics`, and `info` on how it was made.

    >>> matrix = np.float32([[4, 3], [4, 1], [1, 1], [1, 3]])
    >>> vectors = Embeddings(["王", "男", "女", "女王"], matrix)
    >>> vectors.analogy(positive=["王", "女"], negative=["男"])[0][0]
    '女王'
    """

    def save(self, path: PathLike, overwrite: bool = False) -> None:
        """Writes a model folder."""
        write_model(self, path, overwrite)

    def export(self, path: PathLike, format: str = "word2vec", overwrite: bool = False) -> None:
        """Writes word2vec, word2vec_binary, glove, fasttext, npz, projector or model2vec."""
        export_vectors(self, path, format, overwrite)

    @property
    def d_model(self) -> int:
        return int(self.matrix.shape[1])

    def __repr__(self) -> str:
        return f"Embeddings({len(self):,} tokens, d_model={self.d_model})"

    def __len__(self) -> int:
        return len(self.tokens)

    def __iter__(self) -> Iterator[str]:
        return iter(self.tokens)

    def __contains__(self, word: object) -> bool:
        return isinstance(word, str) and self.row(word) is not None

    def __getitem__(self, word: str) -> np.ndarray:
        """A token's vector, (d_model,). A word of several tokens gets their mean."""
        if word in self._rows:
            return self.matrix[self._rows[word]].copy()
        return self._query(word)[0]

    def row(self, word: str) -> int | None:
        """The row of a word that is one token. Of several spellings, it is the most frequent."""
        exact = self._rows.get(word)
        if self.tokenizer is None:
            if exact is not None or self.subwords is not None:  # fastText composes another case.
                return exact
            return self._folded_rows.get(normalize_token(word, lowercase=True))
        if exact is not None and not self.tokenizer.splits_words:
            return exact
        rows = [self._rows.get(tokens[0]) for tokens in self._spellings(word) if len(tokens) == 1]
        return min((row for row in (exact, *rows) if row is not None), default=None)

    def neighbors(self, word: str, top_k: int = 10) -> Ranking:
        """The tokens with the highest cosines, less the word itself."""
        return self.analogy([word], top_k=top_k)

    def similarity(self, first: str, second: str) -> float:
        """The cosine of two words' vectors."""
        return float(cosine(self._query(first)[0], self._query(second)[0]))

    def analogy(
        self, positive: Sequence[str], negative: Sequence[str] = (), top_k: int = 10
    ) -> Ranking:
        """The tokens nearest to a sum of unit vectors, less the words in it."""
        positive, negative = (
            [words] if isinstance(words, str) else words for words in (positive, negative)
        )
        queries = [self._query(word) for word in (*positive, *negative)]
        if not queries:
            raise UsageError("An analogy needs at least one word.")
        signs = np.repeat([1, -1], [len(positive), len(negative)])
        target = signs @ unit_vectors([vector for vector, _ in queries])
        return self.nearest(
            target, top_k, excluded_rows=[row for _, rows in queries for row in rows]
        )

    def nearest(
        self, vector: np.ndarray, top_k: int = 10, excluded_rows: Sequence[int] = ()
    ) -> Ranking:
        """The tokens with the highest cosines to any vector, (d_model,)."""
        if top_k < 1:
            raise UsageError(f"top_k={top_k}: ask for at least 1.")
        scores = np.clip(self.matrix @ unit_vectors(vector) * self._inverse_norms, -1, 1)
        scores[list(excluded_rows)] = -np.inf
        return [(self.tokens[row], float(scores[row])) for row in top_indices(scores, top_k)]

    def tokenize(self, text: str) -> list[str]:
        """Without a tokenizer, text is split at spaces, and further where that gives no token."""
        if self.tokenizer is not None:
            lines = text.replace("\r\n", "\n").split("\n")  # Line ends are no tokens in a corpus.
            return [token for line in lines for token in self.tokenizer.tokenize(line)]
        if self.subwords is not None:
            return split_spaces(text)
        parts = ([part] if part in self else split_words(part) for part in split_spaces(text))
        return [token for tokens in parts for token in tokens]

    def rows_of(self, tokens: Sequence[str]) -> np.ndarray:
        """The row of each token from `tokenize`, or -1."""
        rows = map(self._rows.get if self.tokenizer else self.row, tokens)
        return np.array([-1 if row is None else row for row in rows], np.int64)

    def embed(self, text: str, unknown: Literal["error", "skip", "zero"] = "error") -> np.ndarray:
        """X, (n, d_model): a row for each token. `unknown` is what to do where there is none."""
        if unknown not in ("error", "skip", "zero"):
            raise UsageError(f"unknown={unknown!r}: choose error, skip or zero.")
        tokens = self.tokenize(text)
        matrix, is_found = self.look_up(tokens)
        if unknown == "error" and not is_found.all():
            raise unknown_token_error(tokens[is_found.argmin()], self.tokens)
        if composed := list(itertools.compress(tokens, is_found & (self.rows_of(tokens) < 0))):
            logger.info(
                f"Composed {counted(len(composed), 'unseen token')} from n-grams: {composed[:20]}"
            )
        return matrix[is_found] if unknown == "skip" else matrix

    def look_up(self, tokens: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        """Each token's row, else the mean of its n-grams, else zeros; and whether it had either."""
        rows = self.rows_of(tokens)
        matrix, unseen = self.matrix[rows], np.flatnonzero(rows < 0)
        matrix[unseen] = 0
        if self.subwords is not None and len(unseen):
            matrix[unseen] = self.subwords.compose([tokens[i] for i in unseen.tolist()])
        return matrix, (rows >= 0) | matrix.any(1)

    def is_composed(self, word: str) -> bool:
        """Whether a word's vector comes from its character n-grams, as it was never seen."""
        if self.subwords is None or word in self:
            return False
        tokens = min(self._spellings(word), key=len, default=[])
        return bool((self.look_up(tokens)[1] & (self.rows_of(tokens) < 0)).any())

    def _query(self, word: str) -> tuple[np.ndarray, list[int]]:
        """A word's vector, and the rows that it was made from."""
        if not isinstance(word, str):
            raise UsageError(
                f"Expected a word, not {type(word).__name__}. For rows, index `matrix`."
            )
        if (row := self.row(word)) is not None:
            return self.matrix[row].copy(), [row, self._rows.get(word, row)]
        spellings = sorted(self._spellings(word), key=len)
        for tokens in spellings:
            rows = self.rows_of(tokens)
            matrix, is_found = self.look_up(tokens)
            if len(rows) and is_found.all():
                if len(tokens) > 1:
                    logger.info(f"{word!r} is not one token, so it is the mean of {tokens}.")
                for i in np.flatnonzero(rows < 0):
                    logger.info(f"{tokens[i]!r} is unseen, so it is composed from its n-grams.")
                return matrix.mean(0), rows[rows >= 0].tolist()
        is_one_token = spellings and len(spellings[0]) == 1
        raise unknown_token_error(spellings[0][0] if is_one_token else word, self.tokens)

    def _spellings(self, word: str) -> list[list[str]]:
        try:
            return self.tokenizer.spellings(word) if self.tokenizer else [self.tokenize(word)]
        except KeyError:  # A character that BPE has never seen.
            return []

    @functools.cached_property
    def _rows(self) -> dict[str, int]:
        return dict(zip(self.tokens, range(len(self)), strict=True))

    @functools.cached_property
    def _folded_rows(self) -> dict[str, int]:
        rows = reversed(range(len(self)))
        return {normalize_token(self.tokens[row], lowercase=True): row for row in rows}

    @functools.cached_property
    def _inverse_norms(self) -> np.ndarray:
        return inverse_norms(self.matrix)


def load_static(
    path: PathLike, limit: int | None = None, encoding: str = "utf-8-sig"
) -> Embeddings:
    """As `tokenembed.load`, but a model with an encoder gives its input table alone."""
    return Embeddings(**vars(read_vectors(path, limit, encoding)))
