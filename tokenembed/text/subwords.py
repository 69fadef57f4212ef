"""What all tokenizers of word parts share: special tokens, and a vocabulary of their own."""

from abc import abstractmethod

from tokenembed import checks
from tokenembed.text.splitters import Span
from tokenembed.text.tokenizer import Tokenizer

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

    @abstractmethod
    def _text_ids(self, text: str, allow_special: bool) -> list[int]: ...

    @abstractmethod
    def _text_offsets(self, text: str, allow_special: bool) -> list[Span]: ...

    def _asked_frame(self, text: str, allow_special: bool, add_special_tokens: bool) -> Frame:
        checks.text("text", text)
        checks.switch("allow_special", allow_special)
        return self.frame() if checks.switch("add_special_tokens", add_special_tokens) else ((), ())
