"""The two scans that memory and skills alike must pass, on writing and on loading."""

import codecs
from collections.abc import Callable, Iterable
from functools import lru_cache

from talaria.config.home import decode_text
from talaria.core.classes import valueclass
from talaria.core.learning.scans import find_secrets, injection_signs


@valueclass
class Screening:
    secret: str  # the kind of the first one found
    signs: tuple[str, ...]


def screen(texts: Iterable[str], mask: Callable[[str], str] = str) -> Screening:
    """`mask` hides the gateway's own credentials, whatever shape they have."""
    kind, signs = "", dict[str, None]()
    for text in texts:
        if mask(text) != text:
            kind = "configured credential"
        kind = kind or next((finding.kind for finding in find_secrets(text)), "")
        signs |= dict.fromkeys(injection_signs(text))
    return Screening(kind, tuple(signs))


def objection(text: str, cleared: tuple[str, ...]) -> str:
    """Why stored text may not reach a model, or nothing. The scans may be newer than the text."""
    found = screen([text])
    if found.secret:
        return f"it holds a secret ({found.secret})"
    signs = [sign for sign in found.signs if sign not in cleared]
    return suspicion(signs) if signs else ""


def suspicion(signs: Iterable[str]) -> str:
    return f"it is suspicious: it {' and '.join(signs)}"


known_objection = lru_cache(maxsize=8192)(objection)
"""For entries and descriptions, which are short and are loaded again and again."""


def text_of(data: bytes) -> str | None:
    """None for a file that is not text."""
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return None if b"\0" in data and not wide else decode_text(data)
