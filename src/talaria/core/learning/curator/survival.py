"""Whether a merged text still says all that its sources said. A model's word is not taken."""

import re
from itertools import pairwise

from talaria.core.learning.likeness import coverage, gist

KEPT = 0.75  # the share of a line's words that must be found together

_MARKER = re.compile(r"^\s*(?:[-*+>]|\d+[.)])\s+")
_EXACT = re.compile(r"`([^`]+)`|(\S*[\d/@_]\S*)")  # code, figures, paths and addresses
_NEGATION = re.compile(r"\b(?:not|never|no|without|avoid|unless)\b|n['’]t\b", re.IGNORECASE)


def lost_lines(source: str, merged: str) -> list[str]:
    """Prose may be reworded a little. Code, figures and negations have to be there."""
    flat = " ".join(merged.split())
    lines = [line for line in merged.splitlines() if line.strip()]
    passages = [(text, gist(text)) for text in (*lines, *map(" ".join, pairwise(lines)))]
    lost, in_code = [], False
    for raw in source.splitlines():
        if raw.lstrip().startswith(("```", "~~~")):
            in_code = not in_code
            continue
        line = " ".join((raw if in_code else _MARKER.sub("", raw)).split())
        if _holds(flat, line) or (not in_code and line.startswith("#")):
            continue
        if in_code or not _reworded(line, flat, passages):
            lost.append(line)
    return lost


def _reworded(line: str, flat: str, passages: list[tuple[str, frozenset[str]]]) -> bool:
    exact = (code or word.strip(".,;:()*\"'") for code, word in _EXACT.findall(line))
    if not all(_holds(flat, each) for each in exact):
        return False
    claim, negated = gist(line), _NEGATION.search(line)
    return not claim or any(
        coverage(claim, words) >= KEPT and (not negated or _NEGATION.search(text))
        for text, words in passages
    )


def _holds(text: str, part: str) -> bool:
    return not part or re.search(rf"(?<!\w){re.escape(part)}(?!\w)", text) is not None
