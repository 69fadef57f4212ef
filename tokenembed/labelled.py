"""Objects in a configuration, where files, reports and messages need text."""

import dataclasses
import functools
import sys
from typing import Any, Self

from tokenembed.fingerprints import fingerprint, is_users


class Labelled(str):
    """A label that carries its object: a model, an optimizer, a tokenizer or vectors.

    With it, a configuration stays plain values that can be compared, printed and stored.
    """

    value: Any

    def __new__(cls, label: str, value: Any) -> Self:
        labelled = super().__new__(cls, label)
        labelled.value = value
        return labelled

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        """On the way to a sweep's worker, which may be unable to import the user's code."""
        import cloudpickle

        parts = [self.value, type(self.value), *getattr(self.value, "__dict__", {}).values()]
        modules = {sys.modules.get(getattr(part, "__module__", "")) for part in parts}
        for module in filter(is_users, filter(None, modules)):
            if sys.modules.get(module.__name__) is module:
                cloudpickle.register_pickle_by_value(module)
        return _received, (str(self), cloudpickle.dumps(self.value))


def _received(label: str, value: bytes) -> Labelled:
    import cloudpickle

    return Labelled(label, cloudpickle.loads(value))


def given(setting: object) -> Any:
    """The object behind a setting, or None if it is a plain value."""
    return setting.value if isinstance(setting, Labelled) else None


def labelled(value: Any) -> Labelled:
    """A model or a function goes by its name. Anything else goes by a hash of its contents."""
    if hasattr(value, "label"):
        return Labelled(value.label, value)
    kind = "optimizer" if hasattr(value, "update") else type(value).__name__
    return Labelled(f"<{'schedule' if callable(value) else kind} {fingerprint(value)[:8]}>", value)


def describe(value: Any) -> Any:
    """A model's own setting as JSON can hold it.

    >>> describe(0.5), describe(functools.partial(round, ndigits=2))
    (0.5, 'round(ndigits=2)')
    """
    if hasattr(value, "item") and getattr(value, "ndim", 1) == 0:
        value = value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, functools.partial):
        arguments = [*map(str, map(describe, value.args))]
        arguments += [f"{name}={describe(v)}" for name, v in value.keywords.items()]
        return f"{describe(value.func)}({', '.join(arguments)})"
    if isinstance(value, tuple | list) and len(value) <= 16:
        return f"({', '.join(str(describe(item)) for item in value)})"
    is_named = hasattr(value, "__name__") and not dataclasses.is_dataclass(value)
    return value.__name__ if is_named else f"<{type(value).__name__} {fingerprint(value)[:8]}>"
