"""GPT-2's printable character for each byte, in which byte BPE files spell their tokens."""

import regex

_PRINTABLE = [*range(33, 127), *range(161, 173), *range(174, 256)]
_OTHERS = [byte for byte in range(256) if byte not in _PRINTABLE]
BYTE_SYMBOLS = "".join(chr(b if b in _PRINTABLE else 256 + _OTHERS.index(b)) for b in range(256))
_SYMBOL_TO_BYTE = {ord(symbol): byte for byte, symbol in enumerate(BYTE_SYMBOLS)}
_ALPHABET = frozenset(BYTE_SYMBOLS)


def to_symbols(data: bytes) -> str:
    return data.decode("latin-1").translate(BYTE_SYMBOLS)


def from_symbols(symbols: str) -> bytes:
    """The bytes that a token spells. One with other characters stands for itself."""
    if _ALPHABET.issuperset(symbols):
        return symbols.translate(_SYMBOL_TO_BYTE).encode("latin-1")
    return symbols.encode()


def readable(data: bytes) -> str:
    """Bytes as text, with those that are no whole character written as <0xE7>."""
    try:
        return data.decode()
    except UnicodeDecodeError:
        text = data.decode(errors="surrogateescape")
        return regex.sub("[\udc80-\udcff]", lambda byte: f"<0x{ord(byte[0]) - 0xDC00:02X}>", text)
