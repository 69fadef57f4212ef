"""Removing the markup of Aozora Bunko, the library of Japanese works in the public domain."""

import regex

_RUBY = regex.compile(r"《[^《》\n]*》|｜")
_NOTE = regex.compile(r"※?［＃(?:[^［］\n]|［[^［］\n]*］)*］")
_LEGEND = regex.compile(r"\A(?:.*\n){0,20}?-{20,}\s*\n(?:.*\n){0,60}?-{20,}\s*\n")
_TITLE = regex.compile(r"\A\s*(?:.+\n){1,6}\n")
_COLOPHON = regex.compile(r"^(?:底本[：:]|［＃本文終わり］)", regex.MULTILINE)


def has_markup(text: str) -> bool:
    return "［＃" in text and "《" in text


def has_several_works(text: str) -> bool:
    """One work's colophon may name two sources, but close together."""
    starts = [colophon.start() for colophon in _COLOPHON.finditer(text)]
    return bool(starts) and (starts[-1] - starts[0] > 2000 or "《》：" in text[starts[0] :])


def strip_aozora(text: str) -> str:
    """The body of one work. A character that a note describes is restored, or written 〓.

    >>> strip_aozora("一人の｜下人《げにん》が［＃「が」に傍点］")
    '一人の下人が'
    """
    colophon = _COLOPHON.search(text)
    header = _LEGEND.match(text) or (colophon and _TITLE.match(text))
    body = text[header.end() if header else 0 : colophon.start() if colophon else None]
    return _NOTE.sub(_described_character, _RUBY.sub("", body))


def _described_character(note: regex.Match[str]) -> str:
    if not note.group().startswith("※"):
        return ""
    if code := regex.search(r"U\+([0-9A-C][0-9A-F]{3}|[EF12][0-9A-F]{3,4})\b", note.group()):
        return chr(int(code[1], 16))
    if place := regex.search(r"([12])-([1-8]?[0-9]|9[0-4])-([1-8]?[0-9]|9[0-4])\b", note.group()):
        plane, row, cell = map(int, place.groups())  # Its place in JIS X 0213.
        encoded = b"\x8f" * (plane - 1) + bytes([0xA0 + row, 0xA0 + cell])
        return encoded.decode("euc_jis_2004", "ignore") or "〓"
    return "〓"
