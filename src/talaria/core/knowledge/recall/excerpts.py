"""Cutting a long message down to the part that was looked for."""

import re
from collections.abc import Sequence

from talaria.core.knowledge.recall.terms import folded, stem

_STRETCH = re.compile(r".{1,80}(?:\s+|$)|.{1,80}", re.DOTALL)


def excerpt(text: str, words: Sequence[str], limit: int) -> str:
    """At most `limit` characters, from just before the place where most of the words stand."""
    if len(text) <= limit:
        return text
    roots = {stem(word) if stem(word) in word else word for word in words}
    stretches = list(_STRETCH.finditer(text)) if roots else []
    held = [{root for root in roots if root in folded(part[0])} for part in stretches]
    reach = max(limit // 160, 1)
    best = max(
        (place for place, found in enumerate(held) if found),
        key=lambda place: len(set().union(*held[place : place + reach])),
        default=None,
    )
    start = 0 if best is None else stretches[max(best - (reach > 1), 0)].start()
    return cut(text, min(start, len(text) - limit + 2), limit)


def cut(text: str, start: int, limit: int) -> str:
    """From `start`, with an ellipsis for whatever is left out on either side."""
    rest = f"…{text[start:]}" if start > 0 else text
    return rest if len(rest) <= limit else f"{rest[: limit - 1]}…"
