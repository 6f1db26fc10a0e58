"""Bytes to text, when the charset is missing, unknown or wrong."""

import codecs
import re
from contextlib import suppress

from talaria.config.home import decode_text

# Programs declare the standard and then use their vendor's superset of it.
_SUPERSETS = {
    "iso8859-1": "cp1252",
    "gb2312": "gb18030",
    "gbk": "gb18030",
    "shift_jis": "cp932",
    "euc_kr": "cp949",
    "big5": "cp950",
    "iso2022_jp": "iso2022_jp_ext",
}
_NOT_CHARSETS = ("ascii", "idna", "punycode", "unicode-escape", "raw-unicode-escape", "undefined")
_LIKELY = ("cp1251", "koi8_r", "cp932", "euc_jp", "gb18030", "cp950", "cp949")
_ALSO_SEEN = ("cp1253", "cp1255", "cp1256", "cp874")
_OTHER_SCRIPT = re.compile(rb"[\x80-\xff]{4}")  # Latin text has its accents in ones and twos
_SAMPLE = 1 << 16


def decoded(data: bytes, declared: str | None = None) -> str:
    """The best reading, with `\\n` line endings. It never fails."""
    charset = _known(declared) or _wide(data)
    strict = ["utf-8"] if charset == "cp1252" else []  # which is often mislabelled so
    for candidate in [*strict, charset or "utf-8"]:
        with suppress(UnicodeError):
            return _tidy(data.decode(candidate))
    if charset and charset != "utf-8":
        return _tidy(data.decode(charset, "replace"))
    sample = data[:_SAMPLE].decode("utf-8", "replace")
    if sample.count("\ufffd") * 2 <= len(sample) - len(sample.encode("ascii", "ignore")):
        return _tidy(data.decode("utf-8", "replace"))  # UTF-8 with a few bad bytes
    if guess := _guessed(data[:_SAMPLE]):
        return _tidy(data.decode(guess, "replace"))
    return decode_text(data)


def _known(declared: str | None) -> str | None:
    try:
        name = codecs.lookup((declared or "ascii").lower().removesuffix("-i")).name
        b"a".decode(name, "replace")  # refuses codecs that are not for text, such as base64
    except (LookupError, ValueError):
        return None
    return None if name in _NOT_CHARSETS else _SUPERSETS.get(name, name)


def _wide(data: bytes) -> str | None:
    for charset, marks in (
        ("utf-32", (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)),
        ("utf-16", (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)),
    ):
        if data.startswith(marks):
            return charset
    return "utf-16-le" if re.match(rb"(?:[\t-~]\0){8}", data) else None


def _guessed(sample: bytes) -> str | None:
    if not _OTHER_SCRIPT.search(sample):
        return None
    from charset_normalizer import from_bytes

    whole_lines = sample[: sample.rfind(b"\n") + 1] if len(sample) == _SAMPLE else sample
    best = from_bytes(whole_lines or sample, cp_isolation=[*_LIKELY, *_ALSO_SEEN]).best()
    return best.encoding if best else None


def _tidy(text: str) -> str:
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
