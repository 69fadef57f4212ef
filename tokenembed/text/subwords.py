"""What all tokenizers of word parts share: special tokens, and a vocabulary of their own."""

from abc import abstractmethod
from collections.abc import Sequence

import numpy as np

from tokenembed import checks
from tokenembed.text.splitters import Span
from tokenembed.text.tokenizer import Tokenizer, flattened

Frame = tuple[tuple[int, ...], tuple[int, ...]]


class SubwordTokenizer(Tokenizer):
    """The spelling of a special token is plain text, unless `allow_special`.

    `add_special_tokens` puts around a text what the tokenizer's model expects, such as [CLS].
    """

    @property
    def splits_words(self) -> bool:
        return True

    def tokenize(
        self, text: str, allow_special: bool = False, add_special_tokens: bool = False
    ) -> list[str]:
        return self.known_tokens.decode(self.encode(text, allow_special, add_special_tokens))

    def encode(
        self, text: str, allow_special: bool = False, add_special_tokens: bool = False
    ) -> list[int]:
        before, after = self._asked_frame(text, allow_special, add_special_tokens)
        return [*before, *self._text_ids(text, allow_special), *after]

    def offsets(
        self, text: str, allow_special: bool = False, add_special_tokens: bool = False
    ) -> list[Span]:
        before, after = self._asked_frame(text, allow_special, add_special_tokens)
        spans = self._text_offsets(text, allow_special)
        return [(0, 0)] * len(before) + spans + [(0, 0)] * len(after)

    def frame(self) -> Frame:
        """The IDs that the model expects before a text, and after it."""
        return (), ()

    def encode_together(
        self, texts: Sequence[str], allow_special: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        """All the texts' IDs, and how many each text has, on this thread."""
        ids, lengths = self._encode_texts(texts)
        joined = "\n".join(texts) if allow_special else ""
        if found := [token for token in self._special_spellings if token in joined]:
            parts = [part.tolist() for part in np.split(ids, lengths.cumsum()[:-1])]
            for i, text in enumerate(texts):
                if any(token in text for token in found):
                    parts[i] = self._text_ids(text, allow_special=True)
            return flattened(parts)
        return ids, lengths

    @property
    def _special_spellings(self) -> Sequence[str]:
        return ()

    @abstractmethod
    def _text_ids(self, text: str, allow_special: bool) -> list[int]: ...

    @abstractmethod
    def _text_offsets(self, text: str, allow_special: bool) -> list[Span]: ...

    def _asked_frame(self, text: str, allow_special: bool, add_special_tokens: bool) -> Frame:
        checks.text("text", text)
        checks.switch("allow_special", allow_special)
        return self.frame() if checks.switch("add_special_tokens", add_special_tokens) else ((), ())
